//! The `seawall` binary: the command line, and the processes that run the roles.

mod allocator;
mod cli;
mod client;
mod cluster;
mod doctor;
mod http;
mod keys;
mod machine;
mod probe;
mod process;
mod roles;
mod rules;
mod tls;
mod transfer;
mod up;
mod users;
mod warm;

use std::io::{self, Write};
use std::process::ExitCode;

use seawall_wire::io::Os;

use crate::cli::{Cli, Command, Export, Import, Keys, LogFormat, Warm};

const USAGE_ERROR: u8 = 2;

fn main() -> ExitCode {
    allocator::configure();
    process::abort_on_panic();
    let cli = match cli::parse() {
        Ok(cli) => cli,
        Err(error) => return fail(&error, LogFormat::Text, USAGE_ERROR.into()),
    };
    let logging = cli.logging;
    process::log_to_stderr(logging);
    process::raise_open_files_limit();
    match Os::block_on(run(cli)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => fail(&error, logging.log_format, ExitCode::FAILURE),
    }
}

async fn run(cli: Cli) -> anyhow::Result<()> {
    if cli.end_with_parent {
        up::end_with_parent();
    }
    if let Command::Keys(Keys { login, .. })
    | Command::Warm(Warm { login, .. })
    | Command::Import(Import { login, .. })
    | Command::Export(Export { login, .. }) = &cli.command
    {
        client::use_credentials(login.credentials()?);
    }
    match &cli.command {
        Command::Node(flags) => cli.peering.tls.check_role(!flags.join.is_empty())?,
        Command::Up(_) | Command::Sentinel(_) | Command::Router(_) => cli.peering.tls.check_role(true)?,
        _ => {}
    }
    cli.peering.adopt()?;
    match cli.command {
        Command::Up(flags) => up::run(flags, &cli.peering, cli.logging).await,
        Command::Node(flags) => roles::node(flags).await,
        Command::Sentinel(flags) => roles::sentinel(flags).await,
        Command::Router(flags) => roles::router(flags).await,
        Command::Cluster(request) => cluster::run(request).await,
        Command::Doctor(flags) => doctor::run(flags).await,
        Command::Rules(request) => rules::run(request).await,
        Command::Users(request) => users::run(request).await,
        Command::Warm(flags) => warm::run(flags).await,
        Command::Keys(flags) => keys::run(flags).await,
        Command::Import(flags) => transfer::import(flags).await,
        Command::Export(flags) => transfer::export(flags).await,
        Command::Health(flags) => probe::run(&flags, &cli.peering.tls),
        Command::Completions { shell } => Ok(process::print_verbatim(&cli::completions(shell))?),
        Command::Sweep { scratch } => up::sweep(&scratch),
    }
}

/// Always one line, whatever a library or a user's own text put in the message.
fn fail(error: &anyhow::Error, format: LogFormat, code: ExitCode) -> ExitCode {
    let message = format!("{error:#}");
    let words: Vec<_> = message.split([' ', '\t', '\r', '\n']).filter(|word| !word.is_empty()).collect();
    let line = format!("error: {}", words.join(" ").replace(char::is_control, "?"));
    let line = if format == LogFormat::Json { process::error_event(&line).to_string() } else { line };
    let _ = writeln!(io::stderr(), "{line}");
    code
}
