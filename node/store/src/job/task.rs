//! A job that goes in steps, with the frozen copies of its sources.

use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

use seawall_wire::resp::Reply;

use super::pace::{STEP_WORK, Turn};
use super::{Job, Pace, Product, Sources};
use crate::db::Steps;
use crate::litter::Litter;
use crate::owned::Owned;
use crate::store::Store;

pub struct Task {
    job: Pin<Box<dyn Future<Output = Product>>>,
    turn: Rc<Turn>,
}

/// The keys may be deleted meanwhile, and then these are the last copies.
struct Frozen {
    values: Vec<Option<Owned>>,
    litter: Arc<Litter>,
}

impl Task {
    /// With `is_logging`, its last steps turn a result into the log's pieces.
    pub fn new(job: impl Job, sources: &Sources<'_>, store: &Store, salt: u64, is_logging: bool) -> Self {
        let values = sources.iter().map(|source| source.map(Owned::copy_of)).collect();
        let (frozen, hasher) = (Frozen { values, litter: store.litter.clone() }, store.hasher.clone());
        let turn = Rc::new(Turn::default());
        let lent = turn.clone();
        let job = Box::pin(async move {
            let pace = Pace::new(&lent, &hasher, salt, &frozen.litter, true);
            let sources: Vec<_> =
                frozen.values.iter().map(|value| value.as_ref().map(Owned::value)).collect();
            let mut built = job.run(&sources, &pace).await?;
            if let Some(built) = built.as_mut().filter(|_| is_logging) {
                built.cut_into_pieces(&pace).await;
            }
            Ok(built)
        });
        Self { job, turn }
    }

    /// `None` if more steps follow.
    pub fn step(&mut self, reply: &mut Reply) -> Option<Product> {
        self.turn.take(STEP_WORK, reply, self.job.as_mut())
    }

    /// For a job that only replies.
    pub fn into_steps(mut self) -> Steps {
        Box::new(move |_, reply| {
            let Some(product) = self.step(reply) else { return true };
            if let Err(error) = product {
                reply.error(&error);
            }
            false
        })
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        for value in self.values.drain(..) {
            if let Some(Owned::Object(object)) = value {
                self.litter.discard(object);
            }
        }
    }
}
