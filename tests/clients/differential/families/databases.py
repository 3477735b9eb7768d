"""Numbered databases. Each rule ends in database 0."""

GRAMMAR = r"""
db = 30:0~2 | 15 | -1 | 'x' | 2147483648

6:command
6:SELECT db; (command;)... SELECT 0
4:MOVE any db
3:COPY any twin {(DB db) [REPLACE]}
2:SELECT db; (MOVE any db | COPY any twin DB db [REPLACE]); SELECT 0
SWAPDB db db
2:SELECT db; (4:DBSIZE | 2:KEYS '*' | 2:SCAN 0 | RANDOMKEY | FLUSHDB [SYNC | ASYNC]); SELECT 0
WATCH any; (SWAPDB db db | MOVE same db); MULTI; EXISTS same; EXEC
MULTI; SELECT 0~2; command; SELECT 0; command; EXEC
"""
