"""Lists."""

GRAMMAR = r"""
key = @list
side = LEFT | RIGHT
element = 40:member | 8:value | huge

8:(LPUSH | RPUSH) key element...
2:(LPUSH | RPUSH) @list:big (9:wide | word)*
(LPUSHX | RPUSHX) key element...
4:(LPOP | RPOP) key [count]
LLEN key
2:LINDEX key index
3:LRANGE key index index
2:LSET key (9:-8~8 | -3000~3000 | 2147483647 | unparsable) element
3:LINSERT key (BEFORE | AFTER) member element
3:LREM key integer (member | word)
LTRIM key index index
LTRIM key 0~40 -40~-1
4:LPOS key (member | word) {[RANK integer] [COUNT count] [MAXLEN count]}
2:LMOVE key key side side
RPOPLPUSH key key
2:LMPOP (9:#key... | integer key) side [COUNT count]
"""
