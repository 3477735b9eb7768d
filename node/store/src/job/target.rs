//! A job's result, and the short step that stores it.

use bytes::Bytes;
use seawall_wire::resp::{OwnedArgs, Reply};

use super::{Pace, cost};
use crate::collections::{Builder, Collection, PIECE_BYTES};
use crate::db::{Call, Db, Steps};
use crate::events::Class;
use crate::log::Effect;
use crate::owned::Owned;
use crate::value::{NewValue, Object};

/// A command that removes more elements than this, one by one, does so in a job.
pub const MAX_CHANGES_AT_ONCE: usize = 2048;
/// An edit that has changed an element for each so many bytes of its value sends replicas the whole value.
const MAX_SENT_BYTES_PER_CHANGE: usize = 4 << 10;
const WORK_PER_PIECE_BYTE: usize = 4;

#[derive(Clone, Copy)]
pub struct Target {
    /// Which of the request's keys it is.
    pub key: usize,
    pub class: Class,
    pub event: &'static str,
}

pub struct Built {
    /// `None` deletes the key.
    value: Option<Owned>,
    count: usize,
    /// Writes the reply, if that is not the count.
    answer: Option<Steps>,
    /// It stands for a change to the key's value, so the deadline stays.
    is_edit: bool,
    news: News,
}

/// What replicas are sent.
enum News {
    Value,
    /// The value, which they put together in steps.
    Pieces(Vec<Bytes>),
    Command(OwnedArgs),
}

impl Built {
    pub fn new(value: Option<Owned>, count: usize) -> Self {
        Self { value, count, answer: None, is_edit: false, news: News::Value }
    }

    pub fn of<C: Collection>(builder: Builder<'_, C>, count: usize) -> Self {
        Self::new(builder.finish(), count)
    }

    /// The source after `count` changes. Replicas repeat `command` in one step, if there is one.
    pub fn edited(value: Option<Object>, count: usize, command: Option<OwnedArgs>) -> Self {
        let news = command.map_or(News::Value, News::Command);
        Self { is_edit: true, news, ..Self::new(value.map(Owned::Object), count) }
    }

    pub fn answered_by(self, steps: Steps) -> Self {
        Self { answer: Some(steps), ..self }
    }

    /// Whether an edit is too slight for its whole value to be sent, and needs a command.
    pub fn is_slight(footprint: usize, count: usize) -> bool {
        footprint / MAX_SENT_BYTES_PER_CHANGE > count
    }

    /// Leaves the last step only references to put into the log.
    pub(super) async fn cut_into_pieces(&mut self, pace: &Pace<'_>) {
        let (Some(Owned::Object(object)), News::Value) = (&mut self.value, &self.news) else { return };
        let kept = pace.keep(std::mem::take(object));
        let (mut pieces, mut cursor) = (Vec::<Bytes>::new(), Some(0));
        while let Some(at) = cursor {
            let mut piece;
            (piece, cursor) = kept.piece(at);
            let work = if let Object::String(_) = *kept { 0 } else { piece.len() * WORK_PER_PIECE_BYTE };
            // The log copies a short piece, and a set's pages are often short.
            if let Some(short) =
                pieces.pop_if(|last| matches!(*kept, Object::Set(_)) && last.len() < PIECE_BYTES / 2)
            {
                piece = [short, piece].concat().into();
            }
            pieces.push(piece);
            pace.spend(cost::LOOKUP + work).await;
        }
        (*object, self.news) = (kept.into_inner(), News::Pieces(pieces));
    }
}

impl Target {
    pub(super) fn store(self, db: &mut Db<'_>, call: &Call<'_>, built: Built, reply: &mut Reply) {
        let Built { value, count, answer, is_edit, news } = built;
        match answer {
            Some(steps) => db.finish_write(steps, reply),
            None => reply.count(count),
        }
        let (hasher, mut random, key) = (&db.context.store.hasher, db.random(), call.key(self.key));
        let mut entry = db.entry(key);
        let Some(mut value) = value else {
            if is_edit {
                entry.announce(self.class, self.event);
            }
            entry.delete_and_announce();
            return;
        };
        let value = value.take(key.bytes, || hasher.derive(random.u64(..)));
        let deadline = entry.deadline().filter(|_| is_edit);
        match (news, &value) {
            (News::Command(words), _) => entry.rewrite(value, words.args().into()),
            (News::Pieces(pieces), NewValue::Object(object)) => {
                let usage = entry.next_usage().unpinned();
                entry.put_as(Effect::Pieces(object.kind(), usage, deadline, &pieces), value, deadline, usage);
            }
            _ => entry.put(value, deadline),
        }
        entry.announce(self.class, self.event);
    }
}
