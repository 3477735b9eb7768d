//! Copies and primaries across zones.

use super::*;

#[test]
fn primaries_spread_again_after_a_zone_fails_and_an_operators_choice_stands() {
    let mut cluster = Cluster::unstarted(0, Shape { tick: ms(10), ..with_one_sentinel(Shape::new(2, 1)) });
    let nodes = cluster.nodes();
    let (east, west) = nodes.split_at(2);
    for (zone, name) in [(east, "east"), (west, "west")] {
        zone.iter().for_each(|node| cluster.set_zone(*node, name));
    }
    cluster.servers().into_iter().for_each(|machine| cluster.start(machine));
    cluster.await_health();
    let in_east = |nodes: &[Machine]| nodes.iter().filter(|node| east.contains(node)).count();
    let leading_in_east = |it: &Cluster| in_east(&[it.primary(0), it.primary(1)]);
    assert_eq!(
        [in_east(&cluster.members(0)), in_east(&cluster.members(1)), leading_in_east(&cluster)],
        [1; 3]
    );

    east.iter().for_each(|node| cluster.kill(*node));
    cluster.run_until("the west leads alone", |it| leading_in_east(it) == 0);
    east.iter().for_each(|node| cluster.start(*node));
    cluster.await_health();
    cluster.run_for(58 * T);
    assert_eq!(leading_in_east(&cluster), 0);
    (0..2).for_each(|shard| cluster.allow_hand_over(shard));
    cluster.start_clients();
    cluster.run_until("the east leads a shard again", |it| leading_in_east(it) == 1);
    cluster.await_health();
    (0..2).for_each(|shard| assert_no_client_saw_an_error(&mut cluster, shard));

    let western = (0..2).find(|shard| west.contains(&cluster.primary(*shard))).unwrap();
    let asked = cluster.hand_over(western);
    assert_eq!(cluster.wait_for(&asked), Ok(()));
    cluster.run_for(125 * T);
    assert_eq!((leading_in_east(&cluster), cluster.tally().get("hand-overs")), (2, 2));
    cluster.finish();
}
