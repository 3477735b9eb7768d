commands! {
    BloomCommand => |member| Command::Data(DataCommand::Bloom(member));

    Reserve   "bf.reserve"   -4  [one(1, "RW insert")]  [WRITE DENYOOM FAST]   "bloom";
    Add       "bf.add"        3  [one(1, "RW insert")]  [WRITE DENYOOM BRIEF]  "bloom";
    MAdd      "bf.madd"      -3  [one(1, "RW insert")]  [WRITE DENYOOM BRIEF]  "bloom";
    Insert    "bf.insert"    -4  [one(1, "RW insert")]  [WRITE DENYOOM BRIEF]  "bloom";
    Exists    "bf.exists"     3  [one(1, "RO access")]  [READONLY FAST]        "bloom";
    MExists   "bf.mexists"   -3  [one(1, "RO access")]  [READONLY FAST]        "bloom";
    Card      "bf.card"       2  [one(1, "RO")]         [READONLY FAST]        "bloom";
    Info      "bf.info"      -2  [one(1, "RO")]         [READONLY FAST]        "bloom";
    ScanDump  "bf.scandump"   3  [one(1, "RO access")]  [READONLY]             "bloom";
    LoadChunk "bf.loadchunk"  4  [one(1, "RW update")]  [WRITE DENYOOM]        "bloom";
}
