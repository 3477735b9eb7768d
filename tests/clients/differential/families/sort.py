"""SORT. An unsorted set and ties between alphabetic weights have no set order, so none is drawn."""

GRAMMAR = r"""
ordered = @sorted:list | @sorted:zset | @sorted:words | stranger
number = 8:0~5 | -1.5 | 1e1
weight = '<prefix>weight:*' | '<prefix>record:*->weight' | 'nosort' | '<prefix>absent:*'
get = GET ('#' | '<prefix>weight:*' | '<prefix>record:*->weight' | '<prefix>record:*->' | '<prefix>fixed')
options = {[LIMIT index index] [get...] [ASC | DESC]}
store = [STORE @sorted:result]

2:RPUSH @sorted:list number...
2:SADD @sorted:set number...
2:ZADD @sorted:zset (0~3 number)...
RPUSH @sorted:words ('a' | 'B' | 'ab' | '' | '\xff' | 10 | 9)...
(3:DEL (@sorted:list | @sorted:set | @sorted:words) | RPUSH @sorted:list 0~3999*)
2:SET '<prefix>weight:<0~5>' (9:-3~9 | 'x')
2:HSET '<prefix>record:<0~5>' 'weight' -3~9
6:(3:SORT | SORT_RO) (3:ordered | @sorted:set) {options [ALPHA] store}
6:(3:SORT | SORT_RO) ordered {options (BY weight) store}
SORT @sorted:set BY '<prefix>weight:*' options store; EXISTS same
DEL @sorted:few; RPUSH same {1 2 3}; MSET '<prefix>name:1' 'z' '<prefix>name:2' 10 '<prefix>name:3' 9;
    SORT same BY '<prefix>name:*' ALPHA options store
"""
