"""Commands on keys of any type, and expiry. `PAUSE` lets a lifetime of 1 ms run out."""

GRAMMAR = r"""
when = [NX | XX | GT | LT] [NX | XX | GT | LT]
type = 'string' | 'hash' | 'list' | 'set' | 'zset' | 'stream' | 'STRING'
payload = 'damaged' | 3:'\x00\x01\x76\x06\x00\x07\xe5\xa6\x32\xec\x6d\xb6\x5d'
    | 3:'\x01\x02\x01\x61\xc0\x07\x06\x00\xc6\xac\x08\xcd\x05\x1e\xfa\xc7'
    | '\x08\x01\x61\x06\x00\xb2\x68\x26\x9e\x75\x69\x3f\xa4'

6:SET @string value [lifetime]
3:(HSET @hash word value | RPUSH @list value | SADD @set word | ZADD @zset 1 word | XADD @stream '1-*' 'f' 1)
2:(DEL | UNLINK) any...
2:(EXISTS | TOUCH) any...
TYPE any
2:EXPIRE any seconds when
2:PEXPIRE any milliseconds when
2:EXPIREAT any at_seconds when
2:PEXPIREAT any at_milliseconds when
4:(TTL | PTTL | EXPIRETIME | PEXPIRETIME) any
PERSIST any
2:(RENAME | RENAMENX) any twin
2:COPY any twin [REPLACE]
(RENAME | RENAMENX | COPY) any stranger
3:DUMP any
2:RESTORE any (0 | 0 | -1 | milliseconds) payload {[REPLACE] [IDLETIME (5 | -1)] [FREQ (5 | 256)]}
RESTORE any (1 | at_milliseconds) payload ABSTTL [REPLACE]
OBJECT (REFCOUNT | IDLETIME | ENCODING | NOSUCH) any
KEYS glob
SCAN scan [TYPE type]
RANDOMKEY
DBSIZE
PEXPIRE any 1; PAUSE; (GET same | TTL same | TYPE same | DEL same | PERSIST same | KEYS '*' | SCAN 0
    | RENAME same twin | EXPIRE same seconds); EXISTS same
SET @string word PX 1; PAUSE; (INCR same | APPEND same word | SET same word (NX | XX | KEEPTTL)); TTL same
(30:DBSIZE | (FLUSHDB | FLUSHALL) [SYNC | ASYNC])
"""
