commands! {
    ListCommand => |member| Command::Data(DataCommand::List(member));

    LLen       "llen"        2  [one(1, "RO")]                       [READONLY FAST]          "list";
    LIndex     "lindex"      3  [one(1, "RO access")]                [READONLY]               "list";
    LRange     "lrange"      4  [one(1, "RO access")]                [READONLY]               "list";
    LPos       "lpos"       -3  [one(1, "RO access")]                [READONLY]               "list";
    LPush      "lpush"      -3  [one(1, "RW insert")]                [WRITE DENYOOM FAST]     "list";
    RPush      "rpush"      -3  [one(1, "RW insert")]                [WRITE DENYOOM FAST]     "list";
    LPushX     "lpushx"     -3  [one(1, "RW insert")]                [WRITE DENYOOM FAST]     "list";
    RPushX     "rpushx"     -3  [one(1, "RW insert")]                [WRITE DENYOOM FAST]     "list";
    LInsert    "linsert"     5  [one(1, "RW insert")]                [WRITE DENYOOM]          "list";
    LSet       "lset"        4  [one(1, "RW update")]                [WRITE DENYOOM]          "list";
    LRem       "lrem"        4  [one(1, "RW delete")]                [WRITE]                  "list";
    LTrim      "ltrim"       4  [one(1, "RW delete")]                [WRITE]                  "list";
    LPop       "lpop"       -2  [one(1, "RW access delete")]         [WRITE FAST]             "list";
    RPop       "rpop"       -2  [one(1, "RW access delete")]         [WRITE FAST]             "list";
    LMPop      "lmpop"      -4  [counted(1, 1, "RW access delete")]  [WRITE]                  "list";
    LMove      "lmove"       5  [one(1, "RW access delete"), one(2, "RW insert")] [WRITE DENYOOM]          "list";
    RPopLPush  "rpoplpush"   3  [one(1, "RW access delete"), one(2, "RW insert")] [WRITE DENYOOM]          "list";
    BLPop      "blpop"      -3  [span(1, -2, 1, "RW access delete")] [WRITE BLOCKING]         "list";
    BRPop      "brpop"      -3  [span(1, -2, 1, "RW access delete")] [WRITE BLOCKING]         "list";
    BLMPop     "blmpop"     -5  [counted(2, 1, "RW access delete")]  [WRITE BLOCKING]         "list";
    BLMove     "blmove"      6  [one(1, "RW access delete"), one(2, "RW insert")] [WRITE DENYOOM BLOCKING] "list";
    BRPopLPush "brpoplpush"  4  [one(1, "RW access delete"), one(2, "RW insert")] [WRITE DENYOOM BLOCKING] "list";
}
