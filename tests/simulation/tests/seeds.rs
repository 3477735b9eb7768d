//! Random fault schedules, and the replay of one from its seed.

use std::process::Command;

use seawall_simulation::run_seeds;

/// What must have happened somewhere in the seeds, or they prove little.
const EXERCISED: &[&str] = &[
    "kills",
    "power cuts",
    "one-way cuts",
    "two-way cuts",
    "cuts that drop packets",
    "cuts that hold packets",
    "cuts that slow packets",
    "stalled connections",
    "reset connections",
    "pauses",
    "wedged threads",
    "wall-clock jumps",
    "DNS hangs",
    "promotions",
    "hand-overs",
    "removals",
    "additions",
    "restarts from a surviving copy",
    "migrations committed",
    "migrations aborted",
    "ASK redirects",
    "MOVED redirects",
    "reads answered by a holder",
    "full syncs",
    "resumes",
    "lost disks",
    "full disks",
    "snapshots asked for",
    "new addresses",
    "pauses in mid task",
    "operations confirmed",
    "reads of filled values",
    "locks held with a token",
    "acknowledged writes lost, within the promises",
];

#[test]
fn three_hundred_random_schedules_keep_every_promise() {
    let mut failures = Vec::new();
    let tally = run_seeds(0..300, None, |failure| failures.push(failure.to_string())).tally;
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    for what in EXERCISED {
        assert!(tally.get(what) > 0, "no {what} in:\n{tally}");
    }
}

/// What the command prints ends with a hash of every byte sent, with its sender and its time.
fn simulate(arguments: &[&str]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_seawall-simulation")).args(arguments).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && text.contains("trace hash"), "{text}");
    text
}

#[test]
fn separate_processes_get_the_same_traces_from_the_same_seeds() {
    let first = simulate(&["--seeds", "0..12"]);
    assert_eq!(first, simulate(&["--seeds", "0..12"]));
    assert_ne!(first.lines().last(), simulate(&["--seeds", "0..11"]).lines().last());
}

#[test]
fn a_replay_prints_a_timeline_of_the_very_run_that_a_batch_made() {
    let replay = simulate(&["--seed", "7", "--verbose"]);
    assert!(replay.contains("serving as the shard's primary") && replay.contains("Append list"), "{replay}");
    assert_eq!(replay.lines().last(), simulate(&["--seeds", "7..8"]).lines().last());
}
