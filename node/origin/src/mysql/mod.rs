//! MySQL and MariaDB.

mod feed;

use mysql_async::consts::ColumnType;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts, OptsBuilder, SslOpts, Value};
use seawall_wire::resp::parse_int;
use seawall_wire::topology::binding::{Binding, Content};
use seawall_wire::topology::template::Kind;

use crate::address::Address;
use crate::rows::{self, Cells, Column, Form};
use crate::sql::{Dialect, Parameter, Purpose, Statement};
use crate::{Blame, Fault, Feed, Following, Later, Limits, Origin, Row, Session};

const BINARY_CHARSET: u16 = 63;
/// Without a strict mode the server would change a value that does not fit, and not reject it.
const SETUP: &str = "SET NAMES utf8mb4, time_zone = '+00:00', autocommit = 1, sql_mode = CONCAT(@@sql_mode, ',STRICT_ALL_TABLES')";

pub struct MySql {
    address: Address,
    options: Opts,
}

struct Conversation {
    connection: Conn,
    is_mariadb: bool,
    timeout_ms: u32,
}

impl From<mysql_async::Error> for Fault {
    fn from(error: mysql_async::Error) -> Self {
        let mysql_async::Error::Server(error) = error else { return Self::down(error) };
        let blame = match (error.state.get(..2).unwrap_or_default(), error.code) {
            // Full, out of connections, out of time, or read-only.
            ("08" | "70", _) | (_, 1021 | 1040 | 1114 | 1205 | 1290 | 1836 | 3024 | 4031) => Blame::Database,
            ("01" | "21" | "22" | "23" | "44" | "45", _) | (_, 1364 | 1366 | 3819 | 3854 | 3988) => {
                Blame::Row
            }
            _ => Blame::Statement,
        };
        Self::new(blame, error.message)
    }
}

impl MySql {
    pub fn new(address: Address) -> Self {
        let tls = SslOpts::default()
            .with_root_certs(address.authority.iter().map(|path| path.clone().into()).collect())
            .with_disable_built_in_roots(address.authority.is_some());
        let options = OptsBuilder::default()
            .ip_or_hostname(&address.host)
            .tcp_port(address.port)
            .user(Some(&address.user))
            .pass(Some(&address.password))
            .db_name(Some(&address.database))
            .prefer_socket(false)
            .ssl_opts(address.has_tls.then_some(tls))
            .init(vec![SETUP]);
        Self { options: options.into(), address }
    }

    async fn open(&self) -> Result<Conversation, Fault> {
        let opened = Conn::new(self.options.clone()).await;
        let mut connection = opened.map_err(|error| self.address.refusal(error.into()))?;
        let is_mariadb = connection.query_first("SELECT VERSION() LIKE '%MariaDB%'").await? == Some(true);
        Ok(Conversation { connection, is_mariadb, timeout_ms: 0 })
    }
}

impl Origin for MySql {
    fn limits(&self) -> Limits {
        self.address.limits
    }

    fn connect(&self) -> Later<'_, Box<dyn Session>> {
        Box::pin(async { Ok(Box::new(self.open().await?) as _) })
    }

    fn follow<'a>(&'a self, following: &'a Following) -> Later<'a, Box<dyn Feed>> {
        Box::pin(async { Ok(Box::new(feed::Binlog::open(self, following).await?) as _) })
    }

    fn forget<'a>(&'a self, _: &'a str) -> Later<'a, ()> {
        Box::pin(async { Ok(()) })
    }
}

impl Conversation {
    async fn prepare(
        &mut self,
        binding: &Binding,
        purpose: Purpose,
    ) -> Result<(Statement, mysql_async::Statement), Fault> {
        let millis = if purpose == Purpose::Warm { 0 } else { binding.timeout_ms };
        if self.timeout_ms != millis {
            let limit = match self.is_mariadb {
                true => format!("max_statement_time = {}", f64::from(millis) / 1000.0),
                false => format!("max_execution_time = {millis}"),
            };
            let seconds = binding.timeout_ms.div_ceil(1000);
            self.connection.query_drop(format!("SET {limit}, innodb_lock_wait_timeout = {seconds}")).await?;
            self.timeout_ms = millis;
        }
        let statement = Statement::new(binding, purpose, Dialect::MySql)?;
        let prepared = self.connection.prep(&statement.text).await?;
        statement.check_parameters(prepared.num_params().into())?;
        Ok((statement, prepared))
    }

    async fn end(&mut self, how: &str) -> Result<(), Fault> {
        self.connection.query_drop(how).await?;
        Ok(self.connection.query_drop("SET wait_timeout = DEFAULT").await?)
    }
}

impl Session for Conversation {
    fn check<'a>(&'a mut self, binding: &'a Binding) -> Later<'a, ()> {
        Box::pin(async {
            for (purpose, key) in Purpose::all_of(binding) {
                let prepared = self.prepare(binding, purpose).await;
                let checked =
                    prepared.and_then(|(_, it)| purpose.check_columns(binding, it.num_columns().into()));
                checked.map_err(|fault| fault.within(key))?;
            }
            if binding.table.is_some() {
                feed::find_table(self, binding).await.map_err(|fault| fault.within("invalidate"))?;
            }
            Ok(())
        })
    }

    fn read<'a>(&'a mut self, binding: &'a Binding, key: &'a [u8]) -> Later<'a, Content> {
        Box::pin(async {
            let (statement, prepared) = self.prepare(binding, Purpose::Read).await?;
            let values = parameters(&statement, binding, key, &Content::Missing)?;
            let mut result = self.connection.exec_iter(&prepared, values).await?;
            let (columns, mut found) = (Vec::from_iter(result.columns_ref().iter().map(column)), Vec::new());
            while let Some(row) = result.next().await? {
                found.truncate(1);
                found.push(cells(row));
            }
            result.drop_result().await?;
            rows::content(binding, &columns, found)
        })
    }

    fn stage<'a>(&'a mut self, binding: &'a Binding, rows: &'a [Row]) -> Later<'a, ()> {
        Box::pin(async {
            let (statement, prepared) = self.prepare(binding, Purpose::Write).await?;
            let values = rows.iter().map(|(key, content)| parameters(&statement, binding, key, content));
            let values = values.collect::<Result<Vec<_>, _>>()?;
            let seconds = binding.timeout_ms.div_ceil(1000);
            self.connection.query_drop(format!("SET wait_timeout = {seconds}")).await?;
            self.connection.query_drop("BEGIN").await?;
            let outcome = self.connection.exec_batch(&prepared, values).await.map_err(Fault::from);
            if outcome.as_ref().is_err_and(|fault| fault.blame != Blame::Database) {
                self.roll_back().await?;
            }
            outcome
        })
    }

    fn commit(&mut self) -> Later<'_, ()> {
        Box::pin(self.end("COMMIT"))
    }

    fn roll_back(&mut self) -> Later<'_, ()> {
        Box::pin(self.end("ROLLBACK"))
    }

    fn list<'a>(&'a mut self, binding: &'a Binding, limit: usize) -> Later<'a, Vec<Vec<u8>>> {
        Box::pin(async move {
            let ((_, prepared), mut keys) = (self.prepare(binding, Purpose::Warm).await?, Vec::new());
            let mut result = self.connection.exec_iter(&prepared, ()).await?;
            while let Some(row) = result.next().await? {
                rows::list(binding, cells(row), &mut keys, limit)?;
            }
            Ok(keys)
        })
    }
}

fn parameters(
    statement: &Statement,
    binding: &Binding,
    key: &[u8],
    content: &Content,
) -> Result<mysql_async::Params, Fault> {
    let values = statement.parameters.iter().zip(statement.values(binding, key, content)?);
    let values = values.map(|(parameter, value)| match parameter {
        // As a string it would be compared as a double, which large ids do not survive.
        Parameter::Part(_, Kind::Int) => value.and_then(parse_int).into(),
        _ => Value::from(value),
    });
    Ok(Vec::from_iter(values).into())
}

fn column(column: &mysql_async::Column) -> Column {
    use ColumnType::*;
    let form = match column.column_type() {
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => Form::Text,
        MYSQL_TYPE_JSON => Form::Json,
        kind if kind.is_numeric_type() => Form::Json,
        MYSQL_TYPE_DATE | MYSQL_TYPE_TIME | MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => Form::Text,
        _ if column.character_set() == BINARY_CHARSET => Form::Binary,
        _ => Form::Text,
    };
    Column { name: column.name_str().into(), form }
}

fn cells(row: mysql_async::Row) -> Cells {
    let columns = row.columns();
    row.unwrap().into_iter().zip(columns.iter()).map(|(value, column)| text(value, column)).collect()
}

/// As the server itself would write it.
fn text(value: Value, column: &mysql_async::Column) -> Option<Vec<u8>> {
    let fraction = |micros: u32| match usize::from(column.decimals()).min(6) {
        0 => String::new(),
        digits => format!(".{micros:06}")[..=digits].into(),
    };
    let text = match value {
        Value::NULL => return None,
        Value::Bytes(bytes) => return Some(bytes),
        Value::Int(number) => number.to_string(),
        Value::UInt(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        Value::Double(number) => number.to_string(),
        Value::Date(year, month, day, ..) if column.column_type() == ColumnType::MYSQL_TYPE_DATE => {
            format!("{year:04}-{month:02}-{day:02}")
        }
        Value::Date(year, month, day, hour, minute, second, micros) => {
            format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}{}", fraction(micros))
        }
        Value::Time(is_negative, days, hours, minute, second, micros) => {
            let (sign, hours) = (if is_negative { "-" } else { "" }, days * 24 + u32::from(hours));
            format!("{sign}{hours:02}:{minute:02}:{second:02}{}", fraction(micros))
        }
    };
    Some(text.into())
}
