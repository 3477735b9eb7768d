commands! {
    SortedSetCommand => |member| Command::Data(DataCommand::SortedSet(member));

    ZCard            "zcard"             2  [one(1, "RO")]                             [READONLY FAST]       "sortedset";
    ZScore           "zscore"            3  [one(1, "RO access")]                      [READONLY FAST]       "sortedset";
    ZMScore          "zmscore"          -3  [one(1, "RO access")]                      [READONLY FAST]       "sortedset";
    ZRank            "zrank"            -3  [one(1, "RO access")]                      [READONLY FAST]       "sortedset";
    ZRevRank         "zrevrank"         -3  [one(1, "RO access")]                      [READONLY FAST]       "sortedset";
    ZCount           "zcount"            4  [one(1, "RO access")]                      [READONLY FAST]       "sortedset";
    ZLexCount        "zlexcount"         4  [one(1, "RO access")]                      [READONLY FAST]       "sortedset";
    ZRandMember      "zrandmember"      -2  [one(1, "RO access")]                      [READONLY]            "sortedset";
    ZScan            "zscan"            -3  [one(1, "RO access")]                      [READONLY]            "sortedset";
    ZRange           "zrange"           -4  [one(1, "RO access")]                      [READONLY]            "sortedset";
    ZRevRange        "zrevrange"        -4  [one(1, "RO access")]                      [READONLY]            "sortedset";
    ZRangeByScore    "zrangebyscore"    -4  [one(1, "RO access")]                      [READONLY]            "sortedset";
    ZRevRangeByScore "zrevrangebyscore" -4  [one(1, "RO access")]                      [READONLY]            "sortedset";
    ZRangeByLex      "zrangebylex"      -4  [one(1, "RO access")]                      [READONLY]            "sortedset";
    ZRevRangeByLex   "zrevrangebylex"   -4  [one(1, "RO access")]                      [READONLY]            "sortedset";
    ZRangeStore      "zrangestore"      -5  [one(1, "OW update"), one(2, "RO access")] [WRITE DENYOOM]       "sortedset";
    ZAdd             "zadd"             -4  [one(1, "RW update")]                      [WRITE DENYOOM FAST]  "sortedset";
    ZIncrBy          "zincrby"           4  [one(1, "RW access update")]               [WRITE DENYOOM FAST]  "sortedset";
    ZRem             "zrem"             -3  [one(1, "RW delete")]                      [WRITE FAST]          "sortedset";
    ZRemRangeByRank  "zremrangebyrank"   4  [one(1, "RW delete")]                      [WRITE]               "sortedset";
    ZRemRangeByScore "zremrangebyscore"  4  [one(1, "RW delete")]                      [WRITE]               "sortedset";
    ZRemRangeByLex   "zremrangebylex"    4  [one(1, "RW delete")]                      [WRITE]               "sortedset";
    ZPopMin          "zpopmin"          -2  [one(1, "RW access delete")]               [WRITE FAST]          "sortedset";
    ZPopMax          "zpopmax"          -2  [one(1, "RW access delete")]               [WRITE FAST]          "sortedset";
    ZMPop            "zmpop"            -4  [counted(1, 1, "RW access delete")]        [WRITE]               "sortedset";
    BZPopMin         "bzpopmin"         -3  [span(1, -2, 1, "RW access delete")]       [WRITE BLOCKING FAST] "sortedset";
    BZPopMax         "bzpopmax"         -3  [span(1, -2, 1, "RW access delete")]       [WRITE BLOCKING FAST] "sortedset";
    BZMPop           "bzmpop"           -5  [counted(2, 1, "RW access delete")]        [WRITE BLOCKING]      "sortedset";
    ZInter           "zinter"           -3  [counted(1, 1, "RO access")]               [READONLY]            "sortedset";
    ZUnion           "zunion"           -3  [counted(1, 1, "RO access")]               [READONLY]            "sortedset";
    ZDiff            "zdiff"            -3  [counted(1, 1, "RO access")]               [READONLY]            "sortedset";
    ZInterCard       "zintercard"       -3  [counted(1, 1, "RO access")]               [READONLY]            "sortedset";
    ZInterStore      "zinterstore"      -4  [one(1, "OW update"), counted(2, 1, "RO access")] [WRITE DENYOOM]       "sortedset";
    ZUnionStore      "zunionstore"      -4  [one(1, "OW update"), counted(2, 1, "RO access")] [WRITE DENYOOM]       "sortedset";
    ZDiffStore       "zdiffstore"       -4  [one(1, "OW update"), counted(2, 1, "RO access")] [WRITE DENYOOM]       "sortedset";
}
