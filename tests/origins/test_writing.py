"""Write-through and write-behind."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from databases import Session
from deployments import call, counter, rule
from harness.resp import Connection, Typed
from harness.servers import SEAWALL, free_ports, running, wait_until

OK = Typed("+", b"OK")


def counters(database, pattern, writing, rows="", **more):
    """A rule for a new table, in which the database counts each row's writes."""
    database.table("counters", "id int PRIMARY KEY, n bigint CHECK (n >= 0), writes int DEFAULT 1", rows)
    write = database.upsert("counters", {"n": ":value"}, "writes = counters.writes + 1")
    return rule(pattern, "SELECT n FROM counters WHERE id = :id", **{writing: write}, **more)


def stored(database):
    return {int(key): int(n) for key, n in database.sql("SELECT id, n FROM counters")}


def test_a_write_through_is_committed_before_its_reply_and_a_rejected_one_is_not_cached(database, cluster):
    cluster.apply(counters(database, "through:<id>", "write-through", "(1, 100, 1)", invalidate="counters"))

    def add_ten(_):
        with Connection(cluster.proxy) as client:
            return [client.call("INCR", "through:1") for _ in range(10)]

    with ThreadPoolExecutor(4) as pool:
        assert sorted(n for replies in pool.map(add_ten, range(4)) for n in replies) == list(range(101, 141))
    assert stored(database) == {1: 140}
    with Connection(cluster.proxy) as client:
        assert client.call("SET", "through:1", -1).value.startswith(b"ORIGIN shop: not written: ")
        assert client.call("GET", "through:1") == b"140"
        replies = [client.call(*words) for words in (["MULTI"], ["SET", "through:1", 5], ["EXEC"])]
        assert b"outside a transaction" in replies[2][0].value
        assert b"cannot be written" in client.call("RPUSH", "through:2", "x").value
        assert b"does not fit" in client.call("SET", "through:x", 1).value
    assert stored(database) == {1: 140}


def test_a_write_through_that_times_out_leaves_the_old_value(database, alone):
    port = alone.standalone(counters(database, "c:<id>", "write-through", "(1, 7, 1)", timeout="300ms"))
    database.sql("BEGIN; SELECT n FROM counters FOR UPDATE")
    assert call(port, "SET", "c:1", 8).value.startswith(b"ORIGIN shop: not written: ")
    database.sql("COMMIT")
    assert (call(port, "GET", "c:1"), stored(database)) == (b"7", {1: 7})


def test_a_rejected_row_is_set_aside_and_blocks_no_other(database, cluster):
    cluster.apply(counters(database, "aside:<id>", "write-behind", "(3, 30, 1)"))
    values = {n: n for n in range(20)} | {3: -1, 4: "four"}
    assert call(cluster.proxy, "MSET", *(word for n in values for word in (f"aside:{n}", values[n]))) == OK
    wait_until("all is flushed", lambda: cluster.total("dirty_keys") == 0)
    assert stored(database) == {n: n for n in range(20) if n != 4} | {3: 30}
    rejected = sorted((key, value) for key, _, value in call(cluster.proxy, "ORIGIN.REJECTED"))
    assert rejected == [(b"aside:3", b"-1"), (b"aside:4", b"four")]
    assert call(cluster.proxy, "INCR", "aside:3") == 31
    wait_until("all is flushed", lambda: cluster.total("dirty_keys") == 0)


def test_dirty_keys_outlast_expiry_eviction_and_deletes_and_are_flushed_on_shutdown(database, alone):
    behind = counters(database, "c:<id>", "write-behind", "(0, 0, 1)", backlog=3, timeout="200ms")
    port = alone.standalone(behind, flags=("--maxmemory-policy", "allkeys-random"))
    blocker = Session(database)
    blocker.sql("BEGIN; SELECT n FROM counters FOR UPDATE")
    assert call(port, "MSET", "c:0", 1, "c:1", 1, "c:2", 1, "plain", 1) == OK
    assert (call(port, "SET", "c:1", 2, "PX", 1), call(port, "DEL", "c:2")) == (OK, 1)
    assert b"too many writes wait" in call(port, "SET", "c:3", 1).value
    assert b"would lose them" in call(port, "FLUSHALL").value
    call(port, "CONFIG", "SET", "maxmemory", 1)
    wait_until("the other key is evicted", lambda: call(port, "EXISTS", "plain") == 0)
    assert call(port, "MGET", "c:0", "c:1", "c:2") == [b"1", b"2", b"1"]
    assert (counter(port, "dirty_keys"), stored(database)) == (3, {0: 0})
    alone.processes[port].terminate()
    blocker.close()
    assert alone.processes[port].wait(20) == 0
    assert stored(database) == {0: 1, 1: 2, 2: 1}


def test_dirty_keys_come_back_from_the_disk(database, alone):
    behind, flags = (
        counters(database, "c:<id>", "write-behind"),
        ("--dir", alone.directory / "data", "--appendfsync", "always"),
    )
    port = alone.standalone(behind, flags=flags)
    database.sql("ALTER TABLE counters RENAME TO hidden")
    assert call(port, "SET", "c:1", 5) == OK
    alone.kill(port)
    database.sql("ALTER TABLE hidden RENAME TO counters")
    alone.standalone(behind, flags=flags)
    wait_until("it is flushed", lambda: stored(database) == {1: 5})


def test_1m_increments_lose_none_through_a_failover_and_a_database_restart(database, cluster, report):
    start = 1_000_000
    cluster.apply(
        counters(database, "hits:<id>", "write-behind", ", ".join(f"({n}, {start}, 0)" for n in range(1000)))
    )
    acknowledged, unanswered = [Counter(), Counter()], [Counter(), Counter()]
    shards = cluster.keys_by_shard([f"hits:{n}" for n in range(1000)])

    faults_over = threading.Event()

    def progress():
        return sum(sum(list(counts.values())) for counts in acknowledged)

    def goes_on():
        return progress() < 1_000_000 or not faults_over.is_set()

    def increment(shard):
        keys, deadline = shards[shard] * 8, time.monotonic() + 120
        batch = "".join(f"*2\r\n$4\r\nINCR\r\n${len(key)}\r\n{key}\r\n" for key in keys).encode()
        while goes_on() and time.monotonic() < deadline:
            with suppress(ConnectionError), Connection(cluster.primaries()[shard]) as client:
                lines = [b":"]
                while goes_on() and lines[-1].startswith(b":"):
                    lines = []
                    with suppress(ConnectionError):
                        client.socket.sendall(batch)
                        lines.extend(client.input.readline() for _ in keys)
                    lines += [b""] * (len(keys) - len(lines))
                    replies = list(zip(keys, lines, strict=True))
                    acknowledged[shard].update(key for key, line in replies if line[:1] == b":")
                    unanswered[shard].update(key for key, line in replies if not line)
            time.sleep(0.02)

    began = time.monotonic()
    with ThreadPoolExecutor(2) as pool:
        threads = [pool.submit(increment, shard) for shard in range(2)]
        wait_until("it is under way", lambda: progress() > 100_000)
        assert cluster.total("dirty_keys") > 0
        cluster.kill(old := cluster.primaries()[0])
        before = sum(acknowledged[0].values())
        wait_until(
            "the successor takes writes", lambda: sum(list(acknowledged[0].values())) > before + 20_000
        )
        database.crash()
        database.start()
        faults_over.set()
        [thread.result() for thread in threads]
    seconds = time.monotonic() - began
    cluster.start_node(old)
    wait_until("all is flushed", lambda: cluster.total("dirty_keys") == 0)

    sure, unsure = acknowledged[0] + acknowledged[1], unanswered[0] + unanswered[1]
    for n, count in stored(database).items():
        assert 0 <= count - start - sure[f"hits:{n}"] <= unsure[f"hits:{n}"], n
    writes = database.number("SELECT sum(writes) FROM counters")
    ratio = progress() / writes
    report(f"{progress():,} increments in {seconds:.1f} s made {writes:,} row writes: {ratio:.0f}x fewer")
    assert progress() >= max(1_000_000, 20 * writes)


def test_up_flushes_as_it_ends_and_all_works_behind_a_password(database, alone):
    port = free_ports(16)
    alone.environment["SEAWALL_CLUSTER_SECRET_FILE"] = str(secret := alone.directory / "secret")
    secret.write_text("a" * 40)
    alone.write_rules(counters(database, "c:<id>", "write-behind", "(1, 4, 1)"))
    variables = [f"{name}={value}" for name, value in alone.environment.items()]
    with running(
        "env", *variables, SEAWALL, "up", "--port", port, "--shards", 1, "--requirepass", "pw"
    ) as output:
        wait_until("`up` is ready", lambda: "ready" in output().splitlines())
        applied = alone.seawall("rules", "apply", alone.rules, "--join", f"127.0.0.1:{port + 2}")
        assert applied.returncode == 0, applied.stderr
        with Connection(port) as client:
            assert client.call("INCR", "c:1").value.startswith(b"NOAUTH")
            assert (client.call("AUTH", "pw"), client.call("INCR", "c:1")) == (OK, 5)
    assert stored(database) == {1: 5}
