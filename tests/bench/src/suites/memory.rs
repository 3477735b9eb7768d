//! A server's whole resident memory for each key, less the key's own bytes.

use std::time::Duration;

use anyhow::Context;

use crate::report::{Better, Report};
use crate::servers::{self, Cores};
use crate::workloads::Footprint;
use crate::{Options, load};

/// Time to finish resizing tables and to give back buffers.
const SETTLE: Duration = Duration::from_secs(2);

pub fn run(options: &Options, footprints: &[Footprint]) -> anyhow::Result<()> {
    Cores::Other.pin(std::process::id())?;
    let mut report = Report::new("bytes of overhead per key", Better::Lower);
    for Footprint { name, keys, payload, fill } in footprints.iter().filter(|one| options.wants(&one.name)) {
        let mut figures = Vec::new();
        for contender in servers::standalone(options)? {
            load::fill(contender.measured.port, fill, *keys).context(contender.name)?;
            std::thread::sleep(SETTLE);
            figures.push((
                contender.name,
                contender.measured.resident_bytes()? / *keys as f64 - f64::from(*payload),
            ));
        }
        report.row(name, &figures, true);
    }
    report.finish()
}
