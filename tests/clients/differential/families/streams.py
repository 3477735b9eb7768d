"""Streams and consumer groups. Idle times are either about zero or over a day."""

GRAMMAR = r"""
key = 3:@stream | 3:@stream:0 | @jumpy
group = 14:'g' | 2:'h' | ''
consumer = 'ann' | 'bob' | '\x00'
odd = 0 | 0-0 | 'x' | '' | 1- | -1 | 1-2-3 | 18446744073709551616 | 18446744073709551615-18446744073709551615
id = 24:'1-<0~12>' | 2:'<1~4>-<0~5>' | 2:1~5 | 3:'1-<0~1500>' | odd
start = 4:'-' | 4:id | '(<id>' | ('+' | '(-')
end = 4:'+' | 4:id | '(<id>' | ('-' | '(+')
entry = 9:(word value)... | 'f' huge
threshold = MAXLEN ['='] (3:3~20 | count) | MINID ['='] id
rough = (MAXLEN '~' count | MINID '~' id) [LIMIT count]
idle = 16:0 | 2:100000000 | -1 | 'x'
read = ENTRIESREAD (4:0~9 | -1 | -2 | 'x')

8:XADD key '1-*' entry
3:XADD @jumpy ('<1~4>-*' | id) entry
3:XADD key {[NOMKSTREAM] [3:threshold | rough]} '1-*' entry
DEL @stream:0; (XADD same '1-*' entry; XADD same '1-*' 'f' 1; XADD same '1-*' 'f' 2;)...
    XGROUP CREATE same 'g' 0; XREADGROUP GROUP 'g' consumer COUNT 1~9 STREAMS same '>'
2:XADD @clocked [NOMKSTREAM] [threshold] '*' entry
XADD @clocked:1 ('99999999999999-<0~9>' | '7-18446744073709551615' | '7-*') entry
(3:XLEN @stream:big | [DEL @stream:big;] (XADD @stream:big '1-*' 'f' wide;)*
    XGROUP CREATE same 'g' 0; XLEN same)
2:XRANGE @stream:big '1-<0~1500>' '1-<0~1500>' [COUNT count]
XTRIM @stream:big (MAXLEN 100~1500 | MINID '1-<0~1500>')
XLEN key
4:XRANGE key start end [COUNT count]
2:XREVRANGE key end start [COUNT count]
3:XDEL key id...
XDEL @stream:big '1-<0~1500>'*
2:XTRIM key (3:threshold | rough | threshold LIMIT 5)
3:XREAD [COUNT count] STREAMS key... (6:id | '$' | '+' | '>')^
XSETID @jumpy id {[ENTRIESADDED count] [MAXDELETEDID id]}
5:XGROUP CREATE key group (id | 0 | '$') {[MKSTREAM] [read]}
XGROUP SETID key group (id | 0 | '$') [read]
XGROUP (DESTROY key group | NOSUCH key)
2:XGROUP (CREATECONSUMER | DELCONSUMER) key group consumer
8:XREADGROUP GROUP group consumer {[COUNT count] [NOACK]} STREAMS (key '>' | key... (6:'>' | 3:id | 0 | '$')^)
3:XACK key group id...
2:XPENDING key group
3:XPENDING key group [IDLE idle] start end count [consumer]
4:XCLAIM key group consumer idle id... {[IDLE (0 | 200000000 | -1) | TIME (1000 | -1 | 99999999999999)]
    [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID id]}
3:XAUTOCLAIM key group consumer idle start {[COUNT count] [JUSTID]}
2:XINFO STREAM key [FULL [COUNT count]]
2:XINFO (GROUPS key | CONSUMERS key group)
(2:XLEN key | DEL @jumpy)
"""
