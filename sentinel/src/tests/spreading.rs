//! Where the primaries end up after failures.

use std::collections::BTreeMap;

use super::*;
use crate::spread::SPREAD_AFTER;

impl Leader {
    /// Each shard is written as its nodes' hosts, the primary's first. Capitals are in another zone.
    fn laid_out(shards: &[&str]) -> Self {
        let mut leader = Self::without_nodes(shards.len() as u16, shards[0].len() as u16 - 1);
        let mut start = |shard: usize, (index, host): (usize, char)| {
            let (name, address) = (format!("{host}{shard}{index}"), format!("{host}:1").parse().unwrap());
            let zone = host.is_uppercase().then(|| "upper".parse().unwrap());
            leader.commit(&Change::Register(Registration { address, zone, ..leader.registration(&name) }));
            leader.process(&name)
        };
        let groups = shards.iter().enumerate();
        let groups = groups.map(|(id, hosts)| hosts.char_indices().map(|node| start(id, node)).collect());
        let form = Change::Form(groups.collect());
        assert!(leader.commit(&form));
        leader
    }

    fn hand_over(&mut self, id: u16, to: u64) {
        let shard = &self.topology.shards[usize::from(id)];
        let change =
            ShardChange::Proposed { by: shard.primary.incarnation, proposal: Proposal::HandOver(to) };
        assert!(self.commit(&Change::Shard { id, version: shard.version, change }));
    }

    /// Lets healthy nodes obey for some failover timeouts. Returns how many hand-overs they made.
    fn obey(&mut self, timeouts: u32) -> usize {
        let mut count = 0;
        for _ in 0..timeouts {
            self.pass(T);
            for name in self.topology.members.clone().keys() {
                self.hear(name.as_str(), Stance::Serving, 1);
            }
            assert_eq!(self.decide(), []);
            for (id, _, successor) in self.supervisor.probe(self.now).hand_overs {
                self.hand_over(id, successor.unwrap());
                count += 1;
            }
        }
        count
    }

    fn leading_hosts(&self) -> String {
        self.topology.shards.iter().map(|shard| &shard.primary.name.as_str()[..1]).collect()
    }
}

#[test]
fn heaped_primaries_spread_after_a_rest_by_the_fewest_hand_overs_and_then_stay() {
    for (shards, hand_overs, hosts) in [
        (&["ab", "ab"][..], 1, "ba"),
        (&["ab", "ba", "ab"], 0, "aba"),
        (&["ba", "cb", "cd", "dc"], 2, "abcd"),
        (&["abc", "abc", "bac"], 1, "cab"),
        (&["aA", "bB"], 1, "Ab"),
        (&["aA", "ab", "Bb", "Cb"], 1, "abBC"),
    ] {
        let mut leader = Leader::laid_out(shards);
        assert_eq!(leader.obey(SPREAD_AFTER), 0);
        assert_eq!((leader.obey(5 * SPREAD_AFTER), &*leader.leading_hosts()), (hand_overs, hosts));
    }
}

#[test]
fn every_layout_on_three_hosts_ends_as_even_as_it_can_be() {
    let pairs = ["ab", "ac", "ba", "bc", "ca", "cb"];
    let heap = |hosts: &str| {
        let mut counts = BTreeMap::<_, usize>::new();
        hosts.chars().for_each(|host| *counts.entry(host).or_default() += 1);
        counts.values().map(|count| count * count).sum::<usize>()
    };
    for layout in 0..6_usize.pow(3) {
        let shards: Vec<_> = (0..4).map(|shard| pairs[layout / 6_usize.pow(shard) % 6]).collect();
        let choice = |bits: usize| (0..4).map(|id| &shards[id][bits >> id & 1..][..1]).collect::<String>();
        let mut leader = Leader::laid_out(&shards);
        leader.obey(SPREAD_AFTER + 2);
        assert_eq!(Some(heap(&leader.leading_hosts())), (0..16).map(|bits| heap(&choice(bits))).min());
    }
}

#[test]
fn an_operators_failover_is_neither_undone_nor_made_up_for_even_by_a_later_leader() {
    let mut leader = Leader::laid_out(&["ab", "ba"]);
    assert!(leader.commit(&Change::FailOver { id: 0, epoch: 1 }));
    leader.hand_over(0, leader.shard().eligible[0].incarnation);
    leader.supervisor = Supervisor::default();
    assert_eq!((leader.obey(3 * SPREAD_AFTER), &*leader.leading_hosts()), (0, "bb"));
}

#[test]
fn a_node_that_keeps_losing_the_lead_is_tried_ever_more_seldom() {
    let mut leader = Leader::laid_out(&["ab", "aa"]);
    for wait in [1, 2, 4].map(|times| times * SPREAD_AFTER) {
        assert_eq!([leader.obey(wait), leader.obey(1)], [0, 1]);
        leader.hand_over(0, leader.shard().eligible[0].incarnation);
    }
}

#[test]
fn a_lost_replicas_place_goes_to_the_spare_that_shares_the_least_with_its_shard() {
    let mut leader = Leader::laid_out(&["a"]);
    leader.topology.settings.replicas = 2;
    for (name, host, zone) in
        [("same-host", "a", None), ("same-zone", "b", None), ("west", "c", Some("west"))]
    {
        let (address, zone) = (format!("{host}:1").parse().unwrap(), zone.map(|it| it.parse().unwrap()));
        leader.commit(&Change::Register(Registration { address, zone, ..leader.registration(name) }));
        leader.hear(name, Stance::Abstaining, 0);
    }
    for name in ["west", "same-zone"] {
        assert_eq!(leader.decide(), [Change::Assign { spare: leader.process(name), shard: 0 }]);
        leader.act();
    }
}
