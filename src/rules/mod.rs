//! `seawall rules`.

pub mod file;

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use seawall_sentinel::admin::{Request, Status};
use seawall_wire::io::{Os, Platform};
use seawall_wire::topology::rules::Rule;

use crate::cli::{self, Rules};
use crate::cluster::Admin;
use crate::process::print;

const SPREAD_LIMIT: Duration = Duration::from_secs(10);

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
    admin.request(Request::Rules(rules)).await?;
    let spread = async {
        let version = admin.wait_for(|_| true).await.topology.map_or(0, |topology| topology.version);
        admin
            .wait_for(|status: &Status| status.reports.values().all(|it| it.topology_version >= version))
            .await
    };
    let status = Os.timeout(SPREAD_LIMIT, spread).await.ok();
    let status = status
        .context("the rules are stored, but not every node has them yet; see `seawall cluster status`")?;
    Ok(print(&format!("rules in force: {count}, on {} nodes", status.reports.len()))?)
}
