commands! {
    /// The subcommands of `ACL`, which every role answers for itself.
    AclCommand => |member| Command::Acl(member);

    WhoAmI  "acl|whoami"    2  []  [NOSCRIPT LOADING STALE]        "";
    Cat     "acl|cat"      -2  []  [NOSCRIPT LOADING STALE]        "";
    GenPass "acl|genpass"  -2  []  [NOSCRIPT LOADING STALE]        "";
    Users   "acl|users"     2  []  [ADMIN NOSCRIPT LOADING STALE]  "";
    List    "acl|list"      2  []  [ADMIN NOSCRIPT LOADING STALE]  "";
    GetUser "acl|getuser"   3  []  [ADMIN NOSCRIPT LOADING STALE]  "";
    DryRun  "acl|dryrun"   -4  []  [ADMIN NOSCRIPT LOADING STALE]  "";
    Log     "acl|log"      -2  []  [ADMIN NOSCRIPT LOADING STALE]  "";
    SetUser "acl|setuser"  -3  []  [ADMIN NOSCRIPT LOADING STALE]  "";
    DelUser "acl|deluser"  -3  []  [ADMIN NOSCRIPT LOADING STALE]  "";
    Load    "acl|load"      2  []  [ADMIN NOSCRIPT LOADING STALE]  "";
    Save    "acl|save"      2  []  [ADMIN NOSCRIPT LOADING STALE]  "";
}
