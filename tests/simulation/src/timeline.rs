//! Collects the roles' tracing events and the harness's own, each with its true time and machine.

use std::cell::RefCell;
use std::fmt::{self, Write};
use std::sync::Once;
use std::time::Duration;

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use crate::platform::{self, Machine};

/// How much of a run to print.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Nothing,
    Events,
    /// Also each client command, and the roles' debug lines.
    Everything,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub at: Duration,
    /// `None` for what the harness does and sees.
    pub machine: Option<Machine>,
    pub text: String,
    pub is_debug: bool,
}

thread_local! {
    /// A run stays on one thread, so runs in parallel do not mix.
    static LOGGED: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
}

pub fn start_collecting() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        tracing::subscriber::set_global_default(Collector).expect("nothing else collects events");
    });
    take_logged();
}

pub fn take_logged() -> Vec<Entry> {
    LOGGED.take()
}

struct Collector;

impl Subscriber for Collector {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && metadata.target().starts_with("seawall")
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::DEBUG)
    }

    fn event(&self, event: &Event<'_>) {
        let Some((machine, at)) = platform::running_on() else { return };
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(text, "{value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        let is_debug = *event.metadata().level() == Level::DEBUG;
        LOGGED.with_borrow_mut(|logged| logged.push(Entry { at, machine: Some(machine), text, is_debug }));
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
