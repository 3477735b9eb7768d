//! Replies that hold any number of lists, each of which may be too long to write at once.

use std::collections::VecDeque;
use std::ops::Range;

use seawall_wire::resp::Reply;

use crate::collections::End;
use crate::collections::stream::{Id, Stream, StreamEntry};
use crate::commands::listing::write_some;
use crate::db::Steps;
use crate::value::Object;

pub struct Pager<'r> {
    reply: &'r mut Reply,
    later: VecDeque<Later>,
}

/// Writes more of a list, and returns whether any is left.
type Step = Box<dyn FnMut(&Stream, &mut Reply) -> bool>;

/// The rest of a list, and what follows it.
struct Later {
    frozen: Stream,
    step: Step,
    after: Reply,
}

impl<'r> Pager<'r> {
    pub fn new(reply: &'r mut Reply) -> Self {
        Self { reply, later: VecDeque::new() }
    }

    /// Where to write what comes next.
    pub fn reply(&mut self) -> &mut Reply {
        self.later.back_mut().map_or(self.reply, |later| &mut later.after)
    }

    /// An array of `len`. `write` gets the indexes that are left, and returns how many it wrote.
    pub fn list(
        &mut self,
        stream: &Stream,
        len: usize,
        write: impl Fn(&Stream, Range<usize>, &mut Reply) -> usize + 'static,
    ) {
        self.reply().array(len);
        let mut done = 0;
        let mut step = move |stream: &Stream, reply: &mut Reply| {
            done += write(stream, done..len, reply);
            done < len
        };
        if len > 0 && (!self.later.is_empty() || step(stream, self.reply)) {
            let after = Reply::new(self.reply.protocol);
            self.later.push_back(Later { frozen: stream.clone(), step: Box::new(step), after });
        }
    }

    pub fn entries(&mut self, stream: &Stream, ranks: Range<usize>, from: End) {
        self.list(stream, ranks.len(), move |stream, left, reply| {
            let start = ranks.start + if from == End::Front { left.start } else { 0 };
            write_some(from.inward(stream.range(start..start + left.len())), reply, write_entry)
        });
    }

    /// An entry that has been deleted has a null for its fields.
    pub fn entries_by_id(&mut self, stream: &Stream, ids: Vec<Id>) {
        self.list(stream, ids.len(), move |stream, left, reply| {
            write_some(ids[left].iter(), reply, |&id, reply| match stream.get(id) {
                Some(entry) => write_entry(entry, reply),
                None => {
                    reply.array(2);
                    write_id(id, reply);
                    reply.null_array();
                }
            })
        });
    }

    /// What is left for `Db::finish`.
    pub fn into_steps(self) -> Option<Steps> {
        let mut later = self.later;
        later.front()?;
        Some(Box::new(move |db, reply| {
            if let Some(mut finished) = later.pop_front_if(|next| !(next.step)(&next.frozen, reply)) {
                reply.out.append(&mut finished.after.out);
                db.context.store.litter.discard(Object::Stream(finished.frozen));
            }
            !later.is_empty()
        }))
    }
}

pub fn write_id(id: Id, reply: &mut Reply) {
    reply.bulk(&*id.text());
}

pub fn write_ids(ids: &[Id], reply: &mut Reply) {
    reply.array(ids.len());
    ids.iter().for_each(|&id| write_id(id, reply));
}

pub fn write_entry(entry: StreamEntry<'_>, reply: &mut Reply) {
    reply.array(2);
    write_id(entry.id, reply);
    reply.array(entry.word_count());
    entry.words().for_each(|word| reply.bulk(word));
}
