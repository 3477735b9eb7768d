commands! {
    /// The commands that work on keys of any type.
    KeyspaceCommand => |member| Command::Data(DataCommand::Keyspace(member));

    Del         "del"         -2  [rest(1, "RM delete")]  [WRITE CONFIRMED]            "keyspace" Keys(Sum);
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
    Scan        "scan"        -2  []                      [READONLY]                   "keyspace" Cursor;
    DbSize      "dbsize"       1  []                      [READONLY FAST]              "keyspace" Shards(Sum);
    FlushAll    "flushall"    -1  []                      [WRITE DANGEROUS CONFIRMED]  "keyspace" Shards(AllOk);
    FlushDb     "flushdb"     -1  []                      [WRITE DANGEROUS CONFIRMED]  "keyspace" Shards(AllOk);
}
