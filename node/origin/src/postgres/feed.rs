//! Logical replication: a slot on the publication `seawall`, decoded by `pgoutput`.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::{BufMut, Bytes};
use futures_util::FutureExt;
use postgres_protocol::message::frontend;
use seawall_wire::topology::binding::Binding;

use super::connection::{Body, Connection};
use super::{Postgres, Prepared, TEXT};
use crate::changes::{Logged, check_logged};
use crate::{Blame, Changes, Fault, Feed, Following, Later};

/// The table's id, whether all its changes are published, `wal_level`, and each column of its replica identity.
const DESCRIBE_TABLE: &str = "
    SELECT c.oid,
           EXISTS (SELECT FROM pg_publication_tables t JOIN pg_publication p USING (pubname)
                   WHERE pubname = 'seawall' AND schemaname = n.nspname AND tablename = c.relname
                     AND pubinsert AND pubupdate AND pubdelete AND pubtruncate),
           current_setting('wal_level'), a.attname
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND (c.relreplident = 'f' OR EXISTS (
        SELECT FROM pg_index i WHERE i.indrelid = c.oid AND a.attnum = ANY (i.indkey)
            AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END))
    WHERE c.oid = $1::regclass";

pub struct Slot {
    name: String,
    stream: Connection,
    /// Asks whether a transaction can be seen yet.
    side: Connection,
    bindings: Vec<(u32, Arc<Binding>)>,
    /// Each table's columns.
    relations: BTreeMap<u32, Vec<String>>,
    open_transaction: Option<u32>,
    /// All before this position has been given out.
    given: u64,
}

/// Returns the table's id, if its log will do.
pub async fn find_table(connection: &mut Connection, binding: &Binding) -> Result<u32, Fault> {
    let table = binding.table.as_deref().unwrap_or_default();
    frontend::parse("", DESCRIBE_TABLE, [TEXT], &mut connection.output)?;
    Prepared::default().execute(vec![Some(table.as_bytes())], 0, connection)?;
    frontend::sync(&mut connection.output);
    let rows = connection.texts().await?;
    let Some([id, is_published, level, _]) = rows.first().map(Vec::as_slice) else {
        return Err(Fault::statement("there is no such table"));
    };
    if level != "logical" {
        return Err(Fault::statement("the server needs wal_level = logical"));
    } else if is_published != "t" {
        return Err(Fault::statement(format_args!(
            "run CREATE PUBLICATION seawall FOR TABLE {table}, or ALTER PUBLICATION seawall ADD TABLE {table}"
        )));
    }
    let columns: Vec<_> = rows.iter().filter_map(|row| row.last().cloned()).collect();
    let remedy = "name the placeholders after its primary key, or give it REPLICA IDENTITY FULL";
    check_logged(binding, &columns, remedy)?;
    id.parse().map_err(Fault::down)
}

/// Ends the slot's present reader, which may be a node that has been paused.
async fn seize(connection: &mut Connection, slot: &str) -> Result<(), Fault> {
    let sql = format!(
        "SELECT pg_terminate_backend(active_pid), pg_sleep(0.01) FROM pg_replication_slots \
         WHERE slot_name = '{slot}' AND active"
    );
    while !connection.ask(&sql).await?.is_empty() {}
    Ok(())
}

pub async fn drop_slot(connection: &mut Connection, slot: &str) -> Result<(), Fault> {
    seize(connection, slot).await?;
    let sql = format!(
        "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = '{slot}'"
    );
    connection.ask(&sql).await.map(drop)
}

impl Slot {
    pub async fn open(origin: &Postgres, following: &Following) -> Result<Self, Fault> {
        let (mut side, mut bindings, name) =
            (origin.open(&[]).await?, Vec::new(), following.follower.clone());
        for binding in &following.bindings {
            bindings.push((find_table(&mut side, binding).await?, binding.clone()));
        }
        let mut stream = origin.open(&[("replication", "database"), ("wal_sender_timeout", "10s")]).await?;
        seize(&mut side, &name).await?;
        let usable =
            format!("SELECT FROM pg_replication_slots WHERE slot_name = '{name}' AND wal_status <> 'lost'");
        if let Some(position) = &following.position {
            if *position != name || side.ask(&usable).await?.is_empty() {
                return Err(Fault::new(Blame::Row, "the replication slot is gone"));
            }
        } else {
            drop_slot(&mut side, &name).await?;
            let kind = if following.is_lasting { "LOGICAL" } else { "TEMPORARY LOGICAL" };
            stream.ask(&format!("CREATE_REPLICATION_SLOT {name} {kind} pgoutput NOEXPORT_SNAPSHOT")).await?;
        }
        let start = format!(
            "START_REPLICATION SLOT {name} LOGICAL 0/0 (proto_version '1', publication_names 'seawall')"
        );
        frontend::query(&start, &mut stream.output)?;
        stream.send().await?;
        let relations = BTreeMap::new();
        Ok(Self { name, stream, side, bindings, relations, open_transaction: None, given: 0 })
    }

    fn hear(&mut self, (tag, mut body): (u8, Body), changes: &mut Changes) -> Result<(), Fault> {
        match tag {
            b'E' => return Err(body.error()),
            b'c' | b'C' => return Err(Fault::down("the server ended the stream")),
            b'd' => {}
            _ => return Ok(()),
        }
        let (kind, position) = (body.u8()?, body.u64()?);
        if kind == b'k' {
            self.given = if self.open_transaction.is_none() { position.max(self.given) } else { self.given };
            return Ok(());
        }
        body.take(16)?;
        match body.u8()? {
            b'B' => self.open_transaction = Some(body.take(16).and_then(|_| body.u32())?),
            b'C' => (self.given, self.open_transaction) = (body.take(9).and_then(|_| body.u64())?, None),
            b'R' => {
                let (table, _, _, _) = (body.u32()?, body.text()?, body.text()?, body.u8()?);
                let columns = (0..body.u16()?).map(|_| Ok((body.u8()?, body.text()?, body.take(8)?).1));
                self.relations.insert(table, columns.collect::<Result<_, Fault>>()?);
            }
            b'I' | b'U' | b'D' => {
                let table = body.u32()?;
                // A message that was cut short may hide a second row.
                while !body.0.is_empty() {
                    let row = tuple(&mut body).unwrap_or_else(|_| {
                        body.0.clear();
                        Vec::new()
                    });
                    self.add_row(table, &row, changes);
                }
            }
            b'T' => {
                for _ in 0..(body.u32()?, body.u8()?).0 {
                    self.bindings_of(body.u32()?).for_each(|binding| changes.add_all(binding));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn bindings_of(&self, table: u32) -> impl Iterator<Item = &Binding> {
        self.bindings.iter().filter(move |(id, _)| *id == table).map(|(_, binding)| &**binding)
    }

    fn add_row(&self, table: u32, row: &[(u8, Bytes)], changes: &mut Changes) {
        let columns = self.relations.get(&table).map_or(&[][..], Vec::as_slice);
        let column = |name: &str| match columns.iter().zip(row).find(|(it, _)| it.eq_ignore_ascii_case(name))
        {
            Some((_, (b't', value))) => Logged::Value(value.to_vec()),
            Some((_, (b'n', _))) => Logged::Null,
            _ => Logged::Unknown,
        };
        self.bindings_of(table).for_each(|binding| changes.add_row(binding, column));
    }

    /// A commit is in the log a moment before queries see it, and a key that was loaded in that moment
    /// would stay stale.
    async fn await_visible(&mut self, transactions: &[u32]) -> Result<(), Fault> {
        loop {
            let snapshot = self.side.ask("SELECT pg_current_snapshot()").await?.concat().concat();
            let ids = snapshot.split([':', ',']).filter_map(|id| Some(id.parse::<u64>().ok()? as u32));
            let ids: Vec<_> = ids.collect();
            let [_, end, running @ ..] = &ids[..] else { return Err(Fault::down("a snapshot is malformed")) };
            if transactions.iter().all(|id| (id.wrapping_sub(*end) as i32) < 0 && !running.contains(id)) {
                return Ok(());
            }
            self.side.ask("SELECT pg_sleep(0.001)").await?;
        }
    }
}

/// Each column's kind and text.
fn tuple(body: &mut Body) -> Result<Vec<(u8, Bytes)>, Fault> {
    (0..(body.u8()?, body.u16()?).1)
        .map(|_| match body.u8()? {
            b't' => Ok((b't', body.u32().and_then(|len| body.take(len as usize))?)),
            kind => Ok((kind, Bytes::new())),
        })
        .collect()
}

impl Feed for Slot {
    fn next(&mut self) -> Later<'_, Changes> {
        Box::pin(async {
            let (mut changes, mut transactions) = (Changes::default(), Vec::from_iter(self.open_transaction));
            let mut next = Some(self.stream.receive().await);
            while let Some(message) = next {
                self.hear(message?, &mut changes)?;
                transactions.extend(self.open_transaction.filter(|id| transactions.last() != Some(id)));
                next = if changes.is_full() { None } else { self.stream.receive().now_or_never() };
            }
            if !changes.is_empty() {
                self.await_visible(&transactions).await?;
            }
            Ok(changes)
        })
    }

    fn advance(&mut self) -> Later<'_, String> {
        Box::pin(async {
            let mut status = vec![b'r'];
            // Written, flushed and applied; then no time, and no wish for a reply.
            [self.given, self.given, self.given, 0].into_iter().for_each(|field| status.put_u64(field));
            status.push(0);
            frontend::CopyData::new(&status[..])?.write(&mut self.stream.output);
            self.stream.send().await?;
            Ok(self.name.clone())
        })
    }
}
