commands! {
    /// The commands that each role answers in its own way.
    ServerCommand => |member| Command::Server(member);

    Info      "info"        -1  []  [LOADING STALE DANGEROUS]            "";
    Role      "role"         1  []  [ADMIN NOSCRIPT LOADING STALE FAST]  "";
    ConfigGet "config|get"  -3  []  [ADMIN NOSCRIPT LOADING STALE]       "";
    Wait      "wait"         3  []  [BLOCKING]                           "connection" Shards(Min);
    WaitAof   "waitaof"      4  []  [BLOCKING]                           "connection" Shards(Min);
}
