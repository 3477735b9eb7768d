"""An ordinary client on the proxy port of three shards. The keys b, c and a are on one each."""

import pytest
import redis
from redis.cache import CacheConfig

from harness import servers
from harness.resp import Connection


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def client(request, cluster):
    with redis.Redis("127.0.0.1", cluster.proxy, protocol=request.param, decode_responses=True) as client:
        yield client


def heard(subscriber, count):
    messages = [subscriber.get_message(timeout=10) for _ in range(count)]
    return sorted((message["type"], message["channel"], message["data"]) for message in messages)


def test_transactions_and_watch(client):
    assert client.pipeline().set("a", 1).incr("{a}2").get("a").execute() == [True, 1, "1"]
    with pytest.raises(redis.ResponseError, match=r"hash tag.*numbered database"):
        client.pipeline().set("a", 2).set("b", 2).execute()
    with client.pipeline() as pipeline:
        pipeline.watch("a")
        client.incr("a")
        pipeline.multi()
        with pytest.raises(redis.WatchError):
            pipeline.set("a", "lost").execute()
    assert client.mget("a", "b") == ["2", None]


def test_a_blocked_client_that_hangs_up_takes_nothing(client, cluster):
    with redis.Redis("127.0.0.1", cluster.shards()[2][0]) as node:
        with Connection(cluster.proxy) as blocked:
            blocked.send(["BLPOP", "a", 0])
            servers.wait_until("it blocks", lambda: node.info()["blocked_clients"] == 1)
        servers.wait_until("it unblocks", lambda: node.info()["blocked_clients"] == 0)
    client.rpush("a", "job")
    assert list(client.blpop("a", 1)) == ["a", "job"]


def test_messages_from_every_shard_come_once(client):
    with client.pubsub() as subscriber:
        subscriber.subscribe("a", "b")
        subscriber.psubscribe("[bc]")
        heard(subscriber, 3)
        assert [client.publish(channel, "hi") for channel in "abc"] == [1, 2, 1]
        assert client.pubsub_numsub("a", "c") == [("a", 1), ("c", 0)]
        expected = [("message", "a"), ("message", "b"), ("pmessage", "b"), ("pmessage", "c")]
        assert heard(subscriber, 4) == [(*message, "hi") for message in expected]
        assert subscriber.get_message(timeout=0.1) is None


def test_keyspace_events_come_from_every_shard(client):
    channel = "__keyevent@0__:set"
    client.config_set("notify-keyspace-events", "E$")
    assert set(client.config_get("notify-keyspace-events")["notify-keyspace-events"]) == set("E$")
    with client.pubsub() as subscriber:
        subscriber.subscribe(channel)
        heard(subscriber, 1)
        client.mset(dict.fromkeys("abc", 1))
        assert heard(subscriber, 3) == [("message", channel, key) for key in "abc"]
    client.config_set("notify-keyspace-events", "")
    assert client.info()["db0"]["keys"] == 3


def test_clients_are_listed(client):
    client.client_setname("worker")
    assert client.client_info()["name"] == "worker"
    assert str(client.client_id()) in [row["id"] for row in client.client_list() if row["name"] == "worker"]


def test_a_cluster_client_can_use_the_proxy_port(cluster):
    with redis.RedisCluster("127.0.0.1", cluster.proxy) as client:
        assert [node.port for node in client.get_nodes()] == [cluster.proxy]
        assert client.mset_nonatomic(dict.fromkeys("abc", 1))
        assert client.dbsize() == 3


def test_a_numbered_database_has_no_slots(cluster):
    with (
        redis.Redis("127.0.0.1", cluster.proxy, db=5) as client,
        redis.Redis("127.0.0.1", cluster.proxy) as zero,
    ):
        assert client.pipeline().set("a", 1).set("b", 2).rename("a", "c").dbsize().execute()[-1] == 2
        script = "return redis.call('GET', 'c')"
        assert (client.eval(script, 1, "b"), sorted(client.scan_iter()), zero.dbsize()) == (
            b"1",
            [b"b", b"c"],
            0,
        )
        with pytest.raises(redis.ResponseError, match=r"hash tag.*numbered database"):
            zero.eval(script, 1, "b")
        with pytest.raises(redis.ResponseError, match="same shard"):
            client.pipeline().select(0).set("a", 1).execute()
        assert client.client_info()["db"] == 5


@pytest.mark.parametrize("database", [0, 1])
def test_a_client_side_cache_hears_from_every_shard(cluster, database):
    address = {"host": "127.0.0.1", "port": cluster.proxy, "db": database}
    with (
        redis.Redis(**address) as writer,
        redis.Redis(**address, protocol=3, cache_config=CacheConfig()) as reader,
    ):
        writer.mset(dict.fromkeys("abc", "old"))
        assert [reader.get(key) for key in "abcabc"] == [b"old"] * 6
        assert reader.get_cache().size == 3
        writer.mset(dict.fromkeys("abc", "new"))
        servers.wait_until("it hears", lambda: [reader.get(key) for key in "abc"] == [b"new"] * 3)
