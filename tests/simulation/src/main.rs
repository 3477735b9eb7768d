//! Runs many random seeds, or replays one.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::process::ExitCode;

use clap::{ArgGroup, Parser};
use seawall_simulation::{Detail, Report, run_seed, run_seeds};

/// Runs Seawall under random faults and checks its promises.
#[derive(Parser)]
#[command(group(ArgGroup::new("what").required(true)))]
struct Arguments {
    /// Run the seeds from A up to but not including B
    #[arg(long, value_name = "A..B", group = "what", value_parser = parse_seeds)]
    seeds: Option<Range<u64>>,
    /// How many seeds run at once [default: one for each core]
    #[arg(long, value_name = "N", conflicts_with = "seed")]
    threads: Option<NonZeroUsize>,
    /// Run one seed and print its timeline
    #[arg(long, value_name = "N", group = "what")]
    seed: Option<u64>,
    /// Put every client command and debug line in the timeline
    #[arg(long, conflicts_with = "seeds")]
    verbose: bool,
}

fn parse_seeds(text: &str) -> Result<Range<u64>, &'static str> {
    let seeds = text.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    seeds.filter(|seeds| !seeds.is_empty()).ok_or("expected a lower and a higher number, such as 0..300")
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let mut failures = 0;
    let mut fail = |failure| {
        failures += 1;
        println!("{failure}\n");
    };
    let detail = if arguments.verbose { Detail::Everything } else { Detail::Events };
    let report = match arguments.seed {
        Some(seed) => run_seed(seed, detail).map_err(&mut fail).ok(),
        None => arguments.seeds.map(|seeds| run_seeds(seeds, arguments.threads, &mut fail)),
    };
    if let Some(Report { trace_hash, tally }) = report {
        println!("{tally}{failures:>10}  seeds failed\ntrace hash {trace_hash:016x}");
    }
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
