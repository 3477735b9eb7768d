commands! {
    CuckooCommand => |member| Command::Data(DataCommand::Cuckoo(member));

    Reserve   "cf.reserve"   -3  [one(1, "RW insert")]  [WRITE DENYOOM FAST]   "cuckoo";
    Add       "cf.add"        3  [one(1, "RW insert")]  [WRITE DENYOOM BRIEF]  "cuckoo";
    AddNx     "cf.addnx"      3  [one(1, "RW insert")]  [WRITE DENYOOM BRIEF]  "cuckoo";
    Insert    "cf.insert"    -4  [one(1, "RW insert")]  [WRITE DENYOOM BRIEF]  "cuckoo";
    InsertNx  "cf.insertnx"  -4  [one(1, "RW insert")]  [WRITE DENYOOM BRIEF]  "cuckoo";
    Del       "cf.del"        3  [one(1, "RW delete")]  [WRITE FAST]           "cuckoo";
    Exists    "cf.exists"     3  [one(1, "RO access")]  [READONLY FAST]        "cuckoo";
    MExists   "cf.mexists"   -3  [one(1, "RO access")]  [READONLY FAST]        "cuckoo";
    Count     "cf.count"      3  [one(1, "RO access")]  [READONLY FAST]        "cuckoo";
    Info      "cf.info"       2  [one(1, "RO")]         [READONLY FAST]        "cuckoo";
    ScanDump  "cf.scandump"   3  [one(1, "RO access")]  [READONLY]             "cuckoo";
    LoadChunk "cf.loadchunk"  4  [one(1, "RW update")]  [WRITE DENYOOM]        "cuckoo";
}
