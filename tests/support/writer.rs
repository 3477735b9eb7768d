//! A client that keeps writing in the background, and remembers what was acknowledged.

use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::{Client, key_in, wait_until};

const WRITE_PAUSE: Duration = Duration::from_millis(1);
const WRITES_PER_WAIT: usize = 30;

#[derive(Default)]
struct History {
    acknowledged: Vec<String>,
    /// Error replies, and `None` for each broken connection.
    failures: Vec<Option<String>>,
    is_over: bool,
}

pub struct Writer {
    port: u16,
    history: Arc<Mutex<History>>,
    thread: JoinHandle<()>,
}

impl Writer {
    /// Writes that no failover may lose. Returns once some have been acknowledged.
    pub fn confirmed(port: u16) -> Self {
        Self::start(port, "NX")
    }

    /// Writes that only a crash may lose.
    pub fn plain(port: u16) -> Self {
        Self::start(port, "")
    }

    fn start(port: u16, option: &'static str) -> Self {
        let history = Arc::<Mutex<History>>::default();
        let shared = Arc::downgrade(&history);
        let thread = thread::spawn(move || {
            let mut client = Client::connect(port);
            for key in (0..).map(|number| key_in(number % 3, number)) {
                client.send(&format!("SET {key} {key} {option}"));
                let reply = client.receive();
                let Some(history) = shared.upgrade() else { return };
                if reply.is_none() {
                    client = Client::connect(port);
                }
                match (reply, &mut *history.lock().unwrap()) {
                    (_, History { is_over: true, .. }) => return,
                    (Some(reply), history) if reply == "+OK" => history.acknowledged.push(key),
                    (failure, history) => history.failures.push(failure),
                }
                thread::sleep(WRITE_PAUSE);
            }
        });
        let writer = Self { port, history, thread };
        writer.wait_for_writes();
        writer
    }

    /// Waits until each of three shards has acknowledged more writes.
    #[track_caller]
    pub fn wait_for_writes(&self) {
        let before = self.history.lock().unwrap().acknowledged.len();
        let fewest = || {
            let since = &self.history.lock().unwrap().acknowledged[before..];
            (0..3).map(|shard| since.iter().filter(|key| key.starts_with(&key_in(shard, ""))).count()).min()
        };
        wait_until(fewest, |fewest| *fewest >= Some(WRITES_PER_WAIT));
    }

    /// Checks that writes go on and that every acknowledged one can be read. Returns the failures.
    #[track_caller]
    pub fn assert_nothing_lost(self) -> Vec<Option<String>> {
        self.wait_for_writes();
        self.history.lock().unwrap().is_over = true;
        self.thread.join().unwrap();
        let History { acknowledged, failures, .. } = std::mem::take(&mut *self.history.lock().unwrap());
        let values = Client::connect(self.port).pipeline(acknowledged.iter().map(|key| format!("GET {key}")));
        let lost: Vec<_> = acknowledged.iter().zip(&values).filter(|(key, value)| key != value).collect();
        assert!(lost.is_empty(), "lost {} of {} writes, first {:?}", lost.len(), values.len(), lost[0]);
        failures
    }
}
