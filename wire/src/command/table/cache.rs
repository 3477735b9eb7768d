commands! {
    /// Fill leases. `CACHE.GET` changes no key, yet is not `READONLY`, so that clients ask the primary.
    CacheCommand => |member| Command::Data(DataCommand::Cache(member));

    Get     "cache.get"     -2  [one(1, "RO access")]  [FAST BLOCKING]        "cache";
    Set     "cache.set"     -6  [one(1, "OW update")]  [WRITE DENYOOM BRIEF]  "cache";
    Absent  "cache.absent"   5  [one(1, "RW update")]  [WRITE FAST]           "cache";
    Release "cache.release"  3  [one(1, "RW update")]  [WRITE FAST]           "cache";

    Rejected "origin.rejected" 1 [] [READONLY DANGEROUS ROAMING] "cache" Shards(Join);
}
