//! What can be done to a cluster. A fault on a process that is not running does nothing.

use std::net::IpAddr;
use std::time::Duration;

use super::Cluster;
use crate::ms;
use crate::platform::{Cut, LinkKind, Machine, PausePoint, Process};

impl Cluster {
    /// `kill -9`: the machine stays up, so peers see their connections close.
    pub fn kill(&mut self, machine: Machine) {
        self.fault("kills", format!("kill {}", self.name(machine)));
        self.end_process(machine);
    }

    /// The machine falls silent, and its disk goes back to the last sync.
    pub fn cut_power(&mut self, machine: Machine) {
        self.fault("power cuts", format!("cut the power of {}", self.name(machine)));
        let others = self.others(machine);
        others.iter().for_each(|other| self.sim.partition_oneway(machine.host(), other.host()));
        self.end_process(machine);
        self.sim.crash(machine.host());
        others.into_iter().for_each(|other| self.apply_cuts(machine, other));
        self.host(machine).disk.lose_unsynced_writes();
    }

    pub fn lose_disk(&mut self, machine: Machine) {
        self.cut_power(machine);
        self.fault("lost disks", format!("lose the disk of {}", self.name(machine)));
        self.host(machine).disk.lose_everything();
        self.history.is_durable &= !self.nodes().contains(&machine);
    }

    /// For that long, a write that would make a file longer is cut short and fails.
    pub fn fill_disk(&mut self, machine: Machine, span: Duration) {
        self.fault("full disks", format!("fill the disk of {} for {span:?}", self.name(machine)));
        self.host(machine).disk.fill_until(self.now() + span);
    }

    /// The sentinels come back with empty disks, and so found another cluster at the same addresses.
    pub fn lose_every_sentinel_disk(&mut self) {
        let sentinels = self.sentinels();
        for &sentinel in &sentinels {
            self.lose_disk(sentinel);
            self.host_mut(sentinel).is_stranger = true;
        }
        sentinels.into_iter().for_each(|sentinel| self.start(sentinel));
    }

    /// Gives a stopped machine a new address, which DNS follows. Its old one goes to `heir`, if any.
    pub fn readdress(&mut self, machine: Machine, heir: Option<Machine>) {
        let (old, new) = (self.host(machine).ip, self.unused_address());
        self.set_address(machine, new);
        heir.into_iter().for_each(|heir| self.set_address(heir, old));
    }

    /// Makes a machine's name resolve to the address of `to`, as a stale record would.
    pub fn point_dns(&mut self, machine: Machine, to: Machine) {
        self.fault("stale names", format!("{} resolves to {}", self.name(machine), self.name(to)));
        self.world.assign(to, self.name(machine), self.host(to).ip);
    }

    pub fn pause(&mut self, machine: Machine, span: Duration) {
        self.afflict(machine, "pauses", format!("pause for {span:?}"), |process| process.pause(None, span));
    }

    /// Pauses when the process reaches `point`, after it has passed it `skips` times.
    pub fn pause_at(&mut self, machine: Machine, point: PausePoint, skips: u32, span: Duration) {
        let what = format!("pause for {span:?} {point:?}, after {skips} of those");
        self.afflict(machine, "pauses in mid task", what, |process| process.pause_at(point, skips, span));
    }

    /// Stops one thread. Thread 0 is the one that the role was started on, and the count wraps around.
    pub fn wedge(&mut self, machine: Machine, thread: usize, span: Duration) {
        self.afflict(machine, "wedged threads", format!("wedge thread {thread} for {span:?}"), |process| {
            process.pause(Some(thread % process.threads()), span);
        });
    }

    /// Nothing arrives on the links of one kind that the process dials.
    pub fn stall(&mut self, machine: Machine, kind: LinkKind, span: Duration) {
        let what = format!("stall {kind:?} links for {span:?}");
        self.afflict(machine, "stalled connections", what, |process| process.stall_links(kind, span));
    }

    pub fn reset(&mut self, machine: Machine, kind: LinkKind) {
        self.afflict(machine, "reset connections", format!("reset {kind:?} links"), |process| {
            process.reset_links(kind)
        });
    }

    pub fn jump_wall_clock(&mut self, machine: Machine, by_ms: i64) {
        let what = format!("move the wall clock by {by_ms} ms");
        self.afflict(machine, "wall-clock jumps", what, |process| process.shift_wall_clock(by_ms));
    }

    pub fn hang_dns(&mut self, span: Duration) {
        self.fault("DNS hangs", format!("DNS hangs for {span:?}"));
        self.world.hang_dns_until(self.now() + span);
    }

    /// Cuts what goes from one group to the other, and not what comes back.
    pub fn cut_one_way(&mut self, from: &[Machine], to: &[Machine], cut: Cut, span: Duration) {
        self.fault(
            "one-way cuts",
            format!("{cut:?} for {span:?}: {} -> {}", self.names(from), self.names(to)),
        );
        self.set_cuts(from, to, cut, span);
    }

    pub fn cut(&mut self, side: &[Machine], other: &[Machine], cut: Cut, span: Duration) {
        self.fault(
            "two-way cuts",
            format!("{cut:?} for {span:?}: {} <-> {}", self.names(side), self.names(other)),
        );
        self.set_cuts(side, other, cut, span);
        self.set_cuts(other, side, cut, span);
    }

    /// Cuts a machine from every other server. Clients still reach it, which is the dangerous case.
    pub fn isolate(&mut self, machine: Machine, cut: Cut, span: Duration) {
        self.cut(&[machine], &self.servers(), cut, span);
    }

    /// Ends every cut, stall and DNS hang. A pause that has begun runs its course.
    pub fn heal(&mut self) {
        self.note("heal".into());
        self.world.end_cuts();
        self.world.hang_dns_until(Duration::ZERO);
        self.lives.iter().for_each(|life| life.process.relieve());
        self.cut_pairs.clone().into_iter().for_each(|(a, b)| self.apply_cuts(a, b));
    }

    /// Ends the cuts whose time is up, and lets packets through the open half of a held link.
    pub(super) fn tend_links(&mut self) {
        let (world, now) = (&self.world, self.now());
        let has_ended =
            |from, to| world.cut_ended_within(from, to, now.saturating_sub(self.shape.tick)..=now);
        let changed: Vec<_> =
            self.cut_pairs.iter().copied().filter(|&(a, b)| has_ended(a, b) || has_ended(b, a)).collect();
        changed.into_iter().for_each(|(a, b)| self.apply_cuts(a, b));
        let directions = self.cut_pairs.iter().flat_map(|&(a, b)| [(a, b), (b, a)]);
        let open: Vec<_> = directions
            .filter(|&(from, to)| {
                self.world.cut(to, from) == Some(Cut::Held) && self.world.cut(from, to).is_none()
            })
            .map(|(from, to)| (from.host(), to.host()))
            .collect();
        if !open.is_empty() {
            self.sim.links(|links| {
                for packet in links.flatten() {
                    if open.contains(&(packet.pair().0.ip(), packet.pair().1.ip())) {
                        packet.deliver();
                    }
                }
            });
        }
    }

    fn set_cuts(&mut self, senders: &[Machine], receivers: &[Machine], cut: Cut, span: Duration) {
        let kind = match cut {
            Cut::Dropped => "cuts that drop packets",
            Cut::Held => "cuts that hold packets",
            Cut::Slow(_) => "cuts that slow packets",
        };
        self.tally.add(kind, 1);
        for &from in senders {
            for &to in receivers.iter().filter(|to| **to != from) {
                self.world.set_cut(from, to, cut, self.now() + span);
                self.apply_cuts(from, to);
            }
        }
    }

    /// Makes turmoil's link match the world's. Turmoil can only hold both directions together.
    fn apply_cuts(&mut self, a: Machine, b: Machine) {
        let cuts = [(a, b), (b, a)].map(|(from, to)| (from.host(), to.host(), self.world.cut(from, to)));
        if cuts.iter().any(|(.., cut)| *cut == Some(Cut::Held)) {
            self.sim.hold(a.host(), b.host());
        } else {
            self.sim.release(a.host(), b.host());
            self.sim.set_link_latency(a.host(), b.host(), ms(1));
            self.sim.set_link_max_message_latency(a.host(), b.host(), self.shape.tick * 2);
            for (from, to, cut) in cuts {
                match cut {
                    Some(Cut::Dropped) => self.sim.partition_oneway(from, to),
                    Some(Cut::Slow(latency)) => self.sim.set_link_latency(from, to, latency),
                    Some(Cut::Held) | None => {}
                }
            }
        }
        let pair = (a.min(b), a.max(b));
        match cuts.iter().any(|(.., cut)| cut.is_some()) {
            true => self.cut_pairs.insert(pair),
            false => self.cut_pairs.remove(&pair),
        };
    }

    fn set_address(&mut self, machine: Machine, ip: IpAddr) {
        self.fault("new addresses", format!("{} moves to {ip}", self.name(machine)));
        self.host_mut(machine).ip = ip;
        self.world.assign(machine, self.name(machine), ip);
    }

    fn afflict(&mut self, machine: Machine, kind: &'static str, what: String, act: impl FnOnce(&Process)) {
        if let Some(life) = self.life_on(machine) {
            act(&life.process);
            self.fault(kind, format!("{}: {what}", self.name(machine)));
        }
    }

    fn fault(&mut self, kind: &'static str, what: String) {
        self.history.faulted = true;
        self.tally.add(kind, 1);
        self.note(what);
    }

    fn others(&self, machine: Machine) -> Vec<Machine> {
        (0..self.hosts.len() as u8).map(Machine).filter(|other| *other != machine).collect()
    }

    fn names(&self, machines: &[Machine]) -> String {
        machines.iter().map(|machine| self.name(*machine)).collect::<Vec<_>>().join(" ")
    }
}
