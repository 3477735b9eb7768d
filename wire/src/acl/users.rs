//! All the users of a cluster or of a standalone node, and the file that lists them.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::User;
use super::user::is_unprintable;

pub const DEFAULT_USER: &str = "default";
pub const MAX_USERS: usize = 256;

/// It travels as the text of its file, which means the same to a release with other commands.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Users(BTreeMap<String, Arc<User>>);

impl Users {
    /// Only the default user, who may do everything and needs no password.
    pub fn open() -> Self {
        let mut users = Self::default();
        users.edit(DEFAULT_USER, &["on", "nopass", "~*", "&*", "+@all"]).expect("the rules are valid");
        users
    }

    /// Adds a default user who may do everything, as Redis's `requirepass` does.
    pub fn require_password(&mut self, password: &str) -> Result<(), String> {
        if self.get(DEFAULT_USER).is_some() {
            return Err("both the password and the ACL file set the default user; keep one".into());
        }
        self.edit(DEFAULT_USER, &["on", &format!(">{password}"), "~*", "&*", "+@all"])
    }

    /// Reads an ACL file. A user that it does not list does not exist, even the default one.
    pub fn parse(text: &str) -> Result<Self, String> {
        let users = Self::read(text, false)?;
        if users.is_empty() {
            return Err("it lists no user; write lines such as: user app on >PASSWORD ~app:* +@all".into());
        }
        Ok(users)
    }

    fn read(text: &str, is_lenient: bool) -> Result<Self, String> {
        let mut users = Self::default();
        for (line, number) in
            text.trim_start_matches('\u{feff}').replace("\r\n", "\n").split(['\r', '\n']).zip(1..)
        {
            users.add_line(line, is_lenient).map_err(|cause| format!("line {number}: {cause}"))?;
        }
        Ok(users)
    }

    fn add_line(&mut self, line: &str, is_lenient: bool) -> Result<(), String> {
        if line.trim_start().starts_with('#') {
            return Ok(());
        }
        if let Some(odd) =
            line.chars().find(|&letter| is_unprintable(letter) && !matches!(letter, ' ' | '\t'))
        {
            return Err(format!("the character U+{:04X} is out of place", u32::from(odd)));
        }
        match &line.split_ascii_whitespace().collect::<Vec<_>>()[..] {
            [] => Ok(()),
            [keyword, name, rules @ ..] if keyword.eq_ignore_ascii_case("user") => match self.get(name) {
                Some(_) => Err(format!("the user {name} is listed twice; keep one")),
                None => self.apply(name, rules, is_lenient),
            },
            _ => Err("expected `user`, a name, and then rules".into()),
        }
    }

    /// Applies all of the rules or none, to a user that is made if there is none.
    pub fn edit(&mut self, name: &str, rules: &[&str]) -> Result<(), String> {
        self.apply(name, rules, false)
    }

    fn apply(&mut self, name: &str, rules: &[&str], is_lenient: bool) -> Result<(), String> {
        let mut user = match self.get(name) {
            Some(user) => User::clone(user),
            None if self.0.len() >= MAX_USERS => {
                return Err(format!("There can be at most {MAX_USERS} users"));
            }
            None => User::new(name)?,
        };
        user.apply(rules, is_lenient)?;
        self.0.insert(name.into(), user.into());
        Ok(())
    }

    pub(super) fn remove(&mut self, name: &str) -> bool {
        self.0.remove(name).is_some()
    }

    pub fn get(&self, name: impl AsRef<[u8]>) -> Option<&Arc<User>> {
        self.0.get(str::from_utf8(name.as_ref()).ok()?)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<User>> {
        self.0.values()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A user that needs no password, if there is one.
    pub fn unprotected(&self) -> Option<&str> {
        self.iter().find(|user| user.is_open()).map(|user| &user.name[..])
    }
}

impl fmt::Display for Users {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().try_for_each(|user| writeln!(f, "{user}"))
    }
}

impl Hash for Users {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.keys().for_each(|name| name.hash(state));
    }
}

impl From<Users> for String {
    fn from(users: Users) -> Self {
        users.to_string()
    }
}

impl TryFrom<String> for Users {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::read(&text, true)
    }
}
