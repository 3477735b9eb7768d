commands! {
    /// Locks and the rate limiter.
    LimitCommand => |member| Command::Data(DataCommand::Limit(member));

    Acquire  "lock.acquire" -5  [one(1, "RW access update")]  [WRITE DENYOOM FAST CONFIRMED BLOCKING]  "lock";
    Renew    "lock.renew"    5  [one(1, "RW access update")]  [WRITE FAST CONFIRMED]                   "lock";
    Release  "lock.release"  3  [one(1, "RW access delete")]  [WRITE FAST CONFIRMED]                   "lock";
    Throttle "cl.throttle"  -5  [one(1, "RW access update")]  [WRITE DENYOOM FAST]                     "throttle";
}
