//! `seawall import` and `seawall export`. They run on plain threads, one for each server that is read.

mod backup;
mod export;
mod follow;
mod import;
mod load;
mod replay;
mod servers;
mod source;
mod target;

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use anyhow::ensure;
use indicatif::{ProgressBar, ProgressStyle};

use crate::cli::{Export, Import};
use crate::client::quoted;
use crate::process::{print, stop_signal};

pub async fn import(flags: Import) -> anyhow::Result<()> {
    run("imported", "{wide_bar} {bytes}/{total_bytes}, {elapsed} {msg}", move |job| {
        match source::Source::parse(&flags.source)? {
            Some(source) => follow::run(&source, &flags, job),
            None => import::run(&flags, job),
        }
    })
    .await
}

pub async fn export(flags: Export) -> anyhow::Result<()> {
    run("exported", "{spinner} {bytes}, {elapsed}", move |job| export::run(&flags, job)).await
}

/// What the threads of one import or export share.
struct Job {
    bar: ProgressBar,
    keys: AtomicU64,
    expired: AtomicU64,
    losses: AtomicU64,
    is_stopping: AtomicBool,
}

impl Job {
    fn tell(&self, text: impl Display) {
        let _ = self
            .bar
            .suspend(|| writeln!(io::stderr(), "{}", text.to_string().replace(char::is_control, "?")));
    }

    fn lose(&self, what: impl Display) {
        self.losses.fetch_add(1, Relaxed);
        self.tell(format_args!("not carried: {what}"));
    }

    fn lose_key(&self, database: impl Display, key: &[u8], why: impl Display) {
        self.lose(format_args!("{} in database {database}: {why}", quoted(key)));
    }

    fn check(&self) -> anyhow::Result<()> {
        ensure!(!self.is_stopping.load(Relaxed), "stopped before the end");
        Ok(())
    }

    /// Runs `work` for each on a thread of its own. The first to fail stops the others.
    fn each<T: Sync>(&self, all: &[T], work: impl Fn(&T) -> anyhow::Result<()> + Sync) -> anyhow::Result<()> {
        let failure = std::sync::OnceLock::new();
        std::thread::scope(|scope| {
            for one in all {
                scope.spawn(|| {
                    if let Err(error) = work(one) {
                        let _ = failure.set(error);
                        self.is_stopping.store(true, Relaxed);
                    }
                });
            }
        });
        failure.into_inner().map_or(Ok(()), Err)
    }
}

async fn run(
    verb: &str,
    style: &str,
    work: impl FnOnce(&Job) -> anyhow::Result<()> + Send + 'static,
) -> anyhow::Result<()> {
    let bar = ProgressBar::new(0).with_style(ProgressStyle::with_template(style)?);
    let (keys, expired, losses, is_stopping) = Default::default();
    let job = Arc::new(Job { bar, keys, expired, losses, is_stopping });
    let (stopped, signalled, working) = (stop_signal()?, job.clone(), job.clone());
    tokio::task::spawn_local(async move {
        stopped.await;
        signalled.is_stopping.store(true, Relaxed);
    });
    let outcome = tokio::task::spawn_blocking(move || work(&working)).await?;
    job.bar.finish_and_clear();
    outcome?;
    let [keys, expired, losses] = [&job.keys, &job.expired, &job.losses].map(|count| count.load(Relaxed));
    let passed = if expired > 0 { format!("; {expired} more had expired") } else { String::new() };
    print(&format!("{verb} {keys} keys in {:.2?}{passed}", job.bar.elapsed()))?;
    ensure!(losses == 0, "{losses} not carried, as named above; all else was {verb}");
    Ok(())
}
