commands! {
    ClusterCommand => |member| Command::Cluster(member);

    Slots           "cluster|slots"            2  []  [LOADING STALE]  "";
    Shards          "cluster|shards"           2  []  [LOADING STALE]  "";
    Nodes           "cluster|nodes"            2  []  [LOADING STALE]  "";
    Info            "cluster|info"             2  []  [LOADING STALE]  "";
    KeySlot         "cluster|keyslot"          3  []  [LOADING STALE]  "";
    MyId            "cluster|myid"             2  []  [LOADING STALE ALLOW_BUSY] "";
    SlotStats       "cluster|slot-stats"      -4  []  [STALE ROAMING]  "";
    CountKeysInSlot "cluster|countkeysinslot"  3  []  [STALE ROAMING]  "";
    GetKeysInSlot   "cluster|getkeysinslot"    4  []  [STALE ROAMING]  "";
}
