-- Builds what scripts see. Nothing that outlives a script can be changed by it, and nothing that
-- catches errors can outlast a stop.

local helpers = ...
local caught, locate, check = helpers.caught, helpers.locate, helpers.check
local error, next, pairs, pcall, xpcall, type = error, next, pairs, pcall, xpcall, type
local rawget, rawset, setmetatable, tonumber, tostring = rawget, rawset, setmetatable, tonumber, tostring
local unpack, insert, concat, collectgarbage = unpack, table.insert, table.concat, collectgarbage
local create, resume, loadstring = coroutine.create, coroutine.resume, loadstring

-- Lua 5.1 has no read-only tables, so scripts get empty ones that lead to the real ones.
local READ_ONLY = "Attempt to modify a readonly table"
local metatable_of = {}

local function refuse_write()
  error(READ_ONLY, 2)
end

local hidden = {}
local function read_only(real, view)
  view = view or {}
  metatable_of[view] = { __index = real, __newindex = refuse_write, __metatable = hidden }
  return setmetatable(view, metatable_of[view])
end
read_only({}, hidden)

local strict = {
  __index = function(_, name)
    error("Script attempted to access nonexistent global variable '" .. tostring(name) .. "'", 2)
  end,
}

local function copy(from, is_wanted)
  local to = {}
  for name, value in pairs(from) do
    if is_wanted(name) then to[name] = value end
  end
  return to
end

local function one_of(names)
  local set = {}
  for name in names:gmatch("%S+") do set[name] = true end
  return function(name) return set[name] end
end

local base = copy(_G, one_of([[
  _VERSION assert error gcinfo getmetatable ipairs loadstring next rawequal select tonumber tostring type
]]))

function base.rawset(t, ...)
  if metatable_of[t] then error(READ_ONLY, 0) end
  return rawset(t, ...)
end

function base.setmetatable(t, ...)
  if metatable_of[t] then error(READ_ONLY, 0) end
  return setmetatable(t, ...)
end

function table.insert(t, ...)
  if metatable_of[t] then error(READ_ONLY, 0) end
  return insert(t, ...)
end

function base.rawget(t, ...)
  local metatable = metatable_of[t]
  return rawget(metatable and metatable.__index or t, ...)
end

function base.pairs(t)
  local metatable = metatable_of[t]
  if not metatable then return pairs(t) end
  return function(_, key) return next(metatable.__index, key) end, t, nil
end

-- Lua's own count of the results overflows for such bounds.
local function is_huge(bound)
  bound = tonumber(bound) or 0
  return not (bound > -2 ^ 30 and bound < 2 ^ 30)
end

function base.unpack(t, first, last)
  if first and is_huge(first) or last and is_huge(last) then error("too many results to unpack") end
  return unpack(t, first, last)
end

function base.collectgarbage(option, ...)
  if option == "stop" or option == "restart" or option == "setpause" or option == "setstepmul" then
    return 0
  end
  check()
  return collectgarbage(option, ...)
end

function base.load(read, name)
  local pieces = {}
  for piece in read do
    if piece == "" then break end
    pieces[#pieces + 1] = piece
  end
  return loadstring(concat(pieces), name or "=(load)")
end

local function after_pcall(ok, ...)
  if ok then return true, ... end
  local problem = caught(...)
  if type(problem) == "table" and type(rawget(problem, "err")) == "string" then problem = problem.err end
  return false, problem
end

function base.pcall(...)
  return after_pcall(pcall(...))
end

-- The handler runs after the stack has unwound. Before that, the instruction hook may be off.
local function after_xpcall(handler, ok, ...)
  if ok then return true, ... end
  local _, result = pcall(handler, caught(...))
  return false, caught(result)
end

function base.xpcall(body, handler)
  return after_xpcall(handler, pcall(body))
end

local function after_resume(ok, ...)
  if ok then return true, ... end
  return false, caught(...)
end

-- Each coroutine counts instructions from zero, so a tree of short ones would never meet the hook.
local function checked_resume(...)
  check()
  return after_resume(resume(...))
end
coroutine.resume = checked_resume

local function after_wrapped(ok, ...)
  if ok then return ... end
  error((...), 0)
end

function coroutine.wrap(body)
  local thread = create(body)
  return function(...) return after_wrapped(checked_resume(thread, ...)) end
end

local next_match = string.next_match
string.next_match = nil

function string.gmatch(text, pattern)
  -- Starting past the end finds nothing, but checks the arguments.
  local gmatch = next_match
  gmatch(text, pattern, 2 ^ 40)
  local at = 0
  local function advance(to, ...)
    at = to or at
    return ...
  end
  return function() return advance(next_match(text, pattern, at)) end
end
string.gfind = string.gmatch

getmetatable("").__metatable = read_only({ __index = read_only(string) })
for name in ("bit cjson cmsgpack coroutine math os string struct table"):gmatch("%S+") do
  base[name] = read_only(_G[name])
end

local environment = read_only()
local scope = metatable_of[environment]
base._G = environment

local function globals(from, api)
  local all = copy(from, type)
  all.redis = read_only(api)
  return setmetatable(all, strict)
end

local for_scripts = globals(base, copy(redis, function(name) return name ~= "register_function" end))
local for_functions = globals(base, copy(redis, function(name)
  return name ~= "register_function" and name ~= "replicate_commands"
end))
local for_loading = globals({}, setmetatable(copy(redis, one_of([[
  register_function log LOG_DEBUG LOG_VERBOSE LOG_NOTICE LOG_WARNING REDIS_VERSION REDIS_VERSION_NUM
]])), strict))

local function run_script(script, keys, argv)
  scope.__index, for_scripts.KEYS, for_scripts.ARGV = for_scripts, keys, argv
  local ok, result = xpcall(script, locate)
  for_scripts.KEYS, for_scripts.ARGV = false, false
  return ok, result
end

local function run_function(callback, keys, argv)
  scope.__index = for_functions
  return xpcall(function() return (callback(keys, argv)) end, locate)
end

local function load_library(library)
  scope.__index = for_loading
  return xpcall(library, locate)
end

return environment, run_script, run_function, load_library
