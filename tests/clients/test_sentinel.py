"""Clients that find their server through Redis Sentinel's protocol."""

import os
import signal
from contextlib import suppress

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from harness import servers
from harness.resp import PATIENCE_SECONDS, Connection, is_error


@pytest.fixture(scope="module")
def unsharded():
    with servers.cluster(shards=1, flags=("--unsharded",)) as cluster:
        yield cluster


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def sentinels(request, unsharded):
    addresses = [("127.0.0.1", port) for port in unsharded.sentinels]
    options = {"protocol": request.param, "socket_timeout": PATIENCE_SECONDS}
    sentinels = redis.Sentinel(addresses, min_other_sentinels=2, sentinel_kwargs=options, **options)
    servers.wait_until("a replica is eligible", lambda: sentinels.discover_slaves("mymaster"))
    return sentinels


def master_of(sentinels, name="mymaster", **options):
    # Its own retries would dial the same node again. It asks the sentinels only for the next command.
    return sentinels.master_for(name, retry=Retry(NoBackoff(), 0), **options)


def is_written(master):
    with suppress(redis.ConnectionError):
        return master.set("after", 1)


def test_the_master_and_its_replica_look_standalone(sentinels):
    master, replica = master_of(sentinels), sentinels.slave_for("mymaster")
    assert master.mset({"a": 1, "b": 2})
    assert master.wait(1, 0) == 1
    servers.wait_until("the replica has applied it", lambda: replica.mget("a", "b") == [b"1", b"2"])
    assert [client.info()["role"] for client in (master, replica)] == ["master", "slave"]
    assert master_of(sentinels, "db3", db=3).set("a", 3)
    assert master.get("a") == b"1"


@pytest.mark.parametrize("cause", ["hand-over", "kill"])
def test_a_client_and_a_subscriber_follow_a_failover(unsharded, sentinels, cause):
    master, events = master_of(sentinels), sentinels.sentinels[1].pubsub()
    events.subscribe("+switch-master")
    assert events.get_message(timeout=PATIENCE_SECONDS)["type"] == "subscribe"
    (_, old), [(_, new)] = sentinels.discover_master("mymaster"), sentinels.discover_slaves("mymaster")
    master.delete("lock")
    assert master.set("lock", "mine", nx=True)

    if cause == "kill":
        os.kill(master.info()["process_id"], signal.SIGKILL)
    else:
        unsharded.admin("failover", 0)
    servers.wait_until("the client has found the new master", lambda: is_written(master))
    assert master.get("lock") == b"mine"
    assert master.info()["tcp_port"] == new
    switch = events.get_message(timeout=PATIENCE_SECONDS)["data"]
    assert switch == b"mymaster 127.0.0.1 %d 127.0.0.1 %d" % (old, new)


def test_what_a_sentinel_says_of_itself_and_of_the_others(unsharded, sentinels):
    sentinel = redis.Redis("127.0.0.1", unsharded.sentinels[0])
    assert sentinel.info()["redis_mode"] == "sentinel"
    assert sentinel.info()["master0"]["name"] == "mymaster"
    assert {other["port"] for other in sentinel.sentinel_sentinels("mymaster")} == set(
        unsharded.sentinels[1:]
    )
    with Connection(unsharded.sentinels[0]) as connection:
        host, port = sentinels.discover_master("mymaster")
        address = connection.call("SENTINEL", "get-master-addr-by-name", "mymaster")
        assert address == [host.encode(), b"%d" % port]
        assert connection.call("ROLE")[0] == b"sentinel"
        for request in ["SENTINEL", "SENTINEL MASTER other", "SENTINEL MASTER", "SENTINEL FAILOVER mymaster"]:
            assert is_error(connection.call(*request.split()))
    with pytest.raises(redis.sentinel.MasterNotFoundError):
        sentinels.discover_master("other")


def test_a_sharded_cluster_says_what_sentinel_clients_need(cluster):
    with pytest.raises(redis.ResponseError, match="--unsharded"):
        redis.Redis("127.0.0.1", cluster.sentinels[0]).sentinel_masters()
