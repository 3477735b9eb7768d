"""Read-through, its limits, and `seawall warm`."""

import json
import resource
import time
from contextlib import ExitStack

import pytest

from databases import PASSWORD
from deployments import call, counter, rule
from harness.resp import Connection, Typed, is_error
from harness.servers import free_ports, wait_until

NIL = Typed("$", b"-1")


def items(database):
    database.table(
        "items", "id int PRIMARY KEY, name varchar(20)", ", ".join(f"({n}, 'n{n}')" for n in range(200))
    )
    return "SELECT name FROM items WHERE id = :id"


def slow(database, seconds):
    """A read that takes its time, and that the database counts."""
    return f"SELECT concat({database.next_query}, '') FROM (SELECT {database.sleep}({seconds}), :id) AS pause"


def crowd(ports, commands):
    """Sends each command on a connection of its own, and only then reads the replies."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with ExitStack() as stack:
        clients = [stack.enter_context(Connection(ports[n % len(ports)])) for n in range(len(commands))]
        for client, command in zip(clients, commands, strict=True):
            client.send(command)
        return [client.read() for client in clients]


def test_1000_concurrent_misses_make_1_query(database, cluster, report):
    cluster.apply(rule("crowd:<id>", slow(database, 0.5), timeout="5s"))
    primary = cluster.primaries()[cluster.keys_by_shard(["crowd:1"]).index(["crowd:1"])]
    before = database.number(f"SELECT {database.next_query}")
    replies = crowd([primary, primary, primary, cluster.proxy], [("GET", "crowd:1")] * 1000)
    queries = database.number(f"SELECT {database.next_query}") - before - 1
    report(f"1,000 concurrent misses made {queries} query")
    assert (queries, set(replies)) == (1, {b"%d" % (before + 1)})


def test_the_router_loads_across_slots_and_a_slow_query_holds_up_nobody_else(database, cluster):
    cluster.apply(rule("item:<id>", items(database)), rule("slow:{a}<id>", slow(database, 3), timeout="5s"))
    with Connection(cluster.proxy) as waiting, Connection(cluster.proxy) as other:
        waiting.send(("GET", "slow:{a}1"))
        assert other.call("SET", "{a}plain", "p") == Typed("+", b"OK")
        keys = [f"item:{n}" for n in range(20)]
        values = [b"n%d" % n for n in range(20)]
        assert other.call("MGET", *keys, "item:999", "{a}plain") == [*values, NIL, b"p"]
        assert other.call("EXISTS", "slow:{a}1") == 0
        assert waiting.read().isdigit()


def test_a_replica_sends_a_miss_to_its_primary(database, cluster):
    cluster.apply(rule("copy:<id>", items(database)))
    shard = cluster.keys_by_shard(["copy:1"]).index(["copy:1"])
    with Connection(cluster.ranges()[shard][3][1]) as replica:
        replica.call("READONLY")
        assert replica.call("GET", "copy:1").value.endswith(b":%d" % cluster.primaries()[shard])
        assert call(cluster.proxy, "GET", "copy:1") == b"n1"
        wait_until("the replica has it", lambda: replica.call("GET", "copy:1") == b"n1")


def test_a_missing_row_is_asked_for_once_and_an_unfit_key_never(database, alone):
    database.table("users", "name varchar(40) PRIMARY KEY, age int", "('o''hara', 3)")
    by_name = rule("user:<name:text>", "SELECT age FROM users WHERE name = :name")
    port = alone.standalone(rule("item:<id>", items(database)), by_name)
    unfit = ["item:abc", "item:07", "item:1 OR 1=1", b"user:\xff", b"user:\0"]
    assert call(port, "MGET", *unfit) == [NIL] * 5
    assert counter(port, "loads") == 0
    for _ in range(2):
        keys = ["item:404", f"item:{2**62}", "user:' OR ''='", "user:o'hara"]
        assert call(port, "MGET", *keys) == [NIL, NIL, NIL, b"3"]
        assert counter(port, "loads") == 4


def test_an_error_is_not_cached_and_a_script_is_told_to_try_again(database, alone):
    port = alone.standalone(rule("item:<id>", items(database)))
    database.sql("ALTER TABLE items RENAME TO hidden")
    assert b"ORIGIN shop: " in call(port, "GET", "item:1").value
    database.sql("ALTER TABLE hidden RENAME TO items")
    wait_until("it loads", lambda: not is_error(call(port, "GET", "item:1")))
    assert call(port, "GET", "item:1") == b"n1"
    script = ("EVAL", "return redis.call('GET', KEYS[1])", 1, "item:2")
    assert call(port, *script).value.startswith(b"UNLOADED")
    wait_until("the script's miss has loaded it", lambda: call(port, *script) == b"n2")


def test_values_of_each_type_make_the_round_trip(database, alone):
    columns = (
        f"at {database.timestamp}, price decimal(30, 4), note varchar(20), data {database.binary}, gap int"
    )
    database.table("things", f"id bigint PRIMARY KEY, {columns}")
    names = ["at", "price", "note", "data", "gap"]
    read = f"SELECT {', '.join(names)} FROM things WHERE id = :id"
    write = database.upsert("things", {name: f":{name}" for name in names})
    port = alone.standalone(
        rule("hash:<id>", read, **{"as": "hash", "write-through": write}),
        rule("json:<id>", read.replace("SELECT", "SELECT id,"), **{"as": "json"}),
    )
    texts = {"at": "2031-02-03 04:05:06.000789", "price": "12345678901234567890.1200", "note": "é\"'\\ 海 🌊"}
    fields = [word.encode() for pair in texts.items() for word in pair] + [b"data", bytes(range(256))]
    assert call(port, "HSET", f"hash:{2**53 + 1}", *fields) == 4
    assert call(port, "HGETALL", f"hash:{2**53 + 1}") == fields
    wanted = {"id": 2**53 + 1, **texts, "data": bytes(range(256)).hex(), "gap": None}
    assert json.loads(call(port, "GET", f"json:{2**53 + 1}")) == wanted
    assert database.sql("SELECT at, price, note FROM things WHERE gap IS NULL") == [list(texts.values())]


def test_concurrency_and_the_queue_are_bounded(database, alone):
    alone.environment["SEAWALL_ORIGIN_SHOP"] += "&concurrency=2&queue=2"
    port = alone.standalone(rule("slow:<id>", slow(database, 0.5), timeout="5s"))
    began = time.monotonic()
    replies = crowd([port], [("GET", f"slow:{n}") for n in range(10)])
    assert time.monotonic() - began >= 1
    assert [reply.value for reply in replies if is_error(reply)] == [
        b"ORIGIN shop: too many calls wait for it"
    ] * 6


def test_a_slow_query_times_out_and_an_open_breaker_serves_stale_values(database, alone):
    read = items(database)
    port = alone.standalone(
        rule("item:<id>", read, ttl="1s", stale="1h"),
        rule("strict:<id>", read, ttl="1s"),
        rule("slow:<id>", slow(database, 2), timeout="200ms"),
    )
    assert call(port, "MGET", "item:1", "strict:1") == [b"n1", b"n1"]
    assert call(port, "GET", "slow:1").value.startswith(b"ORIGIN shop: ")
    database.sql("UPDATE items SET name = 'new'")
    database.crash()
    try:
        wait_until("both expire", lambda: call(port, "EXISTS", "item:1", "strict:1") == 0)
        errors = [call(port, "GET", f"strict:{n}").value for n in range(1, 8)]
        assert b"cannot connect" in errors[0]
        assert b"has failed repeatedly" in errors[-1]
        assert (counter(port, "open_breakers"), call(port, "GET", "item:1")) == (1, b"n1")
    finally:
        database.start()
    wait_until("it is fresh again", lambda: call(port, "GET", "item:1") == b"new")
    assert counter(port, "open_breakers") == 0


def test_a_key_that_is_read_near_its_end_is_refreshed_ahead(database, alone):
    port = alone.standalone(rule("item:<id>", items(database), ttl="1h"))
    assert call(port, "GET", "item:1") == b"n1"
    database.sql("UPDATE items SET name = 'new'")
    call(port, "EXPIRE", "item:1", 300)
    assert call(port, "GET", "item:1") == b"n1"
    wait_until("it has a new life", lambda: call(port, "TTL", "item:1") > 3000)
    assert (call(port, "GET", "item:1"), counter(port, "loads")) == (b"new", 2)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ({"read": "SELECT nmae FROM items WHERE id = :id"}, "nmae"),
        ({"read": "SELECT id, name FROM items WHERE id = :id"}, "returns 2 columns"),
        ({"write-behind": "UPDATE itmes SET name = :value WHERE id = :id"}, "itmes"),
        ({"invalidate": "items", "pattern": "a:<key>", "read": "SELECT 1 + :key"}, "no column `key`"),
        ({"origin": "other"}, "set SEAWALL_ORIGIN_OTHER"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(database, formed, mistake, cause):
    refused = formed.try_rules(rule("item:<id>", items(database)) | mistake)
    assert (refused.returncode, cause in refused.stderr) == (1, True), refused.stderr
    assert formed.seawall("rules", "show", *formed.join).stdout == "# no rules\n"


def test_a_wrong_password_or_certificate_is_refused_and_no_credential_is_shown(database, alone):
    secret = alone.directory / "url"
    alone.environment["SEAWALL_ORIGIN_SHOP"] = f"@{secret}"
    secret.write_text(database.url.replace(PASSWORD, PASSWORD + "x") + "\r\n")
    port = alone.standalone(rule("item:<id>", items(database)))
    refusal = call(port, "GET", "item:1").value.decode()
    assert ("cannot connect" in refusal, PASSWORD in refusal, "app" in refusal) == (True, False, False)
    secret.write_text(f"{database.url}?sslmode=verify-full")
    assert b"certificate" in call(port, "GET", "item:2").value
    secret.write_text(database.url)
    assert call(port, "GET", "item:3") == b"n3"
    alone.write_rules(rule("item:<id>", "SELECT nmae FROM items WHERE id = :id"))
    assert "nmae" in alone.seawall("node", "--port", free_ports(1), "--rules", alone.rules).stderr


def test_warm_loads_every_key_at_its_rate_with_spread_ttls(database, cluster):
    cluster.apply(rule("warm:<id>", items(database), ttl="1000s", warm="SELECT id FROM items"))
    began = time.monotonic()
    warmed = cluster.seawall("warm", "warm:<id>", "--rate", 400, *cluster.join)
    assert warmed.stdout.startswith("warmed 200 keys"), warmed.stderr
    assert time.monotonic() - began >= 199 / 400
    with Connection(cluster.proxy) as client:
        ttls = [client.call("TTL", f"warm:{n}") for n in range(200)]
    assert 880 < min(ttls) < 920
    assert 970 < max(ttls) <= 1000
