"""Invalidation from logical replication and from the binary log."""

import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from databases import Session
from deployments import call, counter, rule
from harness.resp import Connection, Typed
from harness.servers import wait_until

NIL = Typed("$", b"-1")
ROWS = 200


def versions(database, pattern):
    database.table("versions", "id int PRIMARY KEY, v int", ", ".join(f"({n}, 0)" for n in range(ROWS)))
    return rule(pattern, "SELECT v FROM versions WHERE id = :id", invalidate="versions")


def test_each_kind_of_change_deletes_its_keys(database, alone):
    port = alone.standalone(versions(database, "v:<id>"))
    wait_until("the log is followed", lambda: counter(port, "followers") == 1)
    call(port, "SET", "other", "kept")
    for change, values in [
        ("UPDATE versions SET v = 1 WHERE id = 1", [b"1", b"0", NIL]),
        ("UPDATE versions SET id = 900 WHERE id = 1", [NIL, b"0", b"1"]),
        ("INSERT INTO versions VALUES (1, 5)", [b"5", b"0", b"1"]),
        ("DELETE FROM versions WHERE id = 2", [b"5", NIL, b"1"]),
        ("TRUNCATE versions", [NIL, NIL, NIL]),
    ]:
        assert call(port, "MGET", "v:1", "v:2", "v:900") != values
        database.sql(change)
        wait_until(change, lambda values=values: call(port, "MGET", "v:1", "v:2", "v:900") == values)
    assert (call(port, "GET", "other"), counter(port, "pattern_drops")) == (b"kept", 2)


@pytest.mark.parametrize("victim", ["the follower", "another primary"])
def test_every_cached_row_equals_the_database_after_a_kill(database, cluster, report, victim):
    cluster.apply(versions(database, "race:<id>"))
    keys, shard = [f"race:{n}" for n in range(ROWS)], int(victim != "the follower")
    writing, reading = threading.Event(), threading.Event()

    def update(seed):
        choose, count = random.Random(seed), 0
        with closing(Session(database)) as session:
            while not writing.wait(0.004):
                session.sql(f"UPDATE versions SET v = v + 1 WHERE id = {choose.randrange(ROWS)}")
                count += 1
        return count

    def read(seed):
        choose, count = random.Random(seed), 0
        with Connection(cluster.proxy) as client:
            while not reading.is_set():
                count += isinstance(client.call("MGET", *choose.sample(keys, 5)), list)
        return count

    assert call(cluster.proxy, "MGET", *keys) == [b"0"] * ROWS
    old = cluster.primaries()[shard]
    assert counter(old, "followers") == (shard == 0)
    drops = cluster.total("pattern_drops") - counter(old, "pattern_drops")
    with ThreadPoolExecutor(4) as pool:
        running = [pool.submit(work, seed) for work in (update, read) for seed in range(2)]
        time.sleep(1)
        cluster.kill(old)
        # The writes stop before there is a successor, so no later one can hide a change that went astray.
        time.sleep(0.2)
        writing.set()
        try:
            wait_until("there is a successor", lambda: cluster.primaries()[shard] != old)
        finally:
            reading.set()
        counts = [thread.result() for thread in running]

    rows = [row[0].encode() for row in database.sql("SELECT v FROM versions ORDER BY id")]
    wait_until("every row is right", lambda: call(cluster.proxy, "MGET", *keys) == rows)
    report(
        f"{victim} killed among {sum(counts[:2])} updates and {5 * sum(counts[2:])} reads: every row is right"
    )
    assert min(counts) > 5
    wait_until("there is one follower", lambda: cluster.total("followers") == 1)
    assert cluster.total("pattern_drops") == drops
    cluster.start_node(old)


def test_each_update_deletes_its_key_and_the_lag_is_reported(database, cluster, report):
    """The lag depends on the machine, so it is a figure and no condition."""
    cluster.apply(versions(database, "lag:<id>"))
    keys, lags = [f"lag:{n}" for n in range(ROWS)], []
    with Connection(cluster.proxy) as client:
        for _ in range(2):
            client.call("MGET", *keys)
            for n, key in enumerate(keys):
                assert client.call("EXISTS", key) == 1
                began = time.monotonic()
                database.sql(f"UPDATE versions SET v = v + 1 WHERE id = {n}")
                while client.call("EXISTS", key):
                    assert time.monotonic() - began < 20
                lags.append((time.monotonic() - began) * 1000)
    lags.sort()
    median, p99 = lags[len(lags) // 2], lags[len(lags) * 99 // 100]
    report(f"from sending an UPDATE until its key is gone: median {median:.1f} ms, p99 {p99:.1f} ms")


def test_a_hot_key_s_copies_are_invalidated_too(database, cluster):
    cluster.apply(versions(database, "hot:<id>"))
    with Connection(cluster.proxy) as client:

        def read_often():
            client.socket.sendall(b"*2\r\n$3\r\nGET\r\n$7\r\nhot:500\r\n" * 500)
            return {client.read() for _ in range(500)}

        def is_copied():
            read_often()
            return any(row[1] == b"hot:500" and row[5] for row in client.call("MEMORY", "HOTKEYS"))

        for change, value in [
            ("INSERT INTO versions VALUES (500, 1)", b"1"),
            ("UPDATE versions SET v = 2", b"2"),
        ]:
            wait_until("the router has a copy", is_copied)
            database.sql(change)
            wait_until(change, lambda value=value: read_often() == {value})


def test_a_lost_position_drops_the_rule_s_keys(database, cluster):
    cluster.apply(versions(database, "lost:<id>"))
    keys, follower = [f"lost:{n}" for n in range(20)], cluster.primaries()[0]
    assert call(cluster.proxy, "MGET", *keys) == [b"0"] * 20
    replica = cluster.processes[cluster.ranges()[0][3][1]]
    replica.send_signal(signal.SIGSTOP)
    try:
        cluster.kill(follower)
        database.sql("UPDATE versions SET v = 1")
        database.lose_log_position()
    finally:
        replica.send_signal(signal.SIGCONT)
    wait_until("the keys are dropped", lambda: call(cluster.proxy, "MGET", *keys) == [b"1"] * 20)
    cluster.start_node(follower)
