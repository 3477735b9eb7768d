"""Blocking commands, which are served at once, time out at once, or are woken by the next command."""

GRAMMAR = r"""
brief = 12:0.002 | -1 | 'x' | '' | 1e100
side = LEFT | RIGHT
block = BLOCK (9:1 | -1 | 'x' | 0.5)

5:RPUSH @list member...
4:ZADD @zset (float member)...
2:XADD @stream '1-*' 'f' word
XGROUP CREATE @stream 'g' 0 MKSTREAM
3:(BLPOP | BRPOP) @list... brief
2:BLMOVE @list @list side side brief
BRPOPLPUSH @list @list brief
2:BLMPOP brief #@list... side [COUNT count]
2:(BZPOPMIN | BZPOPMAX) @zset... brief
2:BZMPOP brief #@zset... (MIN | MAX) [COUNT count]
2:XREAD {block [COUNT count]} STREAMS @stream... (0 | '$' | '1-<0~9>')^
2:XREADGROUP GROUP 'g' 'ann' {block [COUNT count] [NOACK]} STREAMS @stream (3:'>' | 0)
MULTI; (BLPOP @list 0 | BLMOVE @list @list side side 0 | BZPOPMIN @zset 0 | BLMPOP 0 1 @list side
    | XREAD BLOCK 0 STREAMS @stream '$'); EXEC
2:DEL @list:0; & ((BLPOP | BRPOP) same 0 | BLMOVE same @list:1 side side 0 | BLMPOP 0 1 same side COUNT 2);
    (RPUSH same word... | MULTI; RPUSH same 'a'; LPUSH same 'b'; EXEC
    | RPUSH @list:spare 1; RENAME @list:spare same)
DEL @zset:0; & ((BZPOPMIN | BZPOPMAX) same 0 | BZMPOP 0 1 same MAX COUNT 2); ZADD same (0~9 word)...
DEL @stream:0; & XREAD BLOCK 0 STREAMS same 0; XADD same 1-1 'f' word
DEL @stream:0; XGROUP CREATE same 'g' 0 MKSTREAM; & XREADGROUP GROUP 'g' 'bob' BLOCK 0 STREAMS same '>';
    XADD same 1-1 'f' word
"""
