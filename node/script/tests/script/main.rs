//! The engine and the catalog, without a node. How values convert is compared with a real Redis, in
//! `tests/clients`.

mod catalog;
mod sandbox;

use std::time::Duration;

use parking_lot::Mutex;
use seawall_script::{Catalog, Engine, Host, Name, Progress, Verdict};
use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Reply};

/// Answers each command with its last word, pauses at every check, and stops when its patience ends.
struct Echo {
    reply: Reply,
    patience: usize,
}

impl Host for Echo {
    fn call(&mut self, args: Args<'_>, reply: &mut Reply) -> Verdict {
        reply.bulk(&args[args.len() - 1]);
        Verdict::Go
    }

    fn check(&mut self) -> Verdict {
        self.patience = self.patience.saturating_sub(1);
        if self.patience == 0 { Verdict::Stop(CommandError::new("STOPPED")) } else { Verdict::Pause }
    }

    fn elapsed(&self) -> Duration {
        Duration::ZERO
    }

    fn reply(&mut self) -> &mut Reply {
        &mut self.reply
    }
}

struct Worker {
    engine: Engine,
    catalog: Mutex<Catalog>,
    patience: usize,
}

impl Worker {
    fn new() -> Self {
        Self { engine: Engine::new(1), catalog: Mutex::default(), patience: usize::MAX }
    }

    fn eval(&mut self, body: &str) -> String {
        self.run(Name::Body(body.as_bytes()))
    }

    /// The reply with spaces for line breaks, or the error without the script's name and place.
    fn run(&mut self, name: Name<'_>) -> String {
        let mut host = Echo { reply: Reply::default(), patience: self.patience };
        let mut progress = match self.engine.find(&self.catalog, name) {
            Ok(script) => self.engine.start(&script, Args::EMPTY, Args::EMPTY, &mut host),
            Err(error) => Progress::Done(Err(error)),
        };
        loop {
            let bytes = match progress {
                Progress::Paused => {
                    progress = self.engine.resume(&mut host);
                    continue;
                }
                Progress::Done(Ok(())) => host.reply.out.take_pieces().concat(),
                Progress::Done(Err(error)) => error.as_bytes().to_vec(),
            };
            let text = String::from_utf8_lossy(&bytes).trim_end().replace("\r\n", " ");
            return text.split(" script: ").next().unwrap().to_owned();
        }
    }
}
