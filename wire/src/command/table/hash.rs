commands! {
    HashCommand => |member| Command::Data(DataCommand::Hash(member));

    HGet         "hget"          3  [one(1, "RO access")]        [READONLY FAST]                "hash";
    HMGet        "hmget"        -3  [one(1, "RO access")]        [READONLY FAST]                "hash";
    HGetAll      "hgetall"       2  [one(1, "RO access")]        [READONLY BRIEF]               "hash";
    HKeys        "hkeys"         2  [one(1, "RO access")]        [READONLY BRIEF]               "hash";
    HVals        "hvals"         2  [one(1, "RO access")]        [READONLY BRIEF]               "hash";
    HLen         "hlen"          2  [one(1, "RO")]               [READONLY FAST]                "hash";
    HStrLen      "hstrlen"       3  [one(1, "RO")]               [READONLY FAST]                "hash";
    HExists      "hexists"       3  [one(1, "RO")]               [READONLY FAST]                "hash";
    HRandField   "hrandfield"   -2  [one(1, "RO access")]        [READONLY]                     "hash";
    HScan        "hscan"        -3  [one(1, "RO access")]        [READONLY]                     "hash";
    HSet         "hset"         -4  [one(1, "RW update")]        [WRITE DENYOOM FAST]           "hash";
    HMSet        "hmset"        -4  [one(1, "RW update")]        [WRITE DENYOOM FAST]           "hash";
    HSetNx       "hsetnx"        4  [one(1, "RW insert")]        [WRITE DENYOOM FAST CONFIRMED] "hash";
    HDel         "hdel"         -3  [one(1, "RW delete")]        [WRITE FAST CONFIRMED]         "hash";
    HIncrBy      "hincrby"       4  [one(1, "RW access update")] [WRITE DENYOOM FAST]           "hash";
    HIncrByFloat "hincrbyfloat"  4  [one(1, "RW access update")] [WRITE DENYOOM FAST]           "hash";
    HExpire      "hexpire"      -6  [one(1, "RW update")]        [WRITE FAST CONFIRMED]         "hash";
    HPExpire     "hpexpire"     -6  [one(1, "RW update")]        [WRITE FAST CONFIRMED]         "hash";
    HExpireAt    "hexpireat"    -6  [one(1, "RW update")]        [WRITE FAST CONFIRMED]         "hash";
    HPExpireAt   "hpexpireat"   -6  [one(1, "RW update")]        [WRITE FAST CONFIRMED]         "hash";
    HPersist     "hpersist"     -5  [one(1, "RW update")]        [WRITE FAST CONFIRMED]         "hash";
    HTtl         "httl"         -5  [one(1, "RO access")]        [READONLY FAST]                "hash";
    HPTtl        "hpttl"        -5  [one(1, "RO access")]        [READONLY FAST]                "hash";
    HExpireTime  "hexpiretime"  -5  [one(1, "RO access")]        [READONLY FAST]                "hash";
    HPExpireTime "hpexpiretime" -5  [one(1, "RO access")]        [READONLY FAST]                "hash";
}
