//! Keeps the list in `docs/commands.md` equal to the command table. `UPDATE_DOCS=1` rewrites it.

use std::collections::BTreeMap;
use std::fs;

use seawall_wire::command::{self, Flags, Spec};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/commands.md");
const MARK: &str =
    "<!-- The rest is generated: UPDATE_DOCS=1 cargo test --workspace --test commands_page -->\n";

fn row(spec: &Spec) -> String {
    let words = format!("{}{}", spec.arity.abs(), if spec.arity < 0 { "+" } else { "" });
    let notes = [
        (Flags::READONLY, "reads"),
        (Flags::WRITE, "writes"),
        (Flags::CONFIRMED, "confirmed"),
        (Flags::BLOCKING, "blocks"),
        (Flags::ADMIN, "admin"),
        (Flags::EXCLUSIVE, "runs alone"),
    ];
    let notes: Vec<_> = notes.into_iter().filter_map(|(flag, note)| spec.is(flag).then_some(note)).collect();
    format!("| `{}` | {words} | {} |\n", spec.name.replace('|', " ").to_uppercase(), notes.join(", "))
}

fn list() -> String {
    let mut groups = BTreeMap::<_, BTreeMap<_, _>>::new();
    let is_container = |spec: &Spec| spec.arity == -2 && spec.subcommands().next().is_some();
    for spec in command::all().iter().filter(|spec| !is_container(spec) && !spec.name.ends_with("|help")) {
        let group = if spec.category.is_empty() { "server" } else { spec.category };
        groups.entry(group).or_default().insert(spec.name, row(spec));
    }
    let section = |(group, rows): (_, BTreeMap<_, String>)| {
        format!(
            "\n### {group}\n\n| Command | Words | Notes |\n|---|---|---|\n{}",
            String::from_iter(rows.into_values())
        )
    };
    groups.into_iter().map(section).collect()
}

#[test]
fn the_page_lists_the_command_table() {
    let page = fs::read_to_string(PAGE).unwrap();
    let (written, listed) = page.split_once(MARK).expect("the page has its mark");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(PAGE, [written, MARK, &list()].concat()).unwrap();
    }
    assert!(listed == list(), "docs/commands.md is stale. {MARK}");
}
