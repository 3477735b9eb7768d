//! The binary log, read by file and offset.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use futures_util::{FutureExt, StreamExt};
use mysql_async::binlog::events::{Event, EventData, RowsEventData};
use mysql_async::binlog::row::BinlogRow;
use mysql_async::binlog::value::BinlogValue;
use mysql_async::prelude::Queryable;
use mysql_async::{BinlogStream, BinlogStreamRequest, Value};
use seawall_wire::topology::binding::Binding;
use seawall_wire::topology::template::Kind;

use super::{Conversation, MySql, cells, text};
use crate::changes::{Logged, check_logged};
use crate::{Blame, Changes, Fault, Feed, Following, Later};

/// A server has only one of the last two.
const SETTINGS: [(&str, &str); 6] = [
    ("log_bin", "ON"),
    ("binlog_format", "ROW"),
    ("binlog_row_image", "FULL"),
    ("binlog_row_metadata", "FULL"),
    ("log_bin_compress", "OFF"),
    ("gtid_mode", "ON"),
];
/// MariaDB's, which the decoder does not know.
const COMPRESSED_EVENTS: std::ops::RangeInclusive<u8> = 165..=171;
const FIRST_OFFSET: u64 = 4;
const CANNOT_READ_LOG: u16 = 1236;

/// A file and an offset.
type Place = (String, u64);
/// A database and a table in it.
type Table = (String, String);

pub struct Binlog {
    stream: BinlogStream,
    /// Asks whether a transaction can be seen yet.
    side: Conversation,
    /// Another server's files have the same names.
    server_id: u64,
    bindings: Vec<(Table, Arc<Binding>)>,
    read: Place,
    /// The end of the last whole transaction that has been given out.
    given: Place,
    /// The end of the last event that may have changed a row.
    changed: Place,
    /// MySQL's id for the present transaction.
    gtid: String,
}

/// Returns the table's names, if its log will do.
pub async fn find_table(session: &mut Conversation, binding: &Binding) -> Result<Table, Fault> {
    let connection = &mut session.connection;
    let names = SETTINGS.map(|(name, _)| format!("'{name}'")).join(", ");
    let found: Vec<(String, String)> =
        connection.query(format!("SHOW GLOBAL VARIABLES WHERE Variable_name IN ({names})")).await?;
    let is_unmet = |(name, wanted): &(&str, &str)| found.iter().any(|it| it.0 == *name && it.1 != *wanted);
    if let Some((name, wanted)) = SETTINGS.into_iter().find(is_unmet) {
        return Err(Fault::statement(format_args!("the server needs {name} = {wanted}")));
    }
    let table = binding.table.as_deref().unwrap_or_default();
    let (database, table) =
        table.split_once('.').unwrap_or((connection.opts().db_name().unwrap_or(""), table));
    let table = (database.to_owned(), table.to_owned());
    let sql = "SELECT c.column_name FROM information_schema.columns c JOIN information_schema.tables t \
               USING (table_schema, table_name) WHERE table_schema = ? AND table_name = ? AND table_type <> 'VIEW'";
    let columns: Vec<String> = connection.exec(sql, table.clone()).await?;
    if columns.is_empty() {
        return Err(Fault::statement("there is no such table"));
    }
    check_logged(binding, &columns, "name each placeholder after a column").map(|()| table)
}

impl Conversation {
    /// The place up to which new queries see every transaction. On MySQL some may still be committing.
    async fn committed(&mut self) -> Result<Place, Fault> {
        let words = if self.is_mariadb {
            self.connection.query_drop("START TRANSACTION WITH CONSISTENT SNAPSHOT").await?;
            let rows: Vec<(String, String)> =
                self.connection.query("SHOW STATUS LIKE 'binlog_snapshot_%'").await?;
            self.connection.query_drop("COMMIT").await?;
            rows.into_iter().map(|(_, value)| value).collect()
        } else {
            let is_recent = self.connection.server_version() >= (8, 2, 0);
            let sql = if is_recent { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" };
            let row = self.connection.query_first(sql).await?.map(cells).unwrap_or_default();
            Vec::from_iter(row.iter().flatten().map(|it| String::from_utf8_lossy(it).into_owned()))
        };
        let place = words.first().cloned().zip(words.get(1).and_then(|offset| offset.parse().ok()));
        place.ok_or_else(|| Fault::statement("the server shows no position in its binary log"))
    }
}

impl Binlog {
    pub async fn open(origin: &MySql, following: &Following) -> Result<Self, Fault> {
        let (mut side, mut bindings) = (origin.open().await?, Vec::new());
        for binding in &following.bindings {
            bindings.push((find_table(&mut side, binding).await?, binding.clone()));
        }
        let server_id = side.connection.query_first("SELECT @@server_id").await?.unwrap_or(0);
        let saved = |position: &str| {
            let (offset, file) = position.strip_prefix(&format!("{server_id} "))?.split_once(' ')?;
            Some((file.to_owned(), offset.parse().ok()?))
        };
        let given = match &following.position {
            Some(position) => {
                saved(position).ok_or_else(|| Fault::new(Blame::Row, "this is another server"))?
            }
            None => side.committed().await?,
        };
        let (stream, read, changed) = (start(origin, following, &given).await?, given.clone(), given.clone());
        Ok(Self { stream, side, server_id, bindings, read, given, changed, gtid: String::new() })
    }

    fn hear(&mut self, event: &Event, changes: &mut Changes) {
        let header = event.header();
        self.read.1 = self.read.1.max(header.log_pos().into());
        match event.read_data() {
            Ok(Some(EventData::RotateEvent(next))) if next.name() != self.read.0 => {
                self.read = (next.name().into(), next.position().max(FIRST_OFFSET));
                self.given = self.read.clone();
            }
            Ok(Some(EventData::GtidEvent(id))) => {
                let server =
                    [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&id.sid()[part])).join("-");
                let tag = id.tag().map_or(String::new(), |tag| format!("{}:", &**tag));
                self.gtid = format!("{server}:{tag}{}", id.gno());
            }
            Ok(Some(EventData::XidEvent(_))) => self.given = self.read.clone(),
            Ok(Some(EventData::QueryEvent(query))) => {
                // A statement shows no rows, so one that names a table may have changed any of them.
                self.changed = self.read.clone();
                let sql = query.query().to_lowercase();
                let words = || sql.split(|it: char| !it.is_alphanumeric() && it != '_' && it != '$');
                let is_about_all = sql.starts_with("xa commit") || sql.starts_with("drop database");
                for ((_, table), binding) in &self.bindings {
                    if is_about_all || words().any(|word| word == table.to_lowercase()) {
                        changes.add_all(binding);
                    }
                }
                if ["commit", "truncate", "alter", "create", "drop", "rename"]
                    .iter()
                    .any(|it| sql.starts_with(it))
                {
                    self.given = self.read.clone();
                }
            }
            Ok(Some(EventData::RowsEvent(rows))) => {
                self.changed = self.read.clone();
                self.add_rows(&rows, changes);
            }
            Ok(_) if !COMPRESSED_EVENTS.contains(&header.event_type_raw()) => {}
            _ => self.bindings.iter().for_each(|(_, binding)| changes.add_all(binding)),
        }
    }

    fn add_rows(&self, rows: &RowsEventData<'_>, changes: &mut Changes) {
        let map = self.stream.get_tme(rows.table_id());
        for ((database, table), binding) in &self.bindings {
            let Some(map) = map else {
                changes.add_all(binding);
                continue;
            };
            if !map.database_name().eq_ignore_ascii_case(database)
                || !map.table_name().eq_ignore_ascii_case(table)
            {
                continue;
            }
            for change in rows.rows(map) {
                let Ok((old, new)) = change else {
                    changes.add_all(binding);
                    break;
                };
                old.iter()
                    .chain(&new)
                    .for_each(|row| changes.add_row(binding, |name| logged(binding, row, name)));
            }
        }
    }

    /// A commit is in the log a moment before queries see it, and a key that was loaded in that moment
    /// would stay stale.
    async fn await_visible(&mut self) -> Result<(), Fault> {
        if !self.side.is_mariadb {
            let sql = "SELECT WAIT_FOR_EXECUTED_GTID_SET(?, 5)";
            let is_late = self.side.connection.exec_first(sql, (&self.gtid,)).await? != Some(0);
            return if is_late {
                Err(Fault::down("a logged transaction has not been committed"))
            } else {
                Ok(())
            };
        }
        let rank = |(file, offset): &Place| (file.len(), file.clone(), *offset);
        while rank(&self.side.committed().await?) < rank(&self.changed) {
            self.side.connection.query_drop("DO SLEEP(0.001)").await?;
        }
        Ok(())
    }
}

/// The server drops any other reader with the same id.
async fn start(origin: &MySql, following: &Following, place: &Place) -> Result<BinlogStream, Fault> {
    let (mut connection, mut hasher) = (origin.open().await?.connection, DefaultHasher::new());
    following.follower.hash(&mut hasher);
    let wishes = "SET @master_heartbeat_period = 2000000000, @source_heartbeat_period = 2000000000, \
                  @mariadb_slave_capability = 4";
    connection.query_drop(wishes).await?;
    let request = BinlogStreamRequest::new(hasher.finish() as u32 | 1 << 30);
    let mut stream =
        connection.get_binlog_stream(request.with_filename(place.0.as_bytes()).with_pos(place.1)).await?;
    // The file's name and format come first, and say nothing new.
    for _ in 0..2 {
        received(stream.next().await)?;
    }
    Ok(stream)
}

fn received(event: Option<mysql_async::Result<Event>>) -> Result<Event, Fault> {
    match event.ok_or_else(|| Fault::down("the server ended the stream"))? {
        Err(mysql_async::Error::Server(error)) if error.code == CANNOT_READ_LOG => {
            Err(Fault::new(Blame::Row, error.message))
        }
        event => Ok(event?),
    }
}

fn logged(binding: &Binding, row: &BinlogRow, name: &str) -> Logged {
    let Some(at) = row.columns_ref().iter().position(|it| it.name_str().eq_ignore_ascii_case(name)) else {
        return Logged::Unknown;
    };
    let column = &row.columns_ref()[at];
    let kind = binding.template.parts.iter().find(|part| part.name == name).map(|part| part.kind);
    match (row.as_ref(at), kind) {
        (Some(BinlogValue::Value(Value::NULL)), _) => Logged::Null,
        // The log has an enum's number, and a string in its column's own character set.
        _ if column.column_type().is_enum_or_set_type() => Logged::Unknown,
        (Some(BinlogValue::Value(Value::Bytes(bytes))), _) if str::from_utf8(bytes).is_err() => {
            Logged::Unknown
        }
        (Some(BinlogValue::Value(Value::Bytes(bytes))), Some(Kind::Uuid)) if bytes.len() != 36 => {
            Logged::Unknown
        }
        (Some(BinlogValue::Value(value)), _) => {
            text(value.clone(), column).map_or(Logged::Null, Logged::Value)
        }
        _ => Logged::Unknown,
    }
}

impl Feed for Binlog {
    fn next(&mut self) -> Later<'_, Changes> {
        Box::pin(async {
            let mut changes = Changes::default();
            let mut next = Some(self.stream.next().await);
            while let Some(event) = next {
                self.hear(&received(event)?, &mut changes);
                next = if changes.is_full() { None } else { self.stream.next().now_or_never() };
            }
            if !changes.is_empty() {
                self.await_visible().await?;
            }
            Ok(changes)
        })
    }

    fn advance(&mut self) -> Later<'_, String> {
        Box::pin(async { Ok(format!("{} {} {}", self.server_id, self.given.1, self.given.0)) })
    }
}
