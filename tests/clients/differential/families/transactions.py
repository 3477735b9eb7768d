"""MULTI, EXEC and WATCH."""

GRAMMAR = r"""
body = (command;)...
touch = DEL same | PERSIST same | EXPIRE same seconds | TYPE same | RENAME same twin | COPY twin same REPLACE

4:command
8:MULTI; body (9:EXEC | DISCARD)
MULTI; [body] (MULTI | WATCH any | UNWATCH | NOSUCH 1 | GET | PING | ECHO word); [body] EXEC
4:WATCH any...; [body] [UNWATCH;] MULTI; body EXEC
3:WATCH any; touch; MULTI; [body] EXEC
2:WATCH @string; (SET same word [NX | XX] | INCR same | APPEND same '' | GETEX same); MULTI; GET same; EXEC
SET @string 1 PX 1; PAUSE; WATCH same; MULTI; GET same; EXEC
WATCH any; PEXPIRE same 1; PAUSE; MULTI; EXISTS same; EXEC; EXISTS same
(EXEC | DISCARD | UNWATCH | WATCH)
"""
