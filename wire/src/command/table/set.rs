commands! {
    SetCommand => |member| Command::Data(DataCommand::Set(member));

    SCard       "scard"        2  [one(1, "RO")]                              [READONLY FAST]      "set";
    SIsMember   "sismember"    3  [one(1, "RO")]                              [READONLY FAST]      "set";
    SMIsMember  "smismember"  -3  [one(1, "RO access")]                       [READONLY FAST]      "set";
    SMembers    "smembers"     2  [one(1, "RO access")]                       [READONLY BRIEF]     "set";
    SRandMember "srandmember" -2  [one(1, "RO access")]                       [READONLY]           "set";
    SScan       "sscan"       -3  [one(1, "RO access")]                       [READONLY]           "set";
    SAdd        "sadd"        -3  [one(1, "RW insert")]                       [WRITE DENYOOM FAST] "set";
    SRem        "srem"        -3  [one(1, "RW delete")]                       [WRITE FAST]         "set";
    SPop        "spop"        -2  [one(1, "RW access delete")]                [WRITE FAST]         "set";
    SMove       "smove"        4  [one(1, "RW access delete"), one(2, "RW insert")] [WRITE FAST]         "set";
    SInter      "sinter"      -2  [rest(1, "RO access")]                      [READONLY]           "set";
    SUnion      "sunion"      -2  [rest(1, "RO access")]                      [READONLY]           "set";
    SDiff       "sdiff"       -2  [rest(1, "RO access")]                      [READONLY]           "set";
    SInterCard  "sintercard"  -3  [counted(1, 1, "RO access")]                [READONLY]           "set";
    SInterStore "sinterstore" -3  [one(1, "OW update"), rest(2, "RO access")] [WRITE DENYOOM]      "set";
    SUnionStore "sunionstore" -3  [one(1, "OW update"), rest(2, "RO access")] [WRITE DENYOOM]      "set";
    SDiffStore  "sdiffstore"  -3  [one(1, "OW update"), rest(2, "RO access")] [WRITE DENYOOM]      "set";
}
