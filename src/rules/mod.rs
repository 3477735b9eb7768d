//! `seawall rules`.

mod binding;
pub mod file;

use std::path::Path;

use anyhow::Context;
pub use binding::{check, connect};
use seawall_sentinel::admin::Request;
use seawall_wire::topology::rules::Rule;

use crate::cli::{self, Rules};
use crate::cluster::Admin;
use crate::process::print;

pub async fn run(request: Rules) -> anyhow::Result<()> {
    match request {
        Rules::Check { file } => Ok(print(&file::render(&read(&file)?))?),
        Rules::Show(sentinels) => {
            let topology = Admin::new(sentinels.join).status().await?.topology;
            Ok(print(&file::render(
                &topology.context("the sentinels have not formed their group yet")?.rules,
            ))?)
        }
        Rules::Apply { file, sentinels } => apply(read(&file)?, &Admin::new(sentinels.join)).await,
    }
}

pub fn read(path: &Path) -> anyhow::Result<Vec<Rule>> {
    let rules = cli::file::read_text(path).and_then(|text| file::parse(&text));
    rules.with_context(|| format!("cannot use {}", path.display()))
}

/// Returns once every node that the sentinels hear goes by the rules.
pub async fn apply(rules: Vec<Rule>, admin: &Admin) -> anyhow::Result<()> {
    let count = rules.len();
    check(&rules, false).await?;
    let nodes = admin.spread(Request::Rules(rules), "rules").await?;
    Ok(print(&format!("rules in force: {count}, on {nodes} nodes"))?)
}
