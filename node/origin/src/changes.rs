//! From changed rows to keys.

use seawall_wire::topology::binding::Binding;

use crate::{Changes, Fault};

/// A feed hands its changes over once it has about this many.
const BATCH_KEYS: usize = 2_000;

/// What a log says about one column of a changed row.
pub enum Logged {
    Value(Vec<u8>),
    Null,
    Unknown,
}

impl Changes {
    /// Notes the key of a row, as it was or as it is. If that cannot be told, it could be any.
    pub(crate) fn add_row(&mut self, binding: &Binding, column: impl Fn(&str) -> Logged) {
        let mut values = Vec::new();
        for part in &binding.template.parts {
            match column(&part.name) {
                Logged::Value(value) => values.push(value),
                Logged::Null => return,
                Logged::Unknown => return self.add_all(binding),
            }
        }
        self.keys.extend(binding.template.key(&values).filter(|key| self.keys.last() != Some(key)));
    }

    pub(crate) fn add_all(&mut self, binding: &Binding) {
        let pattern = binding.template.glob();
        if !self.patterns.contains(&pattern) {
            self.patterns.push(pattern);
        }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.keys.len() >= BATCH_KEYS
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.patterns.is_empty()
    }
}

/// Requires a column for each placeholder, among those that the log would show for a deleted row.
pub fn check_logged(binding: &Binding, columns: &[String], remedy: &str) -> Result<(), Fault> {
    let is_logged = |name: &str| columns.iter().any(|column| column.eq_ignore_ascii_case(name));
    match binding.template.parts.iter().find(|part| !is_logged(&part.name)) {
        Some(part) => {
            Err(Fault::statement(format_args!("the table's log has no column `{}`; {remedy}", part.name)))
        }
        None => Ok(()),
    }
}
