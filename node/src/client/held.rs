//! Held replies: a reply waits until a condition holds, while later commands go on executing.
//!
//! All replies stay in the connection's one output, in order. A hold marks the point in it beyond
//! which nothing is sent yet.

use std::collections::VecDeque;

use seawall_wire::output::Output;
use seawall_wire::time::Mono;
use seawall_wire::topology::Position;

use crate::failover::{Gate, Need, Release};

#[derive(Debug, Default)]
pub struct Held {
    holds: VecDeque<Hold>,
    /// Bytes sent while there were holds, which their positions count too.
    sent: usize,
    /// Nothing beyond this position is sent, whatever the holds say.
    bar: Option<usize>,
}

#[derive(Debug)]
struct Hold {
    position: usize,
    need: Need,
    deadline: Mono,
    /// Set for `WAIT`, whose own reply is written at `position` when the hold ends.
    wait: Option<Wait>,
}

#[derive(Clone, Copy, Debug)]
pub struct Wait {
    pub replicas: usize,
    /// For `WAITAOF`, whether it waits for this node's disk too.
    pub for_disk: Option<bool>,
    /// `CLIENT REPLY` has turned its reply off.
    pub is_silent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Released {
    AsFarAsPossible,
    /// Some replies' outcome is unknown. They have been dropped, and the connection must close.
    Never,
}

impl Held {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.holds.is_empty() & self.bar.is_none()
    }

    /// Holds the output from `from` on, until [`Held::lift_bar`].
    pub fn bar(&mut self, from: usize) {
        self.bar.get_or_insert(self.sent.wrapping_add(from));
    }

    pub fn lift_bar(&mut self) {
        self.bar = None;
    }

    /// Holds the output from `from` on.
    pub fn hold(&mut self, from: usize, need: Need, deadline: Mono) {
        self.holds.push_back(Hold { position: self.sent.wrapping_add(from), need, deadline, wait: None });
    }

    /// Holds a place at the end of `out` for the reply to a `WAIT`.
    pub fn wait(&mut self, out: &Output, need: Need, deadline: Mono, wait: Wait) {
        self.holds.push_back(Hold {
            position: self.sent.wrapping_add(out.len()),
            need,
            deadline,
            wait: Some(wait),
        });
    }

    #[inline]
    pub fn sendable(&self, out: &Output) -> usize {
        self.before_holds(out).min(self.bar.map_or(usize::MAX, |bar| bar.wrapping_sub(self.sent)))
    }

    #[inline]
    fn before_holds(&self, out: &Output) -> usize {
        self.holds.front().map_or(out.len(), |hold| hold.position.wrapping_sub(self.sent))
    }

    #[inline]
    pub fn on_sent(&mut self, bytes: usize) {
        self.sent = self.sent.wrapping_add(bytes);
    }

    #[inline]
    pub fn next_deadline(&self) -> Mono {
        self.holds.front().map_or(Mono::NEVER, |hold| hold.deadline)
    }

    pub fn len(&self) -> usize {
        self.holds.len()
    }

    /// For a client that has hung up, and so would otherwise wait for ever.
    pub fn cut_waits_short(&mut self, by: Mono) {
        self.holds.iter_mut().for_each(|hold| hold.deadline = hold.deadline.min(by));
    }

    pub fn release(&mut self, gate: &Gate, now: Mono, out: &mut Output) -> Released {
        while let Some(hold) = self.holds.front() {
            let (release, is_late, ahead) =
                (gate.release(hold.need, now), now >= hold.deadline, self.before_holds(out));
            match hold.wait {
                // Its reply would move the bar.
                Some(_) if ahead > self.sendable(out) => break,
                Some(wait) => {
                    let Some(reply) = wait.reply(gate, hold.need, release, is_late) else { break };
                    if !wait.is_silent {
                        out.insert(ahead, reply.as_bytes());
                        self.sent = self.sent.wrapping_sub(reply.len());
                    }
                }
                None if release == Release::Now => {}
                None if release == Release::Later && !is_late => break,
                None => {
                    out.truncate(ahead);
                    self.holds.clear();
                    return Released::Never;
                }
            }
            self.holds.pop_front();
        }
        Released::AsFarAsPossible
    }
}

impl Wait {
    /// Reaching the number asked for means that the writes are confirmed, so that takes every
    /// eligible replica, however few were asked for.
    pub fn reply(self, gate: &Gate, need: Need, release: Release, is_late: bool) -> Option<String> {
        if let Some(waits_here) = self.for_disk {
            let has_it = |stored: &&Position| release != Release::Never && need.is_met_by(**stored);
            let is_here = gate.storage.has_log && has_it(&&gate.storage.stored);
            let copies = gate.storage.on_replicas.iter().filter(has_it).count();
            let is_over =
                is_late || release == Release::Never || (is_here || !waits_here) && copies >= self.replicas;
            return is_over.then(|| format!("*2\r\n:{}\r\n:{copies}\r\n", u8::from(is_here)));
        }
        let copies = gate.copies(need);
        let count = match release {
            _ if self.replicas == 0 => copies,
            Release::Now if copies >= self.replicas => copies,
            Release::Now | Release::Later if !is_late => return None,
            _ => copies.min(self.replicas - 1),
        };
        Some(format!(":{count}\r\n"))
    }
}

#[cfg(test)]
mod tests {
    use bytes::Buf;

    use super::*;
    use crate::failover::{Access, Lease};

    fn primary(acknowledged: [u64; 2]) -> Gate {
        let confirmed = acknowledged[0].min(acknowledged[1]);
        let acknowledged = (0..).zip(acknowledged).collect();
        Gate {
            access: Access::Primary(Lease { confirmed, acknowledged, ..Lease::unconditional(1) }),
            ..Gate::default()
        }
    }

    fn need(frame: u64) -> Need {
        Need { epoch: 1, wrote: true, frame }
    }

    fn send(held: &mut Held, gate: &Gate, now: u64, out: &mut Output) -> String {
        held.release(gate, Mono(now), out);
        let bytes = out.copy_to_bytes(held.sendable(out));
        held.on_sent(bytes.len());
        String::from_utf8(bytes.into()).unwrap()
    }

    /// `a`, then `b` needing frame 5, a `WAIT 1` for frame 6 that ends at time 10, then `c` needing frame 7.
    fn pipeline() -> (Held, Output) {
        let (mut held, mut out) = (Held::default(), Output::default());
        out.push(b"ab");
        held.hold(1, need(5), Mono(100));
        held.wait(&out, need(6), Mono(10), Wait { replicas: 1, for_disk: None, is_silent: false });
        held.hold(out.len(), need(7), Mono(100));
        out.push(b"c");
        (held, out)
    }

    #[test]
    fn replies_leave_in_order_as_their_frames_are_confirmed() {
        let (mut held, mut out) = pipeline();
        assert_eq!(send(&mut held, &primary([9, 4]), 0, &mut out), "a");
        assert_eq!(send(&mut held, &primary([9, 6]), 0, &mut out), "b:2\r\n");
        assert_eq!(send(&mut held, &primary([9, 7]), 0, &mut out), "c");
        assert!(held.is_empty());
    }

    #[test]
    fn wait_falls_short_while_any_eligible_replica_lacks_the_writes() {
        let (mut held, mut out) = pipeline();
        assert_eq!(send(&mut held, &primary([9, 5]), 9, &mut out), "ab");
        assert_eq!(send(&mut held, &primary([9, 5]), 10, &mut out), ":0\r\n");
    }

    #[test]
    fn a_deposed_node_drops_what_it_held_unless_it_handed_over() {
        let (mut held, mut out) = pipeline();
        assert_eq!(held.release(&Gate::default(), Mono(0), &mut out), Released::Never);
        assert_eq!(out.chunk(), b"a");
        let (mut held, mut out) = pipeline();
        assert_eq!(
            send(&mut held, &Gate { sealed: Some((1, 1)), ..Gate::default() }, 0, &mut out),
            "ab:1\r\nc"
        );
    }
}
