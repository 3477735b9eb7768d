//! What a node keeps, and how catalogs agree through the sentinels' state.

use seawall_script::{Policy, Source, dump};
use seawall_wire::topology::scripts::{Inquiry, Scripts};
use seawall_wire::topology::{ClusterId, Member, Settings, Topology};

use super::*;

fn library(name: &str, function: &str) -> Vec<Source> {
    let body = format!("#!lua name={name}\nredis.register_function('{function}', function() return 1 end)");
    vec![Engine::new(1).read_library(body.as_bytes()).unwrap()]
}

fn names(catalog: &Catalog) -> Vec<&str> {
    catalog
        .libraries()
        .flat_map(|library| &library.code.functions)
        .map(|function| &function.name[..])
        .collect()
}

/// The committed state of a cluster whose members are the incarnations 1 and 2.
struct Sentinels(Topology, Scripts);

impl Sentinels {
    fn new() -> Self {
        let settings = Settings::new(1, 1, Duration::from_secs(1));
        let mut topology = Topology::new(ClusterId(1), settings);
        for incarnation in [1, 2] {
            let address = "node:1".parse().unwrap();
            let member = Member {
                serial: 0,
                incarnation,
                boot: 0,
                address,
                zone: None,
                shard: None,
                is_draining: false,
                has_disk: false,
            };
            topology.members.insert(format!("n{incarnation}").parse().unwrap(), member);
        }
        Self(topology, Scripts::default())
    }

    fn commit(&mut self, inquiry: &Inquiry) -> bool {
        self.1.apply(&self.0, inquiry.from, &inquiry.edits)
    }

    fn sync(&mut self, node: u64, catalog: &mut Catalog) {
        while let Some(inquiry) = catalog.inquiry(node, self.1.version()) {
            assert!(self.commit(&inquiry));
            catalog.on_update(self.1.update_for(node, inquiry.known_version));
        }
    }
}

#[test]
fn the_same_change_succeeds_once_on_each_node() {
    let (mut sentinels, mut nodes) = (Sentinels::new(), [1, 2].map(|node| (node, Catalog::new(true))));
    let load = |catalog: &mut Catalog| catalog.add_libraries(library("l", "f"), Policy::Append);
    let delete = |catalog: &mut Catalog| catalog.delete_library(b"l");
    for change in [load, delete, load] {
        for (node, catalog) in &mut nodes {
            sentinels.sync(*node, catalog);
            assert_eq!(change(catalog), Ok(()));
            assert!(change(catalog).is_err());
            sentinels.sync(*node, catalog);
        }
    }
    assert_eq!(sentinels.1.version(), 3);
}

#[test]
fn an_edit_that_commits_late_or_twice_undoes_nothing_newer() {
    let (mut sentinels, mut one, mut two) = (Sentinels::new(), Catalog::new(true), Catalog::new(true));
    one.add_libraries(library("a", "old"), Policy::Append).unwrap();
    let delayed = one.inquiry(1, 0).unwrap();
    sentinels.sync(1, &mut one);
    one.flush_libraries();
    two.add_libraries(library("b", "new"), Policy::Append).unwrap();
    sentinels.sync(2, &mut two);
    assert_eq!(names(&two), ["old", "new"]);

    sentinels.sync(1, &mut one);
    assert!(sentinels.commit(&delayed));
    assert!(!sentinels.commit(&Inquiry { from: 9, ..delayed }));
    sentinels.sync(2, &mut two);
    assert_eq!([names(&one), names(&two)], [["new"], ["new"]]);
}

#[test]
fn a_pending_edit_outweighs_an_update_and_an_update_carries_only_what_changed() {
    let (mut sentinels, mut one, mut two) = (Sentinels::new(), Catalog::new(true), Catalog::new(true));
    one.add_libraries(library("l", "theirs"), Policy::Append).unwrap();
    one.add_libraries(library("m", "other"), Policy::Append).unwrap();
    sentinels.sync(1, &mut one);
    two.add_libraries(library("l", "ours"), Policy::Append).unwrap();
    two.on_update(sentinels.1.update_for(2, 0));
    assert_eq!(names(&two), ["ours", "other"]);
    sentinels.sync(2, &mut two);
    assert_eq!(sentinels.1.update_for(1, 2).changed.len(), 1);
    sentinels.sync(1, &mut one);
    assert_eq!(names(&one), ["ours", "other"]);
}

#[test]
fn evaluated_scripts_give_way_to_new_ones_unless_used_and_loaded_ones_never_do() {
    let mut worker = Worker::new();
    let [loaded, hot, cold] = ["return 1", "return 2", "return 3"]
        .map(|body| worker.engine.find(&worker.catalog, Name::Body(body.as_bytes())).unwrap());
    worker.catalog.lock().load_script(&loaded.source).unwrap();
    for number in 10..1200 {
        assert_eq!(worker.eval(&format!("return {number}")), format!(":{number}"));
        assert_eq!(worker.run(Name::Digest(hot.name.as_bytes())), ":2");
    }
    assert_eq!(worker.run(Name::Digest(loaded.name.to_uppercase().as_bytes())), ":1");
    assert!(worker.run(Name::Digest(cold.name.as_bytes())).starts_with("NOSCRIPT"));
}

#[test]
fn loading_is_refused_past_the_limit_until_a_flush() {
    let mut worker = Worker::new();
    let mut load = |number: usize, flushes: bool| {
        if flushes {
            worker.catalog.lock().flush_scripts();
        }
        let body = format!("return {number} {}", " ".repeat(1_000_000));
        let script = worker.engine.find(&worker.catalog, Name::Body(body.as_bytes())).unwrap();
        worker.catalog.lock().load_script(&script.source).is_ok()
    };
    assert_eq!((0..20).take_while(|number| load(*number, false)).count(), 8);
    assert!(load(0, false) && load(8, true));
}

#[test]
fn a_dump_reads_back_and_a_damaged_one_is_refused() {
    let payload = dump::write([&b"one"[..], b"two"].into_iter());
    assert_eq!(dump::read(&payload).unwrap(), [b"one", b"two"]);
    for at in 0..payload.len() {
        let mut damaged = payload.clone();
        damaged[at] ^= 1;
        assert!(dump::read(&damaged).is_err() && dump::read(&payload[..at]).is_err(), "byte {at}");
    }
}
