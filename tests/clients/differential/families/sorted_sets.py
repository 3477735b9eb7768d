"""Sorted sets. Ranges by name are defined only for equal scores, so they have their own pool."""

GRAMMAR = r"""
key = @zset
keys = 9:#key... | integer key
score = 3:float | -500~500
bound = 10:score | 4:'(<score>' | '-inf' | '+inf' | ('(' | '[1' | '(inf')
scores = 3:bound bound | '-inf' bound | bound '+inf' | '+inf' '-inf'
name = 10:'[<member>' | 7:'(<member>' | '-' | '+' | ('a' | '' | '+a')
names = 3:name name | '-' name | name '+' | '+' '-'
limit = LIMIT (4:0~3 | index) (4:-1~5 | count)
range = index index {[REV] [WITHSCORES]} | scores {BYSCORE [REV] [limit] [WITHSCORES]}
combine = {[WEIGHTS (4:-2~3 | 0.5 | 'inf' | 'x')^] [AGGREGATE (SUM | MIN | MAX)]}
picks = 8:-6~6 | -300~300 | 9223372036854775807 | -9223372036854775808 | unparsable

8:ZADD key (score member)...
5:ZADD key {[NX | XX] [GT | LT] [CH] [INCR]} (score member | (score member)...)
ZADD key (NX | XX | GT | LT | CH | INCR)... score member
2:ZADD @zset:big (-500~500 wide)*
ZREM @zset:big wide*
3:ZADD @names (0 member)...
ZADD @names:big (0 wide)*
2:ZINCRBY key score member
2:ZREM key member...
ZCARD key
ZSCORE key member
ZMSCORE key member...
3:(ZRANK | ZREVRANK) key member [WITHSCORE]
2:ZCOUNT key scores
ZLEXCOUNT @names names
5:ZRANGE key range
2:ZRANGE @names names {BYLEX [REV] [limit] [WITHSCORES]}
ZRANGE key 0 1 (BYSCORE | REV | limit | WITHSCORES)...
ZREVRANGE key index index [WITHSCORES]
3:(ZRANGEBYSCORE | ZREVRANGEBYSCORE) key scores {[WITHSCORES] [limit]}
2:(ZRANGEBYLEX | ZREVRANGEBYLEX) @names names [limit]
2:ZRANGESTORE key key range
ZRANGESTORE @names @names names {BYLEX [REV] [limit]}
ZREMRANGEBYRANK key index index
ZREMRANGEBYSCORE key scores
ZREMRANGEBYLEX @names names
2:(ZPOPMIN | ZPOPMAX) key [count]
2:ZMPOP keys (MIN | MAX) [COUNT count]
2:ZRANDMEMBER key [picks [WITHSCORES]]
ZRANDMEMBER key picks WITHSCORES
3:(ZUNION | ZINTER) #(5:key | @set)... combine [WITHSCORES]
2:(ZUNIONSTORE | ZINTERSTORE) key #(5:key | @set)... combine
SADD @set word...
ZDIFF keys [WITHSCORES]
ZDIFFSTORE key keys
ZINTERCARD keys [LIMIT count]
ZSCAN key scan
"""
