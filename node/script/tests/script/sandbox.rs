//! What a script cannot do: outlast a stop, exhaust the node, or leave a trace for the next one.

use super::*;

#[test]
fn nothing_outlasts_a_stop() {
    let mut worker = Worker { patience: 20, ..Worker::new() };
    for body in [
        "spin()",
        "while true do pcall(spin) end",
        "while true do xpcall(spin, spin) end",
        "xpcall(error, spin)",
        "while true do coroutine.resume(coroutine.create(spin)) end",
        "while true do pcall(coroutine.wrap(spin)) end",
        "local function tree(n) for i = 1, n > 0 and 2 or 0 do coroutine.wrap(tree)(n - 1) end end tree(50)",
        "local function deep() while true do pcall(deep) end end deep()",
        "while true do load(spin) end",
        "while true do pcall(string.gsub, 'a', 'a', spin) end",
        "table.sort({2, 1}, spin)",
        "pcall(spin) redis.call('echo', 1) return 1",
        "return ('a'):rep(200):find(('.-'):rep(50) .. 'b')",
        "local t = {} for i = 1, 60 do t = {t, t} end return t",
        "local t = {} for i = 1, 60 do t = {t, t} end return cjson.encode(t)",
        "local t = {} for i = 1, 50 do t[i] = t end return cmsgpack.pack(t)",
    ] {
        assert_eq!(
            worker.eval(&format!("local function spin() while true do end end {body}")),
            "STOPPED",
            "{body}"
        );
        assert_eq!(worker.eval("return redis.call('echo', 'next')"), "$4 next", "after {body}");
    }
}

#[test]
fn a_script_pauses_inside_pcall_and_coroutines_and_goes_on() {
    let sum = "local function sum() local n = 0 for i = 1, 1e5 do n = n + i end return n end";
    assert_eq!(
        Worker::new().eval(&format!("{sum} return {{pcall(coroutine.wrap(sum))}}")),
        "*2 :1 :5000050000"
    );
}

#[test]
fn a_paused_script_can_be_abandoned_or_dropped() {
    let mut worker = Worker::new();
    let script = worker.engine.find(&worker.catalog, Name::Body(b"while true do end")).unwrap();
    let mut host = Echo { reply: Reply::default(), patience: usize::MAX };
    assert!(matches!(worker.engine.start(&script, Args::EMPTY, Args::EMPTY, &mut host), Progress::Paused));
    worker.engine.abandon();
    assert_eq!(worker.eval("return 7"), ":7");
    assert!(matches!(worker.engine.start(&script, Args::EMPTY, Args::EMPTY, &mut host), Progress::Paused));
}

#[test]
fn each_limit_gives_an_error_and_the_next_script_runs() {
    let mut worker = Worker::new();
    for (body, error) in [
        ("local s = 'a' while true do s = s .. s end", "not enough memory"),
        (
            "local t, s = {}, ('a'):rep(1e6) for i = 1, 1e4 do t[i] = redis.call('echo', s .. i) end",
            "not enough memory",
        ),
        ("local t, s = {}, ('a'):rep(1e6) for i = 1, 1e4 do t[i] = s end return t", "not enough memory"),
        (
            "local t, s = {}, ('a'):rep(1e6) for i = 1, 1e4 do t[i] = s end cmsgpack.pack(t)",
            "not enough memory",
        ),
        ("local function f() return 1 + f() end f()", "stack overflow"),
        ("local function f() return (('a'):gsub('a', f)) end f()", "stack overflow"),
        ("local function f() return (coroutine.wrap(f)()) end f()", "stack overflow"),
        ("local t = {} t[1] = t return t", "reached lua stack limit"),
        ("local t = {} t.t = t cjson.encode_max_depth(1e9) cjson.encode(t)", "excessive nesting (1001)"),
        ("cjson.decode_max_depth(1e9) cjson.decode(('{\"a\":'):rep(1e5))", "nested data structures (1001)"),
        ("cmsgpack.unpack(('\\145'):rep(1e5))", "cannot nest deeper"),
        ("cmsgpack.unpack(('\\161a'):rep(1e5))", "too many return values"),
        ("struct.unpack(('c1'):rep(1e5), ('a'):rep(1e5))", "stack overflow"),
        ("return ('a'):rep(1e5):find(('a?'):rep(1e5))", "pattern too complex"),
        ("return unpack({}, -2 ^ 31, 2 ^ 31 - 1)", "too many results"),
        (&format!("return {}", "(".repeat(5000)), "too many syntax levels"),
        (&" ".repeat(1 << 21), "cannot exceed 1 MiB"),
    ] {
        let reply = worker.eval(body);
        assert!(reply.contains(error), "{body:.100}: {reply:.200}");
        assert_eq!(worker.eval("return 7"), ":7");
    }
}

#[test]
fn a_command_takes_as_many_words_as_lua_can_unpack() {
    let body = "local t = {} for i = 1, 7900 do t[i] = 'w' .. i end return redis.call('echo', unpack(t))";
    assert_eq!(Worker::new().eval(body), "$5 w7900");
}

#[test]
fn nothing_shared_can_be_changed() {
    let mut worker = Worker::new();
    for table in
        ["_G", "redis", "string", "cjson", "getmetatable(_G)", "getmetatable('')", "getmetatable('').__index"]
    {
        for change in ["t.x = 1", "rawset(t, 'x', 1)", "setmetatable(t, nil)", "table.insert(t, 1)"] {
            let reply = worker.eval(&format!("local t = {table} {change}"));
            assert!(reply.ends_with("Attempt to modify a readonly table"), "{table}, {change}: {reply}");
        }
    }
    assert!(worker.eval("select(2, pairs(redis)).call = 1").ends_with("readonly table"));
    assert!(worker.eval("loadstring('x = 1')()").ends_with("readonly table"));
    for name in ["dofile", "loadfile", "getfenv", "setfenv", "newproxy", "require", "io", "debug", "print"] {
        assert!(worker.eval(&format!("return {name}")).contains("nonexistent global variable"), "{name}");
    }
    assert_eq!(worker.eval("return (loadstring(string.dump(function() end)))"), "$-1");
    assert!(worker.eval("\x1bLua").contains("binary chunk"));
}

#[test]
fn settings_end_with_their_script() {
    let mut worker = Worker::new();
    let (probe, draw) = ("return {cjson.encode(1 / 3), false}", "return math.random(1e9)");
    let before = worker.eval(probe);
    assert_ne!(worker.eval(&format!("cjson.encode_number_precision(2) redis.setresp(3) {probe}")), before);
    assert_eq!(worker.eval(probe), before);
    let [first, second] =
        [(); 2].map(|()| [worker.eval(&format!("math.randomseed(7) {draw}")), worker.eval(draw)]);
    assert!(first[0] == second[0] && first[1] != second[1], "{first:?} {second:?}");
}

#[test]
fn a_function_that_hoards_memory_starts_afresh() {
    let mut worker = Worker::new();
    let library =
        "#!lua name=l\nlocal kept, piece = {}, ('a'):rep(1e6) redis.register_function('f', function()
        for i = 1, 50 do kept[#kept + 1] = piece .. #kept end return #kept end)";
    let library = worker.engine.read_library(library.as_bytes()).unwrap();
    worker.catalog.lock().add_libraries(vec![library], seawall_script::Policy::Append).unwrap();
    assert_eq!([(); 4].map(|()| worker.run(Name::Function(b"f"))), [":50", ":100", ":150", ":50"]);
}
