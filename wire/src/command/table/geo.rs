commands! {
    GeoCommand => |member| Command::Data(DataCommand::Geo(member));

    Add              "geoadd"               -5  [one(1, "RW update")]  [WRITE DENYOOM]  "geo";
    Dist             "geodist"              -4  [one(1, "RO access")]  [READONLY]       "geo";
    Hash             "geohash"              -2  [one(1, "RO access")]  [READONLY]       "geo";
    Pos              "geopos"               -2  [one(1, "RO access")]  [READONLY]       "geo";
    Search           "geosearch"            -7  [one(1, "RO access")]  [READONLY]       "geo";
    RadiusRo         "georadius_ro"         -6  [one(1, "RO access")]  [READONLY]       "geo";
    RadiusByMemberRo "georadiusbymember_ro" -5  [one(1, "RO access")]  [READONLY]       "geo";
    SearchStore      "geosearchstore"       -8  [one(1, "OW update"), one(2, "RO access")]  [WRITE DENYOOM]  "geo";
    Radius           "georadius"            -6
        [one(1, "RO access"), after("STORE", 6, "OW update"), after("STOREDIST", 6, "OW update")]  [WRITE DENYOOM]  "geo";
    RadiusByMember   "georadiusbymember"    -5
        [one(1, "RO access"), after("STORE", 5, "OW update"), after("STOREDIST", 5, "OW update")]  [WRITE DENYOOM]  "geo";
}
