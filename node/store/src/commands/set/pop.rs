//! `SPOP key [count]`

use seawall_wire::error::CommandError;
use seawall_wire::resp::{OwnedArgs, Reply};

use crate::collections::tree::Tree;
use crate::collections::{Collection, Edit, End, List, Set, View};
use crate::commands::{Outcome, listing, words};
use crate::db::{Call, Db};
use crate::events::Class;
use crate::job::{self, Built, Job, MAX_CHANGES_AT_ONCE, Pace, Product, Sources, Target, cost};
use crate::log::Words;
use crate::value::Object;

/// About the size of a dictionary's page.
const PAGE_BYTES: usize = 32 << 10;

pub fn pop(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    if call.len() > 3 {
        return Err(CommandError::SYNTAX);
    }
    let (count, mut random) = (call.get(2).map(words::count).transpose()?, db.random());
    let wanted = count.unwrap_or(1);
    let is_many = |db: &mut Db<'_>| {
        db.entry(call.key(0)).view::<Set>().is_ok_and(|set| set.len() > MAX_CHANGES_AT_ONCE)
    };
    if wanted > MAX_CHANGES_AT_ONCE && (db.is_storing() || db.may_run_again() && is_many(db)) {
        return job::run(db, call, reply, 0..1, |sources| {
            View::<Set>::of(sources[0]).map(|_| PopMany {
                key: call[1].to_vec(),
                wanted,
                seed: random.u64(..),
            })
        });
    }
    let mut entry = db.entry(call.key(0));
    let set = entry.view::<Set>()?;
    let picked: OwnedArgs = if wanted < set.len() {
        set.sample(wanted, 0, random).into_iter().map(|(member, _)| member).collect()
    } else {
        set.iter().collect()
    };
    let picked = picked.args();
    match count {
        Some(_) => reply.set(picked.len()),
        None if picked.is_empty() => reply.null(),
        None => {}
    }
    entry.edit("spop", Words(&[b"srem", &call[1]], picked), |set: &mut Edit<'_, Set>| {
        picked.iter().filter(|member| set.remove(member)).for_each(|member| reply.bulk(member));
    })
}

struct PopMany {
    key: Vec<u8>,
    wanted: usize,
    seed: u64,
}

impl Job for PopMany {
    const IS_EDIT: bool = true;

    fn target(&self) -> Option<Target> {
        Some(Target { key: 0, class: Class::SET, event: "spop" })
    }

    async fn run(&self, sources: &Sources<'_>, pace: &Pace<'_>) -> Product {
        let set = View::<Set>::of(sources[0])?;
        let count = self.wanted.min(set.len());
        if count == 0 {
            pace.reply(|reply| reply.set(0)).await;
            return Ok(None);
        }
        let mut popped = pace.keep(List(Tree::new(0)).into_object());
        let mut add = |member: &[u8]| {
            List::of_mut(&mut popped).expect("it began as a list").0.push(member);
            pace.spend(cost::LOOKUP + cost::bytes(member.len()))
        };
        let built = match set {
            View::Large(large) if count < set.len() => {
                let (footprint, mut random) = (large.0.footprint(), fastrand::Rng::with_seed(self.seed));
                let (mut rest, pages) = (pace.keep(large.clone().into_object()), footprint / PAGE_BYTES + 1);
                let mut command = Built::is_slight(footprint, count)
                    .then(|| OwnedArgs::from_iter([b"srem", &self.key[..]]));
                let mut member = Vec::new();
                for done in 0..count {
                    let Set(members) = Set::of_mut(&mut rest).expect("it began as a set");
                    members.pick(&mut random).0.clone_into(&mut member);
                    let moved = members.moved();
                    members.remove(&member);
                    pace.charge(members.moved().saturating_sub(moved) * cost::MOVE);
                    command.iter_mut().for_each(|command| command.push(&member));
                    // The first removal from each page copies that, which becomes ever less likely.
                    pace.charge(cost::INSERT + cost::bytes(2 * PAGE_BYTES) * pages / (pages + done));
                    add(&member).await;
                }
                Built::edited(Some(rest.into_inner()), count, command)
            }
            _ => {
                for member in set.iter() {
                    add(member).await;
                }
                Built::edited(None, count, None)
            }
        };
        let Object::List(popped) = popped.into_inner() else { unreachable!("it began as a list") };
        let head = move |reply: &mut Reply| reply.set(count);
        Ok(Some(built.answered_by(listing::removed(popped, 0..count, End::Front, head, |member, reply| {
            reply.bulk(member)
        }))))
    }
}
