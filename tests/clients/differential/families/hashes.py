"""Hashes, and the lifetimes of their fields."""

GRAMMAR = r"""
key = @hash
fields = 12:FIELDS #member... | FIELDS integer member...
when = [NX | XX | GT | LT]
picks = 8:-6~6 | -300~300 | 9223372036854775807 | -9223372036854775808 | unparsable

8:HSET key (member (40:value | huge))...
HSET @hash:big (wide word)*
HDEL @hash:big wide*
HPEXPIREAT @hash:big at_milliseconds FIELDS #wide*
HMSET key (member value)...
HSETNX key member value
2:HGET key member
HMGET key member...
3:HDEL key member...
(HEXISTS | HSTRLEN) key member
3:(HLEN | HKEYS | HVALS | HGETALL) key
2:HINCRBY key member integer
2:HINCRBYFLOAT key member float
2:HRANDFIELD key [picks [WITHVALUES]]
HRANDFIELD key picks WITHVALUES
2:HSCAN key scan [NOVALUES]
2:HEXPIRE key seconds when fields
2:HPEXPIRE key milliseconds when fields
2:HEXPIREAT key at_seconds when fields
2:HPEXPIREAT key (9:at_milliseconds | 281474976710656) when fields
4:(HTTL | HPTTL | HEXPIRETIME | HPEXPIRETIME) key fields
HPERSIST key fields
HSET key 'brief' 1; HPEXPIRE same 1 FIELDS 1 'brief'; PAUSE;
    ((HGET | HEXISTS | HSTRLEN) same 'brief' | (HINCRBY | HSETNX) same 'brief' 5); HGET same 'brief'
(3:HLEN | DEL) key
"""
