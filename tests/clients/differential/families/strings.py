"""Strings and counters.

The first digest is that of the value `a`. Redis answers twice to a SET with GET and a malformed digest,
so that form stands in a rule of two commands, which is never damaged.
"""

GRAMMAR = r"""
key = @string
text = 30:value | huge
digest = 4:'e6c632b61e964e1f' | 'E6C632B61E964E1F' | 0000000000000000
condition = (IFEQ | IFNE) word
offset = 12:0~12 | 2:2040~2056 | 65530~65540 | 131072 | -1 | 536870912 | 9223372036854775807 | unparsable
position = 4:index | -70000~70000
letters = 'a' | 'b' | 'c' | 'ab' | 'abc' | '\x00'
phrase = '<letters><letters><letters><letters><letters><letters>' | ''

4:SET key text
6:SET key text {[NX | XX | condition] [GET] [lifetime | KEEPTTL]}
SET key word (NX | XX | GET | KEEPTTL | lifetime | condition)...
2:SET key integer
SETNX key text
SETEX key seconds text
PSETEX key milliseconds text
3:GET key
GETSET key text
GETDEL key
2:GETEX key [3:lifetime | PERSIST] [lifetime | PERSIST]
SET key word {((IFDEQ | IFDNE) digest) [GET] [lifetime | KEEPTTL]}; DIGEST same
SET key word (IFDEQ | IFDNE) (digest | 'abc')
2:DELEX key [2:condition | (IFDEQ | IFDNE) (4:digest | 'abc')]
DIGEST key
MGET key...
MSET (key text)...
MSETNX (key text)...
2:MSETEX #(key text)... {[NX | XX] [lifetime | KEEPTTL]}
MSETEX integer key word (NX | XX | KEEPTTL | lifetime)...
3:APPEND key text
STRLEN key
2:(GETRANGE | SUBSTR) key position position
3:SETRANGE key offset text
2:(INCR | DECR) key
3:(INCRBY | DECRBY) key integer
2:INCRBYFLOAT key float
SET @phrase phrase
2:LCS @phrase @phrase {[LEN] [IDX] [MINMATCHLEN integer] [WITHMATCHLEN]}
"""
