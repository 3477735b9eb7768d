//! `INFO`, `CONFIG GET` and `CONFIG SET`, whose replies the router makes of those of the primaries.

use seawall_wire::answers::{Info, Mode};
use seawall_wire::command::Merge;
use seawall_wire::resp::parse_int;
use seawall_wire::topology::ShardId;

use super::Intake;
use super::call::{Call, Outcome, Step};
use super::lane::Part;
use super::local::Local;
use super::merge::{self, Combine, elements, is_error, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    Info,
    ConfigGet,
    ConfigSet,
}

pub fn step(is_gathering: &mut bool, question: Question, call: &mut Call<'_>) -> Outcome {
    if !*is_gathering {
        if !call.is_idle() {
            return Ok(Step::Stalled(Intake::Wait));
        }
        ask(question, call);
    }
    let replies = call.replies();
    *is_gathering = replies.is_none();
    let Some(replies) = replies else { return Ok(Step::Stalled(Intake::Wait)) };
    let local = Local { process: call.process, map: None, mode: Mode::Standalone };
    let answered = replies.iter().filter(|reply| !is_error(reply));
    match question {
        Question::Info => {
            let keyspace = std::array::from_fn(|database| {
                let counts = answered.clone().filter_map(|reply| counts_of(reply, database));
                counts.fold([0; 2], |sum, counts| [sum[0] + counts[0], sum[1] + counts[1]])
            });
            local.info(call.args, keyspace, call.now, call.reply);
        }
        Question::ConfigGet => {
            let words = answered.flat_map(|reply| elements(reply));
            let words: Vec<_> = words.map(|word| String::from_utf8_lossy(text(word))).collect();
            let names: Vec<_> = words.iter().step_by(2).map(|name| name.to_lowercase()).collect();
            let values = words.iter().skip(1).step_by(2).map(|value| &**value);
            local.config(call.args, names.iter().map(String::as_str).zip(values), call.reply);
        }
        Question::ConfigSet => {
            if answered.count() == replies.len() {
                call.process.remember_settings(call.args.from(2).pairs());
            }
            let all_ok = Combine::Merged { how: Merge::AllOk, is_write: true };
            merge::write(all_ok, replies.iter().map(Vec::as_slice), call.reply);
        }
    }
    Ok(Step::Answered)
}

/// Clients ask as they connect, so a shard that cannot be reached is left out unless it must take part.
fn ask(question: Question, call: &mut Call<'_>) {
    let args = call.args;
    let mut wanted = match question {
        Question::Info if !Info::new(args).section("Keyspace") => 0,
        Question::ConfigGet => 1,
        Question::Info | Question::ConfigSet => ShardId::MAX,
    };
    for shard in 0..call.shards.count() {
        let id = call.shared_lane(shard);
        let lane = &mut call.shards.lanes[id];
        if question != Question::ConfigSet && lane.is_unreachable {
            if lane.is_empty() {
                lane.push(Part::unheeded(call.now), |out| out.bulks(["PING"]));
            }
        } else if wanted > 0 {
            wanted -= 1;
            let part = call.part(Combine::Kept);
            call.send(id, part, |out| match question {
                Question::Info => out.bulks(["INFO", "keyspace"]),
                _ => out.bulks(args.iter()),
            });
        }
    }
}

fn counts_of(reply: &[u8], database: usize) -> Option<[i64; 2]> {
    let (_, rest) = str::from_utf8(reply).ok()?.split_once(&format!("db{database}:keys="))?;
    let (keys, rest) = rest.split_once(",expires=")?;
    Some([parse_int(keys.as_bytes())?, parse_int(rest.split(',').next()?.as_bytes())?])
}
