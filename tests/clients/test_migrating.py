"""DUMP, RESTORE, `seawall import` and `seawall export`, judged by what Redis itself holds."""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from differential.compare import Comparison
from harness import servers
from harness.resp import Connection, is_error

FILES = sorted(Path(os.environ.get("RDB_FILES", "absent")).glob("*.rdb"))
VALKEY = os.environ.get("VALKEY_SERVER")
PEERS = ["redis", pytest.param("valkey", marks=pytest.mark.skipif(not VALKEY, reason="no VALKEY_SERVER"))]
FAR = 4_000_000_000_000
LIBRARY = "#!lua name=lib\nredis.register_function('one', function() return 1 end)"


@contextmanager
def peer(name, *flags):
    port = servers.free_ports(1)
    program = VALKEY if name == "valkey" else servers.redis_program("redis-server")
    with servers.running(program, "--port", port, "--bind", "127.0.0.1", "--save", "", *flags):
        servers.wait_until("it has loaded", lambda: servers.answers(port, "DBSIZE"))
        yield port


def loading(name, file):
    return peer(name, "--dir", file.parent, "--dbfilename", file.name, "--sanitize-dump-payload", "yes")


def seawall(*words, code=0):
    done = subprocess.run([servers.SEAWALL, *map(str, words)], capture_output=True, text=True, timeout=120)
    assert done.returncode == code, done.stderr
    return done.stdout + done.stderr


def at(port):
    return f"127.0.0.1:{port}"


def run(port, *commands):
    with Connection(port) as connection:
        for command in commands:
            reply = connection.call(*(command.split() if isinstance(command, str) else command))
            assert not is_error(reply), (command[:3], reply)
        return reply


def fill(port, large=3000):
    for size in (3, large):
        words = [f"{n:060}" if size > 3 else n * -70000 for n in range(size)]
        pairs = [x for n, word in enumerate(words) for x in (n * 1.5 - 2, word)]
        run(
            port,
            ["SET", f"text{size}", os.urandom(100 * size), "PXAT", FAR],
            ["SET", f"lzf{size}", "ab" * 100 * size],
            ["RPUSH", f"list{size}", *words, 2**40, "x" * 16378, "y"],
            ["SADD", f"set{size}", *words],
            ["ZADD", f"zset{size}", *pairs, "-inf", "low"],
            ["HSET", f"hash{size}", *pairs],
            ["HSET", f"fields{size}", *pairs, "last", 1],
            f"HPEXPIREAT fields{size} {FAR + 7} FIELDS 2 -2.0 last",
            *(
                f"XADD stream{size} {n + 1}-{9 - n % 7} f{n % 40 // 38} {word}"
                for n, word in enumerate(words)
            ),
            ["XADD", f"stream{size}", "9999-0", "edge", "x" * 16378, "more", ""],
            f"XGROUP CREATE stream{size} group 0",
            f"XGROUP CREATE stream{size} unread $",
            f"XGROUP CREATECONSUMER stream{size} group idle",
            f"XREADGROUP GROUP group reader COUNT {size - 1} STREAMS stream{size} >",
            f"XDEL stream{size} 2-8",
        )
    run(
        port,
        "SET number -129",
        ["SET", "", ""],
        "SADD words a b",
        "PFADD counted a b",
        ["FUNCTION", "LOAD", LIBRARY],
    )
    run(port, "XGROUP CREATE empty group $ MKSTREAM", "SELECT 1", "SET one 1", "SELECT 2", "RPUSH two a b")


def assert_same(ours, theirs, cluster=False):
    with Comparison(ours, theirs, 2, cluster) as comparison:
        for mismatch in comparison.compare_everything():
            pytest.fail(str(mismatch))


@pytest.fixture(scope="module")
def running_node():
    with servers.node() as port:
        yield port


@pytest.fixture
def node(running_node):
    run(running_node, "FLUSHALL", "FUNCTION FLUSH")
    return running_node


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_public_file_imports_as_redis_loads_it(node, file, tmp_path):
    seawall("import", file, "--to", at(node))
    with loading("redis", Path(shutil.copy(file, tmp_path))) as theirs:
        assert_same(node, theirs)


@pytest.mark.parametrize("name", PEERS)
def test_every_type_goes_into_a_cluster_and_out_again(name, cluster, node, tmp_path):
    primary, replica = cluster.shards()[0]
    with peer(name, "--dir", tmp_path) as theirs:
        fill(theirs)
        run(theirs, "SAVE")
        seawall("import", tmp_path / "dump.rdb", "--to", at(replica), "--replace")
        assert_same(cluster.proxy, theirs)
        run(cluster.proxy, "WAIT 1 0")
        for shard in range(3):
            cluster.admin("failover", shard)
        seawall("export", tmp_path / "out.rdb", "--from", at(primary), "--format", name)
        with loading(name, tmp_path / "out.rdb") as loaded:
            assert_same(loaded, theirs)
            assert run(loaded, "FCALL one 0") == 1
        seawall("export", tmp_path / "all.seawall", "--from", at(cluster.proxy))
        seawall("import", tmp_path / "all.seawall", "--to", at(node))
        assert_same(node, theirs)


@pytest.mark.parametrize("name", PEERS)
def test_payloads_go_both_ways(name, node):
    with peer(name) as theirs:
        fill(theirs)
        run(theirs, "SELECT 1", "FLUSHDB", "SELECT 2", "FLUSHDB")
        keys = run(theirs, "KEYS *")
        for source, target in ((theirs, node), (node, theirs)):
            for key in keys:
                deadline, payload = max(0, run(source, ["PEXPIRETIME", key])), run(source, ["DUMP", key])
                # Valkey has a format of its own for the deadlines of fields.
                if not (name == "valkey" and source == node and key.startswith(b"fields")):
                    run(target, ["RESTORE", key, deadline, payload, "ABSTTL", "REPLACE"])
            assert_same(node, theirs)


def test_what_cannot_be_carried_is_named_and_the_rest_arrives(node, tmp_path):
    with peer("redis", "--dir", tmp_path, "--databases", 20) as theirs:
        run(theirs, "VADD vectors VALUES 2 1 1 a", "ARINSERT array 1 1.5 x", "SET taken new", "SET plain 1")
        run(theirs, "XADD s IDMP p i * a b", "XGROUP CREATE s g 0", "XREADGROUP GROUP g c STREAMS s >")
        run(theirs, ["XNACK", "s", "g", "FAIL", "IDS", 1, run(theirs, "XRANGE s - +")[0][0]])
        run(theirs, "SELECT 17", "SET far 1", "SAVE")
    run(node, "SET taken old")
    said = seawall("import", tmp_path / "dump.rdb", "--to", at(node), code=1)
    for key in ("vectors", "array", "taken", "far"):
        assert f'not carried: "{key}"' in said
    assert "module type vectorset" in said
    assert 'left out of "s"' in said
    assert run(node, "MGET taken plain") == [b"old", b"1"]
    assert run(node, "XPENDING s g")[0] == 1


WRITES = [
    "INCR number",
    "MSET a 1 b 2 c 3",
    "DEL a c",
    "RENAME hash3 moved",
    "HINCRBYFLOAT fields3 last 1.5",
    f"HSETEX fields3 PXAT {FAR} FIELDS 1 new 1",
    "LMOVE list3 other LEFT RIGHT",
    "SUNIONSTORE union set3 words",
    "SMOVE words set3 a",
    "COPY zset3 copied DB 1",
    "MOVE lzf3 2",
    "XADD stream3 * a b",
    "XREADGROUP GROUP group late STREAMS stream3 >",
    f"PEXPIREAT b {FAR}",
]


@contextmanager
def following(url, port, log):
    with log.open("w") as output:
        command = [servers.SEAWALL, "import", url, "--to", at(port), "--follow"]
        process = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        servers.wait_until("it follows", lambda: "bytes behind" in log.read_text() or process.poll())
        yield
        process.terminate()
        assert process.wait(60) == 0
    finally:
        process.kill()
        print(log.read_text())


@pytest.mark.parametrize("name", PEERS)
def test_a_follower_mirrors_writes_through_broken_links(name, cluster, tmp_path):
    log, flags = tmp_path / "log", ("--repl-diskless-sync-delay", 0, "--repl-backlog-size", "16kb")
    with peer(name, *flags) as theirs:
        fill(theirs, large=4)
        run(theirs, "ACL SETUSER copier on >s3cret@ +@all ~*")
        refusal = seawall("import", f"redis://copier:wr0ng@{at(theirs)}", "--to", at(cluster.proxy), code=1)
        assert "refused" in refusal
        assert "wr0ng" not in refusal
        with following(f"redis://copier:s3cret%40@{at(theirs)}", cluster.shards()[0][0], log):
            run(theirs, "CLIENT KILL TYPE replica", "INCR number")
            servers.wait_until("it resumes", lambda: "resumed" in log.read_text())
            flood = [["SET", "flood", "x" * 20000]] * 100
            run(theirs, "CLIENT KILL TYPE replica", "DEL counted", *flood)
            servers.wait_until("it copies again", lambda: "copied again" in log.read_text())
            assert run(theirs, "INCR number", "WAIT 1 15000") == 1
            run(theirs, *WRITES)
        assert "s3cret" not in log.read_text()
        assert_same(cluster.proxy, theirs)


def test_a_redis_cluster_is_followed_shard_by_shard(node, tmp_path):
    with ExitStack() as stack:
        flags = ("--cluster-enabled", "yes", "--repl-diskless-sync", "no", "--cluster-port")
        buses = servers.free_ports(2)
        one, two = (stack.enter_context(peer("redis", *flags, buses + n)) for n in range(2))
        run(one, "CLUSTER ADDSLOTSRANGE 0 8191", f"CLUSTER MEET 127.0.0.1 {two} {buses + 1}")
        run(two, "CLUSTER ADDSLOTSRANGE 8192 16383")
        servers.wait_until(
            "it forms",
            lambda: servers.answers(one, "SET", "b", "1") and servers.answers(two, "SET", "a", "2"),
        )
        with following(f"redis://{at(one)}", node, tmp_path / "log"):
            assert run(node, "MGET a b") == [b"2", b"1"]
            run(one, "FLUSHALL", "SET c 3")
            run(two, "INCR a")
        assert run(node, "MGET a c") == [b"3", b"3"]
        assert run(node, "EXISTS b") == 0
