commands! {
    HyperLogLogCommand => |member| Command::Data(DataCommand::HyperLogLog(member));

    Add   "pfadd"   -2  [one(1, "RW insert")]                               [WRITE DENYOOM FAST]  "hyperloglog";
    Count "pfcount" -2  [rest(1, "RW access")]                              [READONLY]            "hyperloglog";
    Merge "pfmerge" -2  [one(1, "RW access insert"), rest(2, "RO access")]  [WRITE DENYOOM]       "hyperloglog";
}
