//! PostgreSQL. Values travel as text, so that every type keeps the form that the server gives it.

mod connection;
mod feed;

use std::collections::BTreeMap;
use std::rc::Rc;

use connection::{Body, Connection};
use postgres_protocol::IsNull;
use postgres_protocol::message::frontend;
use seawall_wire::topology::binding::{Binding, Content};
use seawall_wire::topology::template::Kind;
use tokio_rustls::TlsConnector;

use crate::address::Address;
use crate::rows::{self, Cells, Column, Form};
use crate::sql::{Dialect, Parameter, Purpose, Statement};
use crate::{Blame, Fault, Feed, Following, Later, Limits, Origin, Row, Session};

const BOOL: u32 = 16;
const BYTEA: u32 = 17;
const INT8: u32 = 20;
const TEXT: u32 = 25;
const UUID: u32 = 2950;
/// The integers, the floats and the two kinds of JSON.
const LIKE_JSON: [u32; 8] = [BOOL, INT8, 21, 23, 700, 701, 114, 3802];

pub struct Postgres {
    address: Address,
    tls: Option<TlsConnector>,
}

struct Conversation {
    connection: Connection,
    prepared: BTreeMap<(String, Vec<u32>), Rc<Prepared>>,
    names_used: u64,
    timeout_ms: u32,
}

#[derive(Default)]
struct Prepared {
    name: String,
    parameter_types: Vec<u32>,
    columns: Vec<Column>,
    column_types: Vec<u32>,
}

impl Postgres {
    pub fn new(address: Address) -> Result<Self, Fault> {
        Ok(Self { tls: address.has_tls.then(|| connection::tls(&address)).transpose()?, address })
    }

    async fn open(&self, settings: &[(&str, &str)]) -> Result<Connection, Fault> {
        let opened = Connection::open(&self.address, self.tls.as_ref(), settings).await;
        opened.map_err(|fault| self.address.refusal(fault))
    }
}

impl Origin for Postgres {
    fn limits(&self) -> Limits {
        self.address.limits
    }

    fn connect(&self) -> Later<'_, Box<dyn Session>> {
        Box::pin(async {
            let connection = self.open(&[]).await?;
            Ok(Box::new(Conversation { connection, prepared: BTreeMap::new(), names_used: 0, timeout_ms: 0 })
                as _)
        })
    }

    fn follow<'a>(&'a self, following: &'a Following) -> Later<'a, Box<dyn Feed>> {
        Box::pin(async { Ok(Box::new(feed::Slot::open(self, following).await?) as _) })
    }

    fn forget<'a>(&'a self, follower: &'a str) -> Later<'a, ()> {
        Box::pin(async { feed::drop_slot(&mut self.open(&[]).await?, follower).await })
    }
}

impl Conversation {
    async fn prepare(
        &mut self,
        binding: &Binding,
        purpose: Purpose,
    ) -> Result<(Statement, Rc<Prepared>), Fault> {
        let millis = if purpose == Purpose::Warm { 0 } else { binding.timeout_ms };
        if self.timeout_ms != millis {
            let sql = format!(
                "SET statement_timeout = {millis}; SET idle_in_transaction_session_timeout = {millis}"
            );
            self.connection.ask(&sql).await?;
            self.timeout_ms = millis;
        }
        let statement = Statement::new(binding, purpose, Dialect::Postgres)?;
        // With these types fixed, a key's part can never fail to convert.
        let types = statement.parameters.iter().map(|parameter| match parameter {
            Parameter::Part(_, Kind::Int) => INT8,
            Parameter::Part(_, Kind::Text) => TEXT,
            Parameter::Part(_, Kind::Uuid) => UUID,
            Parameter::Value | Parameter::Field(_) => 0,
        });
        let identity = (statement.text.clone(), types.collect::<Vec<_>>());
        if let Some(prepared) = self.prepared.get(&identity) {
            return Ok((statement, prepared.clone()));
        }
        self.names_used += 1;
        let mut prepared = Prepared { name: format!("s{}", self.names_used), ..Prepared::default() };
        let output = &mut self.connection.output;
        frontend::parse(&prepared.name, &statement.text, identity.1.iter().copied(), output)?;
        frontend::describe(b'S', &prepared.name, output)?;
        frontend::sync(output);
        self.connection.finish(|tag, body| prepared.describe(tag, body)).await?;
        statement.check_parameters(prepared.parameter_types.len())?;
        purpose.check_columns(binding, prepared.columns.len())?;
        Ok((statement, self.prepared.entry(identity).or_insert(prepared.into()).clone()))
    }

    /// Runs what has been written, and gives `found` each row.
    async fn run(
        &mut self,
        prepared: &Prepared,
        mut found: impl FnMut(Cells) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        frontend::sync(&mut self.connection.output);
        let hear =
            |tag, body: Body| if tag == b'D' { found(prepared.convert(body.cells()?)) } else { Ok(()) };
        let outcome = self.connection.finish(hear).await;
        if outcome.as_ref().is_err_and(|fault| fault.blame == Blame::Statement) {
            // A table may have changed under the statements.
            for prepared in std::mem::take(&mut self.prepared).into_values() {
                frontend::close(b'S', &prepared.name, &mut self.connection.output)?;
            }
            frontend::sync(&mut self.connection.output);
            self.connection.finish(|_, _| Ok(())).await?;
        }
        outcome
    }
}

impl Prepared {
    fn describe(&mut self, tag: u8, mut body: Body) -> Result<(), Fault> {
        for _ in 0..if matches!(tag, b't' | b'T') { body.u16()? } else { 0 } {
            if tag == b't' {
                self.parameter_types.push(body.u32()?);
                continue;
            }
            let (name, _, kind, _) = (body.text()?, body.take(6)?, body.u32()?, body.take(8)?);
            let form = match kind {
                BYTEA => Form::Binary,
                _ if LIKE_JSON.contains(&kind) => Form::Json,
                _ => Form::Text,
            };
            self.columns.push(Column { name, form });
            self.column_types.push(kind);
        }
        Ok(())
    }

    /// Writes a request to run it, for at most `rows` rows unless that is 0.
    fn execute(
        &self,
        values: Vec<Option<&[u8]>>,
        rows: i32,
        connection: &mut Connection,
    ) -> Result<(), Fault> {
        let is_binary = |kind: &u32| i16::from(*kind == BYTEA);
        let write = |value: Option<&[u8]>, out: &mut bytes::BytesMut| {
            Ok(value.map(|bytes| out.extend_from_slice(bytes)).map_or(IsNull::Yes, |()| IsNull::No))
        };
        let (formats, results) =
            (self.parameter_types.iter().map(is_binary), self.column_types.iter().map(is_binary));
        frontend::bind("", &self.name, formats, values, write, results, &mut connection.output)
            .map_err(|_| Fault::down("a value cannot be sent"))?;
        Ok(frontend::execute("", rows, &mut connection.output)?)
    }

    fn convert(&self, mut cells: Cells) -> Cells {
        for (cell, _) in cells.iter_mut().zip(&self.column_types).filter(|(_, kind)| **kind == BOOL) {
            *cell = cell.take().map(|text| (text == b"t").to_string().into());
        }
        cells
    }
}

impl Session for Conversation {
    fn check<'a>(&'a mut self, binding: &'a Binding) -> Later<'a, ()> {
        Box::pin(async {
            for (purpose, key) in Purpose::all_of(binding) {
                let checked = async {
                    let (statement, prepared) = self.prepare(binding, purpose).await?;
                    // Privileges and a conflict's target are looked at only for a plan.
                    let nulls = vec!["NULL"; statement.parameters.len()].join(", ");
                    let values = if nulls.is_empty() { nulls } else { format!("({nulls})") };
                    self.connection.ask(&format!("EXPLAIN EXECUTE {}{values}", prepared.name)).await
                };
                checked.await.map_err(|fault| fault.within(key))?;
            }
            if binding.table.is_some() {
                feed::find_table(&mut self.connection, binding)
                    .await
                    .map_err(|it| it.within("invalidate"))?;
            }
            Ok(())
        })
    }

    fn read<'a>(&'a mut self, binding: &'a Binding, key: &'a [u8]) -> Later<'a, Content> {
        Box::pin(async {
            let ((statement, prepared), mut found) =
                (self.prepare(binding, Purpose::Read).await?, Vec::new());
            prepared.execute(statement.values(binding, key, &Content::Missing)?, 2, &mut self.connection)?;
            self.run(&prepared, |cells| {
                found.push(cells);
                Ok(())
            })
            .await?;
            rows::content(binding, &prepared.columns, found)
        })
    }

    fn stage<'a>(&'a mut self, binding: &'a Binding, rows: &'a [Row]) -> Later<'a, ()> {
        Box::pin(async {
            let (statement, prepared) = self.prepare(binding, Purpose::Write).await?;
            let values = rows.iter().map(|(key, content)| statement.values(binding, key, content));
            let values = values.collect::<Result<Vec<_>, _>>()?;
            self.connection.ask("BEGIN; SET CONSTRAINTS ALL IMMEDIATE").await?;
            values.into_iter().try_for_each(|values| prepared.execute(values, 0, &mut self.connection))?;
            let outcome = self.run(&prepared, |_| Ok(())).await;
            if outcome.as_ref().is_err_and(|fault| fault.blame != Blame::Database) {
                self.roll_back().await?;
            }
            outcome
        })
    }

    fn commit(&mut self) -> Later<'_, ()> {
        Box::pin(async { self.connection.ask("COMMIT").await.map(drop) })
    }

    fn roll_back(&mut self) -> Later<'_, ()> {
        Box::pin(async { self.connection.ask("ROLLBACK").await.map(drop) })
    }

    fn list<'a>(&'a mut self, binding: &'a Binding, limit: usize) -> Later<'a, Vec<Vec<u8>>> {
        Box::pin(async move {
            let ((_, prepared), mut keys) = (self.prepare(binding, Purpose::Warm).await?, Vec::new());
            prepared.execute(Vec::new(), 0, &mut self.connection)?;
            self.run(&prepared, |cells| rows::list(binding, cells, &mut keys, limit)).await?;
            Ok(keys)
        })
    }
}
