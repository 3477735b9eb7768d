//! Turns the `:name`s in a rule's SQL into the database's own parameters, and finds their values.

use seawall_wire::topology::binding::{Binding, Content, Shape};
use seawall_wire::topology::template::{Kind, name_len};

use crate::{Blame, Fault};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    MySql,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Read,
    Write,
    Warm,
}

pub struct Statement {
    pub text: String,
    /// One for each use of a name.
    pub parameters: Vec<Parameter>,
}

pub enum Parameter {
    Part(usize, Kind),
    Value,
    Field(String),
}

impl Purpose {
    /// Those that the binding has a statement for, with their keys in a rules file.
    pub fn all_of(binding: &Binding) -> impl Iterator<Item = (Self, &'static str)> {
        let all = [(Self::Read, "read"), (Self::Write, "write"), (Self::Warm, "warm")];
        all.into_iter().filter(|(purpose, _)| purpose.sql(binding).is_some())
    }

    fn sql(self, binding: &Binding) -> Option<&str> {
        match self {
            Self::Read => Some(&binding.read),
            Self::Write => binding.write.as_ref().map(|(_, sql)| &**sql),
            Self::Warm => binding.warm.as_deref(),
        }
    }

    /// Whether a statement for this may return so many columns.
    pub fn check_columns(self, binding: &Binding, count: usize) -> Result<(), Fault> {
        let wanted = match self {
            Self::Read if binding.shape == Shape::String && count != 1 => {
                "one column, unless the rule has as = \"json\" or as = \"hash\""
            }
            Self::Read if count == 0 => "a column",
            Self::Warm if count != binding.template.parts.len() => "one column for each placeholder",
            _ => return Ok(()),
        };
        Err(Fault::statement(format_args!("it returns {count} columns, and must return {wanted}")))
    }
}

impl Statement {
    pub fn new(binding: &Binding, purpose: Purpose, dialect: Dialect) -> Result<Self, Fault> {
        let mut rest = purpose.sql(binding).ok_or(Fault::statement("the rule has no such statement"))?;
        let mut statement = Self { text: String::new(), parameters: Vec::new() };
        let parts = if purpose == Purpose::Warm { &[][..] } else { &binding.template.parts };
        while !rest.is_empty() {
            let len = rest.strip_prefix(':').map_or(0, name_len);
            if len == 0 {
                let (verbatim, after) = rest.split_at(verbatim_len(rest, dialect));
                statement.text.push_str(verbatim);
                rest = after;
                continue;
            }
            let name = &rest[1..=len];
            statement.parameters.push(match parts.iter().position(|part| part.name == name) {
                Some(index) => Parameter::Part(index, parts[index].kind),
                None if purpose == Purpose::Write && binding.shape == Shape::Hash => {
                    Parameter::Field(name.into())
                }
                None if purpose == Purpose::Write && name == "value" => Parameter::Value,
                None => return Err(Fault::statement(format_args!("nothing gives :{name} a value"))),
            });
            match dialect {
                Dialect::Postgres => statement.text += &format!("${}", statement.parameters.len()),
                Dialect::MySql => statement.text.push('?'),
            }
            rest = &rest[1 + len..];
        }
        let is_used = |index| {
            statement.parameters.iter().any(|it| matches!(it, Parameter::Part(at, _) if *at == index))
        };
        match (0..parts.len()).find(|&index| !is_used(index)) {
            Some(unused) => Err(Fault::statement(format_args!("it must use :{}", parts[unused].name))),
            None => Ok(statement),
        }
    }

    /// Whether the database has found just the parameters that stand for names.
    pub fn check_parameters(&self, count: usize) -> Result<(), Fault> {
        let fault = || Fault::statement("write each parameter as :name, and not as ? or $1");
        (count == self.parameters.len()).then_some(()).ok_or_else(fault)
    }

    /// `None` is NULL.
    pub fn values<'a>(
        &self,
        binding: &Binding,
        key: &'a [u8],
        content: &'a Content,
    ) -> Result<Vec<Option<&'a [u8]>>, Fault> {
        let parts = binding.template.values(key);
        let parts = parts.ok_or_else(|| Fault::new(Blame::Row, "the key does not fit the rule's pattern"))?;
        let value = |parameter: &Parameter| match (parameter, content) {
            (Parameter::Part(index, _), _) => Ok(Some(parts[*index].as_bytes())),
            (Parameter::Value, Content::String(value)) => Ok(Some(&value[..])),
            (Parameter::Field(name), Content::Hash(fields)) => {
                Ok(fields.iter().find(|field| field.0 == name.as_bytes()).map(|field| &field.1[..]))
            }
            (Parameter::Field(_), Content::Missing) => Ok(None),
            _ => Err(Fault::new(Blame::Row, "the key does not hold the rule's type")),
        };
        self.parameters.iter().map(value).collect()
    }
}

/// The length of the string, quoted name, comment, cast or single character that `sql` starts with.
fn verbatim_len(sql: &str, dialect: Dialect) -> usize {
    let until = |from: usize, end: &str| sql[from..].find(end).map_or(sql.len(), |at| from + at + end.len());
    let escaped_until = |from: usize, quote: u8| {
        let mut at = from;
        while let Some(&byte) = sql.as_bytes().get(at).filter(|byte| **byte != quote) {
            at += if byte == b'\\' { 2 } else { 1 };
        }
        sql.len().min(at + 1)
    };
    match (sql.as_bytes(), dialect) {
        ([b':', b':', ..], _) => 2,
        ([b'-', b'-', ..], _) | ([b'#', ..], Dialect::MySql) => until(1, "\n"),
        ([b'/', b'*', ..], _) => until(2, "*/"),
        ([quote @ (b'\'' | b'"'), ..], Dialect::MySql) => escaped_until(1, *quote),
        ([b'E' | b'e', b'\'', ..], Dialect::Postgres) => escaped_until(2, b'\''),
        ([b'\'' | b'"' | b'`', ..], _) => until(1, &sql[..1]),
        ([b'$', ..], Dialect::Postgres) if sql[1 + name_len(&sql[1..])..].starts_with('$') => {
            let tag = &sql[..name_len(&sql[1..]) + 2];
            until(tag.len(), tag)
        }
        _ => name_len(sql).max(sql.chars().next().map_or(0, char::len_utf8)),
    }
}

#[cfg(test)]
mod tests {
    use seawall_wire::topology::template::Template;

    use super::*;

    fn translate(sql: &str, dialect: Dialect) -> String {
        let binding = Binding::new("shop".into(), Template::parse("item:<id>").unwrap(), sql.into());
        Statement::new(&binding, Purpose::Read, dialect).map_or_else(|fault| fault.text, |it| it.text)
    }

    #[test]
    fn only_names_outside_strings_comments_and_casts_become_parameters() {
        let kept = "SELECT é::text, ':a', E'\\':b', \"c:d\", $x$:e$x$ /* :f */ -- :g\nWHERE";
        assert_eq!(translate(&format!("{kept} :id < :id"), Dialect::Postgres), format!("{kept} $1 < $2"));
        assert_eq!(
            translate("SELECT 'a\\':b', `:c` # :d\n, :id", Dialect::MySql),
            "SELECT 'a\\':b', `:c` # :d\n, ?"
        );
        assert_eq!(translate("SELECT :id, :value", Dialect::MySql), "nothing gives :value a value");
        assert_eq!(translate("SELECT ':id\\", Dialect::MySql), "it must use :id");
    }
}
