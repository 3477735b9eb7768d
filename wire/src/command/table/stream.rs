commands! {
    StreamCommand => |member| Command::Data(DataCommand::Stream(member));

    Len        "xlen"        2  [one(1, "RO")]             [READONLY FAST]       "stream";
    Range      "xrange"     -4  [one(1, "RO access")]      [READONLY]            "stream";
    RevRange   "xrevrange"  -4  [one(1, "RO access")]      [READONLY]            "stream";
    Read       "xread"      -4  [streams(1, "RO access")]  [READONLY BLOCKING]   "stream";
    Add        "xadd"       -5  [one(1, "RW update")]      [WRITE DENYOOM FAST]  "stream";
    Del        "xdel"       -3  [one(1, "RW delete")]      [WRITE FAST]          "stream";
    Trim       "xtrim"      -4  [one(1, "RW delete")]      [WRITE]               "stream";
    SetId      "xsetid"     -3  [one(1, "RW update")]      [WRITE DENYOOM FAST]  "stream";
    ReadGroup  "xreadgroup" -7  [streams(4, "RO access")]  [WRITE BLOCKING]      "stream";
    Ack        "xack"       -4  [one(1, "RW update")]      [WRITE FAST]          "stream";
    Pending    "xpending"   -3  [one(1, "RO access")]      [READONLY]            "stream";
    Claim      "xclaim"     -6  [one(1, "RW update")]      [WRITE FAST]          "stream";
    AutoClaim  "xautoclaim" -6  [one(1, "RW delete")]      [WRITE FAST]          "stream";

    CreateGroup    "xgroup|create"         -5  [one(2, "RW insert")]  [WRITE DENYOOM]  "stream";
    SetGroupId     "xgroup|setid"          -5  [one(2, "RW update")]  [WRITE]          "stream";
    DestroyGroup   "xgroup|destroy"         4  [one(2, "RW delete")]  [WRITE]          "stream";
    CreateConsumer "xgroup|createconsumer"  5  [one(2, "RW insert")]  [WRITE DENYOOM]  "stream";
    DelConsumer    "xgroup|delconsumer"     5  [one(2, "RW delete")]  [WRITE]          "stream";
    InfoStream     "xinfo|stream"          -3  [one(2, "RO access")]  [READONLY]       "stream";
    InfoGroups     "xinfo|groups"           3  [one(2, "RO access")]  [READONLY]       "stream";
    InfoConsumers  "xinfo|consumers"        4  [one(2, "RO access")]  [READONLY]       "stream";
}
