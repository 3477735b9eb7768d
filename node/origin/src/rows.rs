//! What the rows of a query become.

use seawall_wire::topology::binding::{Binding, Content, MAX_ROW_BYTES, Shape};
use serde_json::Value;

use crate::sql::Purpose;
use crate::{Blame, Fault};

pub struct Column {
    pub name: String,
    pub form: Form,
}

/// How a column appears in JSON.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// Decimals too, since many readers of JSON would round a number.
    Text,
    /// A number, a boolean or a document.
    Json,
    Binary,
}

/// Each column's text or bytes, or `None` for NULL.
pub type Cells = Vec<Option<Vec<u8>>>;

pub fn content(binding: &Binding, columns: &[Column], mut rows: Vec<Cells>) -> Result<Content, Fault> {
    Purpose::Read.check_columns(binding, columns.len())?;
    let Some(cells) = rows.pop() else { return Ok(Content::Missing) };
    if !rows.is_empty() {
        return Err(Fault::new(Blame::Row, "the query returns more than one row"));
    }
    let mut cells = columns.iter().zip(cells);
    let content = match binding.shape {
        Shape::String => cells.next().and_then(|(_, cell)| cell).map_or(Content::Missing, Content::String),
        Shape::Json => {
            let members =
                cells.map(|(it, cell)| format!("{}:{}", Value::from(&*it.name), json(it.form, cell)));
            Content::String(format!("{{{}}}", Vec::from_iter(members).join(",")).into())
        }
        Shape::Hash => {
            let fields = Vec::from_iter(cells.filter_map(|(it, cell)| Some((it.name.clone().into(), cell?))));
            if fields.is_empty() { Content::Missing } else { Content::Hash(fields) }
        }
    };
    (content.bytes() <= MAX_ROW_BYTES).then_some(content).ok_or_else(too_large)
}

pub fn too_large() -> Fault {
    Fault::new(Blame::Row, format_args!("the row has more than {MAX_ROW_BYTES} bytes"))
}

/// Adds the key for a row of the `warm` statement, unless it has none.
pub fn list(binding: &Binding, cells: Cells, keys: &mut Vec<Vec<u8>>, limit: usize) -> Result<(), Fault> {
    keys.extend(cells.into_iter().collect::<Option<Vec<_>>>().and_then(|it| binding.template.key(&it)));
    (keys.len() <= limit).then_some(()).ok_or_else(|| Fault::down(format_args!("it lists over {limit} keys")))
}

fn json(form: Form, cell: Option<Vec<u8>>) -> String {
    let Some(bytes) = cell else { return "null".into() };
    match (form, String::from_utf8_lossy(&bytes)) {
        (Form::Binary, _) => format!("\"{}\"", hex::encode(&bytes)),
        // Infinity and NaN are not JSON.
        (Form::Json, text) if serde_json::from_str::<Value>(&text).is_ok() => text.into(),
        (_, text) => Value::from(text).to_string(),
    }
}
