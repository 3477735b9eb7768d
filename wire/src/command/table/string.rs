commands! {
    StringCommand => |member| Command::Data(DataCommand::String(member));

    Get         "get"          2  [one(1, "RO access")]             [READONLY FAST]                 "string";
    MGet        "mget"        -2  [rest(1, "RO access")]            [READONLY FAST]                 "string" Keys(Join);
    GetRange    "getrange"     4  [one(1, "RO access")]             [READONLY BRIEF]                "string";
    Substr      "substr"       4  [one(1, "RO access")]             [READONLY BRIEF]                "string";
    StrLen      "strlen"       2  [one(1, "RO")]                    [READONLY FAST]                 "string";
    Lcs         "lcs"         -3  [span(1, 2, 1, "RO access")]      [READONLY]                      "string";
    Set         "set"         -3  [one(1, "RW access update variable_flags")] [WRITE DENYOOM BRIEF] "string";
    SetNx       "setnx"        3  [one(1, "OW insert")]             [WRITE DENYOOM FAST CONFIRMED]  "string";
    SetEx       "setex"        4  [one(1, "OW update")]             [WRITE DENYOOM BRIEF]           "string";
    PSetEx      "psetex"       4  [one(1, "OW update")]             [WRITE DENYOOM BRIEF]           "string";
    MSet        "mset"        -3  [span(1, -1, 2, "OW update")]     [WRITE DENYOOM BRIEF]           "string" Keys(AllOk);
    MSetNx      "msetnx"      -3  [span(1, -1, 2, "OW insert")]     [WRITE DENYOOM CONFIRMED BRIEF] "string";
    MSetEx      "msetex"      -4  [counted(1, 2, "OW update")]      [WRITE DENYOOM BRIEF]           "string";
    DelEx       "delex"       -2  [one(1, "RW delete variable_flags")] [WRITE FAST CONFIRMED]       "string";
    DelIfEq     "delifeq"      3  [one(1, "RW access delete")]      [WRITE FAST CONFIRMED]          "string";
    Digest      "digest"       2  [one(1, "RO access")]             [READONLY FAST]                 "string";
    GetSet      "getset"       3  [one(1, "RW access update")]      [WRITE DENYOOM FAST]            "string";
    GetDel      "getdel"       2  [one(1, "RW access delete")]      [WRITE FAST CONFIRMED]          "string";
    GetEx       "getex"       -2  [one(1, "RW access update")]      [WRITE FAST]                    "string";
    Append      "append"       3  [one(1, "RW insert")]             [WRITE DENYOOM FAST]            "string";
    SetRange    "setrange"     4  [one(1, "RW update")]             [WRITE DENYOOM]                 "string";
    Incr        "incr"         2  [one(1, "RW access update")]      [WRITE DENYOOM FAST]            "string";
    Decr        "decr"         2  [one(1, "RW access update")]      [WRITE DENYOOM FAST]            "string";
    IncrBy      "incrby"       3  [one(1, "RW access update")]      [WRITE DENYOOM FAST]            "string";
    DecrBy      "decrby"       3  [one(1, "RW access update")]      [WRITE DENYOOM FAST]            "string";
    IncrByFloat "incrbyfloat"  3  [one(1, "RW access update")]      [WRITE DENYOOM FAST]            "string";
}
