"""Streams and consumer groups. Idle times are either about zero or over a day."""

GRAMMAR = r"""
key = @stream
group = 6:'g' | 2:'h' | ''
consumer = 'ann' | 'bob' | '\x00'
odd = 0 | 0-0 | 'x' | '' | 1- | -1 | 1-2-3 | 18446744073709551616 | 18446744073709551615-18446744073709551615
id = 10:'<1~4>-<0~5>' | 3:1~5 | 4:'1-<0~1500>' | odd
fresh = 12:'<1~4>-*' | 3:id
start = 4:'-' | 4:id | '(<id>' | ('+' | '(-')
end = 4:'+' | 4:id | '(<id>' | ('-' | '(+')
entry = 9:(word value)... | 'f' huge
threshold = MAXLEN ['='] (3:3~20 | count) | MINID ['='] id
rough = (MAXLEN '~' count | MINID '~' id) [LIMIT count]
idle = 8:0 | 2:100000000 | -1 | 'x'
read = ENTRIESREAD (4:0~9 | -1 | -2 | 'x')

12:XADD key fresh entry
3:XADD key {[NOMKSTREAM] [3:threshold | rough]} fresh entry
2:XADD @clocked [NOMKSTREAM] [threshold] '*' entry
XADD @clocked:1 ('99999999999999-<0~9>' | '7-18446744073709551615' | '7-*') entry
(5:XLEN @stream:big | (XADD @stream:big '1-*' 'f' wide;)* XLEN same)
XLEN key
4:XRANGE key start end [COUNT count]
2:XREVRANGE key end start [COUNT count]
3:XDEL key id...
XDEL @stream:big '1-<0~1500>'*
2:XTRIM key (3:threshold | rough | threshold LIMIT 5)
3:XREAD [COUNT count] STREAMS key... (6:id | '$' | '+' | '>')^
XSETID key id {[ENTRIESADDED count] [MAXDELETEDID id]}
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
(2:XLEN | DEL) key
"""
