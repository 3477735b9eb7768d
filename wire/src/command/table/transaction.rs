commands! {
    TransactionCommand => |member| Command::Transaction(member);

    Multi   "multi"    1  []               [NOSCRIPT LOADING STALE FAST ALLOW_BUSY]  "transaction";
    Exec    "exec"     1  []               [NOSCRIPT LOADING STALE]                  "transaction";
    Discard "discard"  1  []               [NOSCRIPT LOADING STALE FAST ALLOW_BUSY]  "transaction";
    Watch   "watch"   -2  [rest(1, "RO")]  [NOSCRIPT LOADING STALE FAST ALLOW_BUSY]  "transaction";
    Unwatch "unwatch"  1  []               [NOSCRIPT LOADING STALE FAST ALLOW_BUSY]  "transaction";
}
