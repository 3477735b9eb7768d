//! `seawall import FILE`. The file is read twice, so that a damaged one changes nothing.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek};

use anyhow::{Context, ensure};
use seawall_rdb::Element;
use seawall_rdb::file::{Item, Reader};
use seawall_rdb::record::records;
use seawall_wire::io::Os;

use super::Job;
use super::backup::{self, Block};
use super::load::{Loader, watching_evictions};
use super::target::Target;
use crate::cli::Import;
use crate::client::{BUFFER_BYTES, quoted};
use crate::cluster::Admin;
use crate::rules;

pub fn run(flags: &Import, job: &Job) -> anyhow::Result<()> {
    ensure!(!flags.follow, "--follow needs a server, given as redis://HOST:PORT");
    let name = || format!("cannot import {}", flags.source.display());
    let metadata = flags.source.metadata().with_context(name)?;
    ensure!(metadata.is_file(), "{}: it is not a regular file", name());
    let mut file = BufReader::with_capacity(BUFFER_BYTES, File::open(&flags.source).with_context(name)?);
    let loader = Loader::new(Target::connect(&flags.to, job)?, flags.replace);
    let is_backup = file.fill_buf().with_context(name)?.starts_with(backup::MAGIC);
    job.bar.set_length(metadata.len());
    job.bar.set_message("checking");
    if is_backup { check_backup(&mut file) } else { check_rdb(&mut file, job) }.with_context(name)?;
    job.bar.set_message("");
    file.rewind()?;
    watching_evictions(loader, |loader| {
        if !is_backup {
            return loader.rdb(file, true).map(drop);
        }
        backup::read(file, &mut 0, |block, database, body| {
            job.bar.inc(body.len() as u64);
            match block {
                Block::Rules => restore_rules(loader, str::from_utf8(body)?),
                Block::Library => loader.library(body),
                Block::Script => loader.script(body),
                Block::Keys | Block::End => loader.records(database, body),
            }
        })
    })
}

fn check_backup(file: impl BufRead) -> anyhow::Result<()> {
    let mut offset = 0;
    let check = |block, _, body: &[u8]| {
        Ok(records(if block == Block::Keys { body } else { &[] }).try_for_each(|it| it.map(drop))?)
    };
    backup::read(file, &mut offset, check).with_context(|| format!("at byte {offset}"))
}

fn check_rdb(mut file: impl BufRead, job: &Job) -> anyhow::Result<()> {
    let mut reader = Reader::new(&mut file).context("at byte 0")?;
    let mut check = || {
        while let Some(item) = reader.item()? {
            job.check()?;
            if let Item::Key { .. } = item {
                reader.value(&mut |_: Element<'_>| Ok(()))?;
            }
        }
        anyhow::Ok(())
    };
    check().with_context(|| match &reader.key[..] {
        [] => format!("at byte {}", reader.offset()),
        key => format!("at byte {}, in or after the key {}", reader.offset(), quoted(key)),
    })?;
    if matches!(file.fill_buf()?.first(), Some(b'*' | b'#')) {
        job.lose("the commands that follow the snapshot in this append-only file");
    }
    Ok(())
}

fn restore_rules(loader: &Loader<'_>, text: &str) -> anyhow::Result<()> {
    let (wanted, overview) = (rules::file::parse(text)?, &loader.target.servers.overview);
    let why = match &overview.topology {
        _ if wanted == overview.rules => return Ok(()),
        Some(topology) if overview.rules.is_empty() || loader.replaces => {
            let admin = Admin::new(topology.sentinels.addresses.clone());
            let apply = || Os::block_on(rules::apply(wanted, &admin));
            match std::thread::scope(|scope| scope.spawn(apply).join()).expect("a panic aborts") {
                Ok(()) => return Ok(()),
                Err(error) => format!("{error:#}"),
            }
        }
        Some(_) => "the target has others, which --replace overwrites".into(),
        None => "a standalone node takes its rules from --rules".into(),
    };
    loader.target.job.lose(format_args!("the rules, which are printed on stdout: {why}"));
    Ok(crate::process::print(text)?)
}
