//! `LATENCY`: for each kind of event, the worst delay in each recent second that had one.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Write;

use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Reply};

const MAX_SAMPLES: usize = 160;
const GRAPH_WIDTH: i64 = 60;

#[derive(Default)]
struct Series {
    /// The Unix time in seconds and the delay in milliseconds, oldest first.
    samples: VecDeque<[i64; 2]>,
    worst: i64,
}

#[derive(Default)]
pub struct Latency(BTreeMap<&'static str, Series>);

impl Latency {
    pub fn add(&mut self, event: &'static str, second: i64, millis: i64) {
        let Series { samples, worst } = self.0.entry(event).or_default();
        *worst = millis.max(*worst);
        match samples.back_mut() {
            Some([last, delay]) if *last == second => *delay = millis.max(*delay),
            _ => samples.push_back([second, millis]),
        }
        samples.drain(..samples.len().saturating_sub(MAX_SAMPLES));
    }

    pub fn latest(&self, reply: &mut Reply) {
        reply.array(self.0.len());
        for (event, series) in &self.0 {
            reply.array(4);
            reply.bulk(event);
            series
                .samples
                .back()
                .into_iter()
                .flatten()
                .chain([&series.worst])
                .for_each(|number| reply.int(*number));
        }
    }

    pub fn history(&self, event: &[u8], reply: &mut Reply) {
        let series = self.find(event);
        reply.array(series.map_or(0, |series| series.samples.len()));
        for sample in series.iter().flat_map(|series| &series.samples) {
            reply.array(2);
            sample.iter().for_each(|number| reply.int(*number));
        }
    }

    /// Forgets these events, or without any all, and counts them.
    pub fn reset(&mut self, events: Args<'_>) -> usize {
        let before = self.0.len();
        self.0.retain(|event, _| !events.is_empty() && events.iter().all(|named| named != event.as_bytes()));
        before - self.0.len()
    }

    pub fn graph(&self, event: &[u8], now: i64) -> Result<String, CommandError> {
        let series = self
            .find(event)
            .ok_or_else(|| CommandError::quoting("ERR No samples available for event '", event, "'"))?;
        let mut text = series.summary(&String::from_utf8_lossy(event));
        for [second, millis] in &series.samples {
            let bar = "#".repeat((millis * GRAPH_WIDTH / series.worst).max(1) as usize);
            let _ = writeln!(text, "{:>7} s ago {millis:>6} ms {bar}", now - second);
        }
        Ok(text)
    }

    pub fn report(&self) -> String {
        if self.0.is_empty() {
            return "No delay is on record. Delays are recorded from latency-monitor-threshold on, unless that is 0.\n".into();
        }
        self.0.iter().map(|(event, series)| series.summary(event)).collect::<String>()
            + "SLOWLOG GET names the commands.\n"
    }

    fn find(&self, event: &[u8]) -> Option<&Series> {
        self.0.get(str::from_utf8(event).ok()?)
    }
}

impl Series {
    fn summary(&self, event: &str) -> String {
        let delays = || self.samples.iter().map(|[_, millis]| *millis);
        let (high, low) = (delays().max().unwrap_or(0), delays().min().unwrap_or(0));
        format!("{event} - high {high} ms, low {low} ms (all time high {} ms)\n", self.worst)
    }
}
