//! Where an origin is and how to log in: a URL in the environment, or in a file that it names.
//!
//! No message repeats any part of the URL, since a mistyped one can have its password anywhere.

use std::net::IpAddr;
use std::path::PathBuf;
use std::rc::Rc;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::mysql::MySql;
use crate::postgres::Postgres;
use crate::{Fault, Limits, Origin, Origins};

const MAX_CONCURRENCY: usize = 1_000;
const MAX_QUEUE: usize = 100_000;

/// Finds the origin `shop` in `SEAWALL_ORIGIN_SHOP`, which holds a URL or `@` and a file's path.
#[derive(Clone, Copy, Debug)]
pub struct Environment;

/// It has no `Debug`, so that it cannot be logged.
pub struct Address {
    is_postgres: bool,
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: String,
    pub database: String,
    /// The certificate and the host's name are then always verified.
    pub has_tls: bool,
    /// Takes the place of the public authorities.
    pub authority: Option<PathBuf>,
    pub limits: Limits,
}

impl Environment {
    pub const PREFIX: &str = "SEAWALL_ORIGIN_";
}

impl Origins for Environment {
    fn find(&self, name: &str) -> Result<Rc<dyn Origin>, Fault> {
        let variable = Self::PREFIX.to_owned() + &name.to_uppercase();
        let text = std::env::var(&variable).map_err(|_| {
            Fault::statement(format_args!(
                "set {variable} to the database's URL, or to @ and a file that has it"
            ))
        })?;
        let text = match text.trim().strip_prefix('@') {
            Some(path) => std::fs::read_to_string(path).map_err(|it| format!("cannot read its file: {it}")),
            None => Ok(text),
        };
        let address = text.and_then(|text| Address::parse(&text));
        let address = address.map_err(|cause| Fault::statement(format_args!("{variable}: {cause}")))?;
        Ok(if address.is_postgres { Rc::new(Postgres::new(address)?) } else { Rc::new(MySql::new(address)) })
    }
}

impl Address {
    fn parse(text: &str) -> Result<Self, String> {
        const FORM: &str = "expected postgres://USER:PASSWORD@HOST:PORT/DATABASE or the same with mysql://, \
                            and any of / ? # @ % in the password percent-encoded";
        let url = Url::parse(text.trim_start_matches('\u{feff}').trim()).map_err(|_| FORM)?;
        let is_postgres = match url.scheme() {
            "postgres" | "postgresql" => true,
            "mysql" | "mariadb" => false,
            _ => return Err(FORM.into()),
        };
        let decode = |text: &str| percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| FORM);
        let host = url.host_str().ok_or(FORM)?.trim_matches(['[', ']']).to_owned();
        let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let mut address = Self {
            is_postgres,
            host,
            port: url.port().unwrap_or(if is_postgres { 5432 } else { 3306 }),
            user: decode(url.username())?,
            password: decode(url.password().unwrap_or_default())?,
            database: decode(url.path().trim_start_matches('/'))?,
            has_tls: !is_local,
            authority: None,
            limits: Limits::default(),
        };
        if address.user.is_empty() || address.database.is_empty() || url.fragment().is_some() {
            return Err(FORM.into());
        }
        for (key, value) in url.query_pairs() {
            let number = |max| {
                let number = value.parse().ok().filter(|number| (1..=max).contains(number));
                number.ok_or_else(|| format!("{key} is from 1 to {max}"))
            };
            match (&*key.to_lowercase(), &*value.to_lowercase()) {
                ("sslmode", "disable") => address.has_tls = false,
                ("sslmode", "require" | "verify-ca" | "verify-full") => address.has_tls = true,
                ("sslmode", _) => return Err("sslmode is verify-full or disable".into()),
                ("sslrootcert", _) => (address.has_tls, address.authority) = (true, Some((*value).into())),
                ("concurrency", _) => address.limits.concurrency = number(MAX_CONCURRENCY)?,
                ("queue", _) => address.limits.queue = number(MAX_QUEUE)?,
                _ => return Err("its options can be sslmode, sslrootcert, concurrency and queue".into()),
            }
        }
        Ok(address)
    }

    /// A refusal to log in names the user, and always counts against the database.
    pub fn refusal(&self, fault: Fault) -> Fault {
        let quoted = |quote: char| format!("{quote}{}{quote}", self.user);
        let text = fault.text.replace(&quoted('"'), "(hidden)").replace(&quoted('\''), "(hidden)");
        Fault::down(format_args!("cannot connect: {text}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_origin_has_tls_unless_told_otherwise() {
        let has_tls = |url| Address::parse(url).unwrap().has_tls;
        assert!(has_tls("postgres://u:p@db.example/shop") && !has_tls("mysql://u@[::1]/shop"));
        assert!(!has_tls("postgres://u:p@db.example/shop?sslmode=disable"));
        let address = Address::parse("\u{feff}MySQL://u:p%40ss@localhost/shop?Concurrency=7\r\n").unwrap();
        assert_eq!((&*address.password, address.port, address.limits.concurrency), ("p@ss", 3306, 7));
    }

    #[test]
    fn a_faulty_url_is_not_repeated() {
        for url in ["secret", "mysql://u:secret/x@h/d", "mysql://u:1?secret@h/d", "mysql://u@h/d?secret=1"] {
            assert!(Address::parse(url).is_err_and(|cause| !cause.contains("secret")), "{url}");
        }
    }
}
