commands! {
    /// The subcommands of `CLIENT` that need a node.
    ClientCommand => |member| Command::Client(member);

    List         "client|list"          -2  []  [ADMIN NOSCRIPT LOADING STALE]                    "connection";
    Info         "client|info"           2  []  [NOSCRIPT LOADING STALE]                          "connection";
    Kill         "client|kill"          -3  []  [ADMIN NOSCRIPT LOADING STALE]                    "connection";
    Pause        "client|pause"         -3  []  [ADMIN NOSCRIPT LOADING STALE ROAMING EXCLUSIVE]  "connection";
    Unpause      "client|unpause"        2  []  [ADMIN NOSCRIPT LOADING STALE]                    "connection";
    Unblock      "client|unblock"       -3  []  [ADMIN NOSCRIPT LOADING STALE]                    "connection";
    Reply        "client|reply"          3  []  [NOSCRIPT LOADING STALE]                          "connection";
    NoEvict      "client|no-evict"       3  []  [ADMIN NOSCRIPT LOADING STALE]                    "connection";
    NoTouch      "client|no-touch"       3  []  [NOSCRIPT LOADING STALE]                          "connection";
    Tracking     "client|tracking"      -3  []  [NOSCRIPT LOADING STALE ROAMING EXCLUSIVE]        "connection";
    Caching      "client|caching"        3  []  [NOSCRIPT LOADING STALE]                          "connection";
    GetRedir     "client|getredir"       2  []  [NOSCRIPT LOADING STALE]                          "connection";
    TrackingInfo "client|trackinginfo"   2  []  [NOSCRIPT LOADING STALE]                          "connection";
}
