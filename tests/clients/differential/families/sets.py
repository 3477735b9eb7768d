"""Sets."""

GRAMMAR = r"""
key = @set
keys = 9:#key... | integer key
picks = 8:-6~6 | -300~300 | 9223372036854775807 | -9223372036854775808 | unparsable

8:SADD key member...
SADD @set:big (wide* | 0~3999*)
SADD @set:1 (integer... | -40000~40000*)
SREM @set:big wide*
3:SREM key member...
2:(SCARD | SMEMBERS) key
SISMEMBER key member
SMISMEMBER key member...
2:SMOVE key key member
2:SPOP key [count]
2:SRANDMEMBER key [picks]
3:(SINTER | SUNION | SDIFF) key...
2:(SINTERSTORE | SUNIONSTORE | SDIFFSTORE) key key...
2:SINTERCARD keys [LIMIT count]
2:SSCAN key scan
"""
