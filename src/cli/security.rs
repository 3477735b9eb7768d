//! The flags for passwords, users, the cluster secret and TLS.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Error, bail, ensure};
use clap::Args;
use seawall_wire::acl::Users;
use seawall_wire::io::{Os, Platform};
use seawall_wire::secret::{MIN_SECRET_BYTES, Secret};

use super::file::read_text;

const HEADING: &str = "Security";

/// A flag's value that is never shown.
#[derive(Clone)]
pub struct Hidden(String);

impl FromStr for Hidden {
    type Err = !;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(text.into()))
    }
}

impl fmt::Debug for Hidden {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(redacted)")
    }
}

/// What every process of a cluster, and every command for it, is given alike.
#[derive(Debug, Args)]
pub struct Peering {
    /// A file with the secret that the cluster's processes and its operators share
    #[arg(long, global = true, value_name = "FILE", help_heading = HEADING)]
    cluster_secret_file: Option<PathBuf>,
    /// The secret itself. Other users of this machine can see a flag, so prefer the file or the variable
    #[arg(long, global = true, value_name = "SECRET", hide_default_value = true, help_heading = HEADING)]
    cluster_secret: Option<Hidden>,
    #[command(flatten)]
    pub tls: Tls,
}

/// Each file is PEM, and is read again when it changes.
#[derive(Clone, Debug, Args)]
pub struct Tls {
    /// This process's certificate chain. With it, every port and every link has TLS
    #[arg(long, global = true, value_name = "FILE", help_heading = HEADING)]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, global = true, value_name = "FILE", help_heading = HEADING)]
    pub tls_key: Option<PathBuf>,
    /// The authorities that sign the certificates of the cluster's processes, and of its clients
    #[arg(long, global = true, value_name = "FILE", help_heading = HEADING)]
    pub tls_ca: Option<PathBuf>,
    /// Refuse clients and peers that show no certificate from --tls-ca
    #[arg(long, global = true, help_heading = HEADING)]
    pub tls_client_certs: bool,
}

impl Peering {
    /// Puts it in force for this process.
    pub fn adopt(&self) -> anyhow::Result<()> {
        self.tls.adopt()?;
        self.secret()?.as_deref().map_or(Ok(()), use_secret)
    }

    pub fn secret(&self) -> anyhow::Result<Option<String>> {
        either("cluster-secret", self.cluster_secret.as_ref(), self.cluster_secret_file.as_deref())
    }
}

pub fn use_secret(text: &str) -> anyhow::Result<()> {
    let short = format!(
        "a cluster secret needs at least {MIN_SECRET_BYTES} bytes; make one with `openssl rand -hex 32`"
    );
    Secret::new(text.as_bytes()).context(short).map(Os::use_secret)
}

/// Who may connect.
#[derive(Debug, Args)]
pub struct Accounts {
    /// A file with the password of the default user, who may do everything
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    requirepass_file: Option<PathBuf>,
    /// The password itself
    #[arg(long, value_name = "PASSWORD", hide_default_value = true, help_heading = HEADING)]
    requirepass: Option<Hidden>,
    /// A file of users, in the format of Redis's ACL files
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    aclfile: Option<PathBuf>,
}

impl Accounts {
    /// `None` if no flag sets any.
    pub fn users(&self) -> anyhow::Result<Option<Users>> {
        let mut users = self.aclfile.as_deref().map(read_users).transpose()?;
        if let Some(password) =
            either("requirepass", self.requirepass.as_ref(), self.requirepass_file.as_deref())?
        {
            users.get_or_insert_default().require_password(&password).map_err(Error::msg)?;
        }
        Ok(users)
    }
}

pub fn read_users(path: &Path) -> anyhow::Result<Users> {
    let users = read_text(path).and_then(|text| Users::parse(&text).map_err(Error::msg));
    users.with_context(|| format!("cannot use {}", path.display()))
}

#[derive(Debug, Args)]
pub struct Exposure {
    /// Let in clients or peers without credentials, even from beyond this machine
    #[arg(long, help_heading = HEADING)]
    pub insecure: bool,
}

impl Exposure {
    /// For a process that is given its users, and listens on `bind`.
    pub fn check_users(&self, bind: IpAddr, users: Option<&Users>) -> anyhow::Result<()> {
        match users {
            _ if self.allows(bind) => Ok(()),
            Some(users) => self.check_passwords(users),
            None => bail!(
                "anyone who reaches {bind} could read and change the data; \
                 give --requirepass-file FILE or --aclfile FILE, or else --insecure"
            ),
        }
    }

    pub fn check_passwords(&self, users: &Users) -> anyhow::Result<()> {
        match users.unprotected().filter(|_| !self.insecure) {
            Some(name) => {
                bail!("the user {name} needs no password; replace its `nopass`, or else give --insecure")
            }
            None => Ok(()),
        }
    }

    /// For a process of a cluster.
    pub fn check_secret(&self, bind: IpAddr) -> anyhow::Result<()> {
        ensure!(
            self.allows(bind) || Os.cluster_secret().is_some(),
            "anyone who reaches {bind} could take over the cluster; give each process --cluster-secret-file FILE \
             and set the users with `seawall users apply`, or else give --insecure"
        );
        Ok(())
    }

    fn allows(&self, bind: IpAddr) -> bool {
        self.insecure || bind.to_canonical().is_loopback()
    }
}

/// How a command logs in to nodes and routers, in place of the cluster secret.
#[derive(Debug, Args)]
pub struct Login {
    /// The user to log in as
    #[arg(long, value_name = "NAME", default_value = "default", help_heading = HEADING)]
    user: String,
    /// A file with that user's password [default: log in with the cluster secret, if there is one]
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    password_file: Option<PathBuf>,
    /// The password itself
    #[arg(long, hide_default_value = true, help_heading = HEADING)]
    password: Option<Hidden>,
}

impl Login {
    /// The user and the password.
    pub fn credentials(&self) -> anyhow::Result<Option<[String; 2]>> {
        let password = either("password", self.password.as_ref(), self.password_file.as_deref())?;
        Ok(password.map(|password| [self.user.clone(), password]))
    }
}

/// A secret from its flag, or from the one line of its file. An empty one is a mistake, as from an unset variable.
fn either(flag: &str, given: Option<&Hidden>, file: Option<&Path>) -> anyhow::Result<Option<String>> {
    let secret = match (given, file) {
        (None, None) => return Ok(None),
        (Some(_), Some(_)) => bail!("give --{flag} or --{flag}-file, not both"),
        (Some(Hidden(secret)), None) => secret.clone(),
        (None, Some(path)) => {
            let text = read_text(path).with_context(|| format!("cannot use {}", path.display()))?;
            let line = text.trim_start_matches('\u{feff}').trim();
            ensure!(line.lines().count() == 1, "{} must hold one line, for --{flag}-file", path.display());
            line.into()
        }
    };
    ensure!(!secret.is_empty(), "--{flag} is empty");
    Ok(Some(secret))
}
