"""Lua scripts: commands called from them, and the conversion of values both ways."""

GRAMMAR = r"""
result = 1 | -7.9 | 'nil' | 'true' | 'false' | '"text"' | '{}' | '{1, "a", {2, false}, nil, 3}'
    | '{ok="FINE"}'
    | '{err="WRONG thing"}' | '{double=1.5}' | '{map={a=1}}' | '{set={a=true}}' | 'KEYS' | 'ARGV' | '#ARGV'
    | 'redis.status_reply("A")' | 'redis.error_reply("B c")' | 'redis.sha1hex(ARGV[1] or "")'
    | 'tostring(1/3)' | 'cjson.encode(ARGV)' | 'cjson.decode("[1,2.5,null,true]")' | 'cmsgpack.pack(ARGV)'
    | '{cmsgpack.unpack(cmsgpack.pack(1, "a"))}' | 'struct.pack(">I2", 258)' | 'bit.tohex(bit.bxor(5, 255))'
digest = 'e0e1f9fabfc9d4800c877a703b823ac0578ff8db' | 'ffffffffffffffffffffffffffffffffffffffff' | 'x'

3:command
8:EVAL 'return redis.pcall(unpack(ARGV))' 1 @string:0 scriptable
3:EVAL 'redis.setresp(3) return redis.pcall(unpack(ARGV))' 1 @string:0 scriptable
2:EVAL 'return type(redis.pcall(unpack(ARGV)))' 1 @string:0 scriptable
2:EVAL_RO 'return redis.pcall(unpack(ARGV))' 1 @string:0 scriptable
6:(EVAL | EVAL_RO) 'return <result>' (9:#any... | 0 | -1 | 9 | 'x') [word...]
EVAL 'redis.call("set", KEYS[1], ARGV[1] / 3) return redis.call("get", KEYS[1])' 1 @string -9~9; STRLEN same
SCRIPT (3:LOAD 'return 1' | 3:EXISTS digest... | FLUSH [SYNC | ASYNC] | KILL | NOSUCH)
2:(EVALSHA | EVALSHA_RO) digest 0
"""
