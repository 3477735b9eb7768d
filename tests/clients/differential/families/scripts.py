"""Lua scripts and functions: commands called from them, their libraries, and values both ways."""

GRAMMAR = r"""
num = 6:-3~300 | 2:-70000~70000 | 2:'<-9~9>.<0~999>' | 2:'<-9~9>.5*2^<0~70>' | '2^<28~64>' | '-2^<28~64>'
    | '1/<1~999>' | '<1~99>e<-20~20>' | '1/0'
str = '"text"' | '""' | '"12"' | '"a/b\\"\\\\\\n\\0\\127\\255"' | 'string.rep("x", <28~34>)'
    | 'string.rep("y", <254~257>)' | 'ARGV[1]'
scalar = 4:num | 3:str | 'true' | 'false' | 'nil' | 'cjson.null'
flat = 3:scalar | '{}' | '{<scalar>, <scalar>}' | '{a=<scalar>}' | '{[<-1~14>]=<scalar>}' | '{[1.5]=1}'
data = 3:flat | '{<flat>, <flat>, <flat>}' | '{a=<flat>, b=<flat>}' | 'type'
special = '{ok=<str>}' | '{err=<str>}' | '{double=<num>}' | '{map={a=<flat>}}' | '{set={a=true}}'
    | '{big_number="12"}' | '{verbatim_string={format="md", string=<str>}}' | 'KEYS' | 'ARGV' | '#ARGV'
    | 'redis.status_reply(<scalar>)' | 'redis.error_reply(<scalar>)' | 'redis.error_reply("-B c")'
api = 'redis.sha1hex(<scalar>)' | 'redis.call("echo", <scalar>)' | 'redis.pcall(<scalar>)' | 'redis.call()'
    | 'redis.setresp(<1~4>)' | 'redis.set_repl(<2~4>)' | 'redis.log(<-1~1>, <str>)' | 'redis.call("multi")'
    | 'redis.acl_check_cmd("get", <scalar>)' | 'redis.replicate_commands()' | 'redis.call("incrby", 1)'

token = 3:('[' | ']' | '{' | '}' | ',' | ':' | '"a"') | 'true' | 'null' | 'nul' | ' ' | '"' | '-'
    | 'x' | -9~99
    | '1.5e3' | '1e' | '0x1F' | '+1' | '007' | '-inf' | '"\\u00e9\\n"' | '"\\ud83d\\ude00"'
    | '"\\ud83d"' | '"\\q"'
json = '<token>' | '[<token>]' | '[<token>,<token>]' | '{"a":<token>}' | '<token><token><token><token>'
option = 4:'' | 'c.encode_sparse_array(true)' | 'c.encode_sparse_array(false, <0~3>, <0~9>)'
    | 'c.encode_number_precision(<0~15>)' | 'c.encode_max_depth(<0~2>)' | 'c.encode_invalid_numbers("null")'
    | 'c.encode_invalid_numbers(true)' | 'c.decode_invalid_numbers(false)' | 'c.decode_max_depth(1)'
    | 'c.decode_array_with_array_mt("on")'
packed = 'cmsgpack.pack(<data>, <data>)' | 'string.char(<128~255>, <0~3>, <0~255>, <0~255>, <0~255>)'
msgpack = 2:packed | '{cmsgpack.unpack(<packed>)}' | '{cmsgpack.unpack_one(<packed>, <-1~4>)}'
    | '{cmsgpack.unpack_limit(<packed>, <0~2>, <0~2>)}'
field = 'b' | 'B' | 'h' | 'H' | 'l' | 'L' | 'i' | 'I<1~8>' | 'i<1~8>' | 'f' | 'd' | 's' | 'c<0~3>'
    | 'xb' | '?b'
order = 2:'' | '>' | '\x3c' | '!' | '>!<1~4>'
layout = '"<order><field><field>"'
item = 4:-300~300 | '2^<7~52>' | '-2^<7~52>' | '1.5' | str
record = 'struct.pack(<layout>, <item>, <item>)' | 'struct.size(<layout>)'
    | '{struct.unpack(<layout>, "\\2\\0\\255\\128abc\\0defghijklmnop", <0~9>)}'
binary = 'band' | 'bor' | 'bxor' | 'lshift' | 'rshift' | 'arshift' | 'rol' | 'ror' | 'tohex'
unary = 'tobit' | 'bnot' | 'bswap' | 'tohex'
bits = 4:'bit.<binary>(<num>, <-40~40>)' | 2:'bit.<unary>(<scalar>)'

class = 3:('a' | 'b' | '.' | '%a' | '%d' | '%s' | '%W') | '[a-c]' | '[^%d ]' | '[]a-]' | '%.' | '%z' | '%p'
times = 3:'' | '*' | '+' | '-' | '?'
piece = 8:'<class><times>' | 3:'(<class><times>)' | 2:'' | '()' | '%b()' | '%f[%w]' | '%1' | '^' | '$'
    | ('(' | ')' | '[' | '%' | '%b' | '%f')
pattern = '"<piece><piece><piece>"' | '"<piece>"' | '"^<piece><piece>"'
subject = '"aab 12 (a(b)) c.b-a"' | '"abba\\0 ]"' | '""' | 1221
swap = '"%0%%"' | '"-%1%2"' | '""' | 7 | '{a="A", b=false, [1]={}}' | 'string.upper' | 'nil'
    | 'function(a, b) return b end' | 'function() error({err="MINE it"}) end'
text = '{string.find(<subject>, <pattern>, <-4~25>)}' | '{string.find(<subject>, <pattern>)}'
    | '{string.find(<subject>, <pattern>, 1, true)}' | '{string.match(<subject>, <pattern>)}'
    | '{string.gsub(<subject>, <pattern>, <swap>)}' | '{string.gsub(<subject>, <pattern>, "_", <-1~2>)}'

result = 2:data | 2:special | 2:api | 2:msgpack | 2:record | bits | 4:text | 'tostring(<num>)' | '{<special>}'
fault = 'error(<num>)' | 'error("it")' | 'error()'
    | 'error({err="MINE it"})' | 'error({})' | 'x = 1' | 'local a = x' | 'string.x = 1'
    | 'redis.call("nosuch")' | 'redis.call("incrby", KEYS[1], "x")' | 'cjson.decode("")' | 'pairs(nil)'
    | 'table.insert(1, 2)' | 'rawset(_G, 1, 1)' | 'local a = {} .. 1'
caught = 'error("it")' | 'error({err="MINE it"})' | 'redis.call("nosuch")' | 'cjson.decode("")'
    | 'return 1, 2'
flag = 'no-writes' | 'allow-oom' | 'allow-stale' | 'no-cluster' | 'allow-cross-slot-keys' | 'nosuch'
shebang = 4:'#!lua flags=<flag>' | '#!lua' | '#!lua flags=no-writes,<flag>' | '#!lua x' | '#!js'
digest = 'e0e1f9fabfc9d4800c877a703b823ac0578ff8db' | 'ffffffffffffffffffffffffffffffffffffffff' | 'x'
name = 4:'f' | 4:'g' | 'F' | 'a-b'
counter = 'function(keys) return redis.call("incr", keys[1]) end'
register = 3:'redis.register_function("<name>", function(KEYS, ARGV) return <result> end)'
    | 'redis.register_function("<name>", function(KEYS, ARGV) <fault> end)'
    | 3:'redis.register_function{function_name="<name>", flags={"<flag>"}, description=1, callback=<counter>}'
    | ('' | 'redis.call("ping")' | 'redis.register_function(<0~1>)' | '+')
library = 8:'#!lua name=l<0~1>\n<register>' | '#!lua\n<register>' | '#!js name=l0\n' | 'return'

3:command
8:EVAL 'return redis.pcall(unpack(ARGV))' 1 @string:0 scriptable
3:EVAL 'redis.setresp(3) return redis.pcall(unpack(ARGV))' 1 @string:0 scriptable
2:EVAL 'return type(redis.pcall(unpack(ARGV)))' 1 @string:0 scriptable
2:EVAL_RO 'return redis.pcall(unpack(ARGV))' 1 @string:0 scriptable
16:(EVAL | EVAL_RO) 'return <result>' (19:#any... | 0 | -1 | 9 | 'x') [word...]
EVAL 'redis.setresp(3) return {<data>, <special>}' 0
3:EVAL 'local c = cjson.new() <option> return c.encode(<data>)' 0
3:EVAL 'local c = cjson.new() <option> return c.encode(c.decode(ARGV[1]))' 0 json
EVAL 'local t = {} for a, b in string.gmatch(<subject>, <pattern>) do t[#t + 1] = {a, b} end return t' 0
EVAL 'math.randomseed(<-9~99>) return {math.random(<0~99>), math.random(-5, 5), tostring(math.random())}' 0
2:EVAL '\n<fault>' 1 @string
EVAL ('return {pcall(function() <caught> end)}' | 'return {xpcall(function() <caught> end, type)}'
    | 'return {coroutine.resume(coroutine.create(function() <caught> end))}') 0
2:(EVAL | EVAL_RO) '<shebang>\nreturn redis.call("incr", KEYS[1])' 1 @string
EVAL 'redis.call("set", KEYS[1], ARGV[1] / 3) return redis.call("get", KEYS[1])' 1 @string -9~9; STRLEN same
MULTI; EVAL 'return redis.call("incr", KEYS[1])' 1 @string; EVAL '<fault>' 1 same; GET same; EXEC
SCRIPT (3:LOAD 'return 1' | 3:EXISTS digest... | 2:FLUSH [SYNC | ASYNC] | KILL | NOSUCH)
2:(EVALSHA | EVALSHA_RO) digest 0
3:FUNCTION LOAD [REPLACE] library
3:(3:FCALL | FCALL_RO) name (9:1 @string | -1 | 9 | 'x') [word...]
FUNCTION (3:DELETE 'l<0~1>' | FLUSH [SYNC | ASYNC] | STATS | KILL | 3:LIST LIBRARYNAME 'l<0~1>' [WITHCODE])
"""
