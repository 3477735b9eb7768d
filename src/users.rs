//! `seawall users`.

use anyhow::Context;
use seawall_sentinel::admin::Request;

use crate::cli::{Users, read_users};
use crate::cluster::Admin;
use crate::process::print;

pub async fn run(request: Users) -> anyhow::Result<()> {
    let users = match request {
        Users::Check { file } => read_users(&file)?.into(),
        Users::Show(sentinels) => {
            let topology = Admin::new(sentinels.join).status().await?.topology;
            topology.context("the sentinels have not formed their group yet")?.users.clone()
        }
        Users::Apply { accounts, exposure, sentinels } => {
            let users = accounts.users()?.context("give --aclfile FILE, --requirepass-file FILE or both")?;
            exposure.check_passwords(&users)?;
            let count = users.iter().len();
            let nodes = Admin::new(sentinels.join).spread(Request::Users(users), "users").await?;
            return Ok(print(&format!("users in force: {count}, on {nodes} nodes"))?);
        }
    };
    Ok(print(if users.is_empty() { "# no users".into() } else { users.to_string() }.trim_end())?)
}
