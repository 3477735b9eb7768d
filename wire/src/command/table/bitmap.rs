commands! {
    BitmapCommand => |member| Command::Data(DataCommand::Bitmap(member));

    GetBit     "getbit"       3  [one(1, "RO access")]                        [READONLY FAST]  "bitmap";
    SetBit     "setbit"       4  [one(1, "RW access update")]                 [WRITE DENYOOM]  "bitmap";
    BitCount   "bitcount"    -2  [one(1, "RO access")]                        [READONLY]       "bitmap";
    BitPos     "bitpos"      -3  [one(1, "RO access")]                        [READONLY]       "bitmap";
    BitOp      "bitop"       -4  [one(2, "OW update"), rest(3, "RO access")]  [WRITE DENYOOM]  "bitmap";
    BitField   "bitfield"    -2  [one(1, "RW access update variable_flags")]  [WRITE DENYOOM]  "bitmap";
    BitFieldRo "bitfield_ro" -2  [one(1, "RO access")]                        [READONLY FAST]  "bitmap";
}
