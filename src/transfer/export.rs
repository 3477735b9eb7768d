//! `seawall export FILE`. The file gets its name only once it is whole and on the disk.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, bail, ensure};
use seawall_rdb::record::records;
use seawall_rdb::write::{self, LIBRARY_VERSION, OLDEST_VERSION, Writer};
use seawall_rdb::{CHECKSUM, Dialect};
use seawall_wire::database::{DATABASES, Database};
use seawall_wire::resp::parse_int;
use seawall_wire::topology::overview::Overview;
use seawall_wire::topology::scripts::ScriptId;

use super::backup::{self, Block};
use super::servers::{Servers, overview};
use super::{Job, target};
use crate::cli::{Export, Format};
use crate::client::{BUFFER_BYTES, Connection};
use crate::rules;

const CHANGED: &str =
    "the cluster failed over or moved slots meanwhile, so keys may be missing; run it again";

pub fn run(flags: &Export, job: &Job) -> anyhow::Result<()> {
    export(flags, job).with_context(|| format!("{} was not written", flags.file.display()))
}

fn export(flags: &Export, job: &Job) -> anyhow::Result<()> {
    let is_backup = flags.file.extension().is_some_and(|it| it.eq_ignore_ascii_case("seawall"));
    let dialect = match flags.format.unwrap_or(if is_backup { Format::Seawall } else { Format::Redis }) {
        Format::Redis => Some(Dialect::Redis),
        Format::Valkey => Some(Dialect::Valkey),
        Format::Seawall => None,
    };
    ensure!(flags.file.metadata().ok().is_none_or(|it| it.is_file()), "it is not a regular file");
    let directory = flags.file.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
    let servers = Servers::find(&flags.from)?;
    let draft = tempfile::Builder::new().prefix(".seawall-export-").tempfile_in(directory)?;
    let mut output = Output {
        file: draft.as_file(),
        job,
        dialect,
        version: OLDEST_VERSION,
        database: None,
        value: None,
        bytes: Vec::new(),
    };
    output.begin(&servers.overview)?;
    let output = Mutex::new(output);
    job.each(&Vec::from_iter(servers.addresses.iter().enumerate()), |&(server, address)| {
        let mut last = None;
        for database in (0..DATABASES as Database).filter(|it| servers.holds(server, *it)) {
            let connection = last.insert(target::open(address, database)?.context(CHANGED)?);
            copy(connection, database, &output, job).with_context(|| format!("while copying {address}"))?;
        }
        let now = last.as_mut().map(overview).transpose()?;
        ensure!(now.is_none_or(|now| layout(&now) == layout(&servers.overview)), CHANGED);
        Ok(())
    })?;
    output.into_inner().expect("a panic aborts").end()?;
    draft.as_file().sync_all()?;
    draft.persist(&flags.file)?;
    Ok(File::open(directory)?.sync_all()?)
}

fn layout(overview: &Overview) -> Vec<impl PartialEq> {
    overview
        .topology
        .iter()
        .flat_map(|it| &it.shards)
        .map(|it| (it.epoch, &it.slots, &it.databases))
        .collect()
}

fn copy(
    connection: &mut Connection,
    database: Database,
    output: &Mutex<Output<'_>>,
    job: &Job,
) -> anyhow::Result<()> {
    let lock = || output.lock().expect("a panic aborts");
    connection.send(&[b"BACKUP.SCAN", b"0"])?;
    loop {
        job.check()?;
        let leaves = connection.read()?.checked()?.leaves();
        let [cursor, page, large @ ..] = &leaves[..] else { bail!("it gave a malformed page") };
        for key in large {
            let mut output = lock();
            connection.send(&[b"BACKUP.READ", key])?;
            let line = connection.line()?;
            let parts = line.strip_prefix(b"*").and_then(parse_int);
            for _ in 0..parts.with_context(|| format!("it answered {}", line.escape_ascii()))? {
                job.check()?;
                output.records(database, &connection.read()?.checked()?.leaves().concat())?;
            }
        }
        if cursor == b"0" {
            return lock().records(database, page);
        }
        connection.send(&[b"BACKUP.SCAN", cursor])?;
        lock().records(database, page)?;
    }
}

struct Output<'a> {
    file: &'a File,
    job: &'a Job,
    /// `None` for a native backup.
    dialect: Option<Dialect>,
    /// The oldest RDB version that carries all so far.
    version: u16,
    database: Option<Database>,
    value: Option<Writer>,
    bytes: Vec<u8>,
}

impl Output<'_> {
    fn begin(&mut self, overview: &Overview) -> io::Result<()> {
        let has_rules = !overview.rules.is_empty();
        if self.dialect.is_none() {
            backup::write_header(&mut self.file)?;
            if has_rules {
                self.block(Block::Rules, 0, rules::file::render(&overview.rules).as_bytes())?;
            }
            let block = |id: &ScriptId| {
                if matches!(id, ScriptId::Library(_)) { Block::Library } else { Block::Script }
            };
            return overview.scripts.iter().try_for_each(|(id, code)| self.block(block(id), 0, &code.body));
        }
        let (libraries, scripts): (Vec<_>, Vec<_>) =
            overview.scripts.iter().partition(|(id, _)| matches!(id, ScriptId::Library(_)));
        for (what, count) in [("rules", overview.rules.len()), ("loaded scripts", scripts.len())] {
            if count > 0 {
                self.job.tell(format_args!("left out: {count} {what}, which only --format seawall carries"));
            }
        }
        self.bytes.extend(write::header(OLDEST_VERSION));
        for (_, code) in libraries {
            write::library(&code.body, &mut self.bytes);
            self.version = LIBRARY_VERSION;
        }
        Ok(())
    }

    fn records(&mut self, database: Database, bytes: &[u8]) -> anyhow::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        self.job.bar.inc(bytes.len() as u64);
        let Some(dialect) = self.dialect else {
            let keys = records(bytes).flatten().filter(|record| !record.head.continues).count();
            self.job.keys.fetch_add(keys as u64, Relaxed);
            return Ok(self.block(Block::Keys, database, bytes)?);
        };
        if self.database.replace(database) != Some(database) {
            write::select(database, &mut self.bytes);
        }
        let mut keys = 0;
        for record in records(bytes) {
            let record = record?;
            if !record.head.continues {
                self.value = Writer::begin(Some(record.key), record.head, dialect, &mut self.bytes);
                match &self.value {
                    Some(value) => (self.version, keys) = (self.version.max(value.version), keys + 1),
                    None => self.job.lose_key(
                        database,
                        record.key,
                        "it is a filter, which only --format seawall carries",
                    ),
                }
            }
            if let Some(value) = &mut self.value {
                for element in record.elements {
                    value.push(element?, &mut self.bytes);
                }
            }
        }
        self.job.keys.fetch_add(keys, Relaxed);
        self.file.write_all(&self.bytes)?;
        self.bytes.clear();
        Ok(())
    }

    fn block(&mut self, block: Block, database: Database, body: &[u8]) -> io::Result<()> {
        let offset = self.file.stream_position()?;
        backup::write_block(&mut self.file, offset, block, database, body)
    }

    /// An RDB's version is known only now, and its checksum covers that, so the file is read back.
    fn end(mut self) -> io::Result<()> {
        if self.dialect.is_none() {
            return self.block(Block::End, 0, &[]);
        }
        self.bytes.push(write::END);
        self.file.write_all(&self.bytes)?;
        self.file.write_all_at(&write::header(self.version), 0)?;
        self.file.rewind()?;
        let (mut written, mut digest) =
            (BufReader::with_capacity(BUFFER_BYTES, self.file), CHECKSUM.digest());
        while let len @ 1.. = written.fill_buf()?.len() {
            digest.update(written.buffer());
            written.consume(len);
        }
        self.file.write_all(&digest.finalize().to_le_bytes())
    }
}
