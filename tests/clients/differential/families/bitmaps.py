"""Bitmaps and bit fields. No field is set to about -2^63, which Redis saturates at the wrong end."""

GRAMMAR = r"""
key = @bits
bit = 50:0~1 | 2 | -1 | 'x'
offset = 40:0~70 | 4:16370~16400 | 524270~524300 | 1100000 | -1 | 4294967296 | unparsable
position = 4:index | -70000~70000 | -600000~600000
unit = [BYTE | BIT]
width = 5:'i<1~64>' | 5:'u<1~63>' | 'i8' | 'u8' | 'i64' | 'u63' | ('u64' | 'i65' | 'i0' | 'x8' | 'I8' | '')
place = width (4:offset | '#<0~9>' | ('#-1' | '#' | '#2047'))
stored = 12:-3~10 | 3:-70000~70000 | unparsable
    | 2:(9223372036854775807 | -4611686018427387904 | 9223372036854775808 | 2147483648 | -2147483649)
operation = 2:GET place | 3:SET place stored | 3:INCRBY place integer | 2:OVERFLOW (WRAP | SAT | FAIL)

SET key (4:value | '\xff\xff\xff' | '\x00\x00' | huge)
5:SETBIT key offset bit
2:GETBIT key offset
4:BITCOUNT key (2:position position unit | [position])
4:BITPOS key bit (2:position position unit | [position])
3:BITOP (AND | OR | XOR) key key...
BITOP NOT key (4:key | key key)
8:BITFIELD key operation...
2:BITFIELD_RO key (6:GET place | operation)...
(STRLEN | DEL) key
"""
