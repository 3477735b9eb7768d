commands! {
    /// The commands that inspect or steer one node.
    AdminCommand => |member| Command::Admin(member);

    ConfigSet        "config|set"          -4  []  [ADMIN NOSCRIPT LOADING STALE ROAMING EXCLUSIVE]    "";
    ConfigResetStat  "config|resetstat"     2  []  [ADMIN NOSCRIPT LOADING STALE]                      "";
    ConfigRewrite    "config|rewrite"       2  []  [ADMIN NOSCRIPT LOADING STALE]                      "";
}
