//! What `BACKUP.HEAD` tells `seawall import` and `seawall export`: all that a node knows but its keys.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Topology;
use super::rules::Rule;
use super::scripts::{Code, ScriptId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Overview {
    pub is_clustered: bool,
    pub topology: Option<Arc<Topology>>,
    pub rules: Vec<Rule>,
    pub scripts: Vec<(ScriptId, Code)>,
}
