//! `CONFIG GET` and `CONFIG SET`.

use seawall_wire::answers::Mode;
use seawall_wire::answers::{config_get, with_fixed_settings};
use seawall_wire::database::DATABASES;
use seawall_wire::error::CommandError;
use seawall_wire::io::Platform;
use seawall_wire::resp::{Args, Reply};

use super::dispatch::Outcome;
use crate::accept::MAX_CLIENTS;
use crate::roster::MAX_MAIL_BYTES;
use crate::shared::Shared;

pub fn get<P: Platform>(shared: &Shared<P>, request: Args<'_>, reply: &mut Reply) {
    config_get(request, &borrowed(&values(shared)), reply);
}

/// Changes all of the settings or none. A fixed one may be set to the value that it has.
pub fn set<P: Platform>(shared: &Shared<P>, request: Args<'_>) -> Outcome {
    if !request.len().is_multiple_of(2) {
        return Err(CommandError::SYNTAX);
    }
    let (values, mut named, mut changes) = (values(shared), Vec::new(), Vec::new());
    let values = borrowed(&values);
    for (word, text) in request.from(2).pairs() {
        let failed = |reason: &str| {
            CommandError::quoting(
                "ERR CONFIG SET failed (possibly related to argument '",
                word,
                &format!("') - {reason}"),
            )
        };
        let known = with_fixed_settings(&values).find(|(name, _)| word.eq_ignore_ascii_case(name.as_bytes()));
        let Some((name, present)) = known else {
            return Err(CommandError::quoting(
                "ERR Unknown option or number of arguments for CONFIG SET - '",
                word,
                "'",
            ));
        };
        if named.contains(&name) {
            return Err(failed("duplicate parameter"));
        }
        named.push(name);
        match shared.settings.all().find(|setting| setting.names.contains(&name)) {
            Some(setting) => {
                changes.push((setting, setting.kind.parse(text).map_err(|reason| failed(&reason))?))
            }
            None if text.eq_ignore_ascii_case(present.as_bytes()) => {}
            None => return Err(failed("can't set immutable config")),
        }
    }
    changes.into_iter().for_each(|(setting, value)| setting.set(value));
    Ok(())
}

/// What the node was started with, and then what can be changed.
fn values<P: Platform>(shared: &Shared<P>) -> Vec<(&'static str, String)> {
    let mut values = vec![
        ("appendonly", if shared.config.keeping.has_log() { "yes" } else { "no" }.to_owned()),
        ("bind", shared.config.bind.ip().to_string()),
        ("client-output-buffer-limit", format!("normal 0 0 0 slave 0 0 0 pubsub {MAX_MAIL_BYTES} 0 0")),
        ("cluster-enabled", if shared.view.borrow().mode == Mode::Cluster { "yes" } else { "no" }.to_owned()),
        ("databases", DATABASES.to_string()),
        ("maxclients", MAX_CLIENTS.to_string()),
        ("port", shared.config.bind.port().to_string()),
    ];
    for setting in shared.settings.all() {
        values.extend(setting.names.iter().map(|name| (*name, setting.kind.show(setting.get()))));
    }
    values
}

fn borrowed<'a>(values: &'a [(&'static str, String)]) -> Vec<(&'a str, &'a str)> {
    values.iter().map(|(name, value)| (*name, &value[..])).collect()
}
