commands! {
    /// The commands that inspect or steer one node. Those that change what the other commands must
    /// do are `EXCLUSIVE`, so that no batch that began before them runs after them.
    AdminCommand => |member| Command::Admin(member);

    ConfigSet         "config|set"           -4  []  [ADMIN NOSCRIPT LOADING STALE ROAMING EXCLUSIVE]    "";
    ConfigResetStat   "config|resetstat"      2  []  [ADMIN NOSCRIPT LOADING STALE]                      "";
    ConfigRewrite     "config|rewrite"        2  []  [ADMIN NOSCRIPT LOADING STALE]                      "";
    SlowlogGet        "slowlog|get"          -2  []  [ADMIN LOADING STALE]                               "";
    SlowlogLen        "slowlog|len"           2  []  [ADMIN LOADING STALE]                               "";
    SlowlogReset      "slowlog|reset"         2  []  [ADMIN LOADING STALE]                               "";
    LatencyLatest     "latency|latest"        2  []  [ADMIN NOSCRIPT LOADING STALE]                      "";
    LatencyHistory    "latency|history"       3  []  [ADMIN NOSCRIPT LOADING STALE]                      "";
    LatencyReset      "latency|reset"        -2  []  [ADMIN NOSCRIPT LOADING STALE]                      "";
    LatencyGraph      "latency|graph"         3  []  [ADMIN NOSCRIPT LOADING STALE]                      "";
    LatencyDoctor     "latency|doctor"        2  []  [ADMIN NOSCRIPT LOADING STALE]                      "";
    LatencyHistogram  "latency|histogram"    -2  []  [ADMIN NOSCRIPT LOADING STALE]                      "";
    MemoryStats       "memory|stats"          2  []  []                                                  "";
    MemoryHotKeys     "memory|hotkeys"        2  []  [DANGEROUS LOADING STALE]                           "" Shards(Join);
    MemoryPurge       "memory|purge"          2  []  []                                                  "";
    MemoryMallocStats "memory|malloc-stats"   2  []  []                                                  "";
    Save              "save"                  1  []  [ADMIN NOSCRIPT NO_MULTI]                           "";
    BgSave            "bgsave"               -1  []  [ADMIN NOSCRIPT]                                    "" Shards(AllOk);
    BgRewriteAof      "bgrewriteaof"          1  []  [ADMIN NOSCRIPT]                                    "" Shards(AllOk);
    LastSave          "lastsave"              1  []  [LOADING STALE FAST DANGEROUS]                      "admin" Shards(Min);
    Monitor           "monitor"               1  []  [ADMIN NOSCRIPT LOADING STALE EXCLUSIVE]            "";
    Shutdown          "shutdown"             -1  []  [ADMIN NOSCRIPT LOADING STALE NO_MULTI ALLOW_BUSY]  "";
}
