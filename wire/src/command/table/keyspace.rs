commands! {
    /// The commands that work on keys of any type.
    KeyspaceCommand => |member| Command::Data(DataCommand::Keyspace(member));

    Del         "del"         -2  [rest(1, "RM delete")]  [WRITE CONFIRMED BRIEF]      "keyspace" Keys(Sum);
    Unlink      "unlink"      -2  [rest(1, "RM delete")]  [WRITE FAST CONFIRMED]       "keyspace" Keys(Sum);
    Exists      "exists"      -2  [rest(1, "RO")]         [READONLY FAST]              "keyspace" Keys(Sum);
    Touch       "touch"       -2  [rest(1, "RO")]         [READONLY FAST]              "keyspace" Keys(Sum);
    Type        "type"         2  [one(1, "RO")]          [READONLY FAST]              "keyspace";
    Expire      "expire"      -3  [one(1, "RW update")]   [WRITE FAST CONFIRMED]       "keyspace";
    PExpire     "pexpire"     -3  [one(1, "RW update")]   [WRITE FAST CONFIRMED]       "keyspace";
    ExpireAt    "expireat"    -3  [one(1, "RW update")]   [WRITE FAST CONFIRMED]       "keyspace";
    PExpireAt   "pexpireat"   -3  [one(1, "RW update")]   [WRITE FAST CONFIRMED]       "keyspace";
    Persist     "persist"      2  [one(1, "RW update")]   [WRITE FAST CONFIRMED]       "keyspace";
    Ttl         "ttl"          2  [one(1, "RO access")]   [READONLY FAST]              "keyspace";
    PTtl        "pttl"         2  [one(1, "RO access")]   [READONLY FAST]              "keyspace";
    ExpireTime  "expiretime"   2  [one(1, "RO access")]   [READONLY FAST]              "keyspace";
    PExpireTime "pexpiretime"  2  [one(1, "RO access")]   [READONLY FAST]              "keyspace";
    Rename      "rename"       3  [one(1, "RW access delete"), one(2, "OW update")]  [WRITE CONFIRMED]       "keyspace";
    RenameNx    "renamenx"     3  [one(1, "RW access delete"), one(2, "OW insert")]  [WRITE FAST CONFIRMED]  "keyspace";
    Copy        "copy"        -3  [one(1, "RO access"), one(2, "OW update")]  [WRITE DENYOOM ROAMING]        "keyspace";
    Move        "move"         3  [one(1, "RW access update")]                [WRITE FAST ROAMING]           "keyspace";
    Sort        "sort"        -2  [one(1, "RO access"), after("STORE", 2, "OW update")]  [WRITE DENYOOM DANGEROUS ROAMING EXCLUSIVE]  "list";
    SortRo      "sort_ro"     -2  [one(1, "RO access")]   [READONLY DANGEROUS ROAMING EXCLUSIVE] "list";

    Dump        "dump"         2  [one(1, "RO access")]   [READONLY]                   "keyspace";
    Restore     "restore"     -4  [one(1, "OW update")]   [WRITE DENYOOM DANGEROUS]    "keyspace";
    BackupLoad  "backup.load" -3  [one(1, "RW update")]   [WRITE DENYOOM DANGEROUS BRIEF]  "keyspace";
    BackupRead  "backup.read"  2  [one(1, "RO access")]   [READONLY NOSCRIPT]          "keyspace";
    BackupScan  "backup.scan"  2  []  [READONLY DANGEROUS NOSCRIPT ROAMING]            "keyspace" Cursor;

    ObjectEncoding "object|encoding"  3  [one(2, "RO")]  [READONLY]  "keyspace";
    ObjectRefCount "object|refcount"  3  [one(2, "RO")]  [READONLY]  "keyspace";
    ObjectIdleTime "object|idletime"  3  [one(2, "RO")]  [READONLY]  "keyspace";
    ObjectFreq     "object|freq"      3  [one(2, "RO")]  [READONLY]  "keyspace";
    MemoryUsage    "memory|usage"    -3  [one(2, "RO")]  [READONLY]  "";
    MemoryBigKeys  "memory|bigkeys"  -2  []  [READONLY DANGEROUS ROAMING NODE_WIDE]  "" Shards(Join);

    Scan        "scan"        -2  []  [READONLY ROAMING]                   "keyspace" Cursor;
    Keys        "keys"         2  []  [READONLY DANGEROUS ROAMING]         "keyspace" Shards(Join);
    RandomKey   "randomkey"    1  []  [READONLY ROAMING]                   "keyspace";
    DbSize      "dbsize"       1  []  [READONLY FAST]                      "keyspace" Shards(Sum);
    FlushAll    "flushall"    -1  []  [WRITE DANGEROUS CONFIRMED ROAMING NODE_WIDE]  "keyspace" Shards(AllOk);
    FlushDb     "flushdb"     -1  []  [WRITE DANGEROUS CONFIRMED ROAMING]  "keyspace" Shards(AllOk);
    SwapDb      "swapdb"       3  []  [WRITE FAST DANGEROUS ROAMING EXCLUSIVE]       "keyspace";
}
