import pytest
import redis
from redis.cache import CacheConfig

from harness import servers
from harness.resp import PATIENCE_SECONDS

PAIRS = {f"key:{n}": b"value \x00 %d" % n for n in range(200)}


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def protocol(request):
    return request.param


@pytest.fixture(params=["standalone", "proxy", "cluster"])
def client(request, cluster, protocol):
    if request.param == "standalone":
        with servers.node() as port, redis.Redis("127.0.0.1", port, protocol=protocol) as client:
            yield client
    elif request.param == "proxy":
        with redis.Redis("127.0.0.1", cluster.proxy, protocol=protocol) as client:
            yield client
    else:
        with redis.RedisCluster("127.0.0.1", cluster.redirect, protocol=protocol) as client:
            yield client


def test_values_and_lifetimes(client):
    assert client.set("greeting", b"\xff\r\n", ex=1000)
    assert not client.set("greeting", "other", nx=True)
    assert client.get("greeting") == b"\xff\r\n"
    assert 900 < client.ttl("greeting") <= 1000
    assert client.delete("greeting") == 1
    assert client.get("greeting") is None


def test_an_error_leaves_the_connection_usable(client):
    client.set("word", "text")
    with pytest.raises(redis.ResponseError, match="not an integer"):
        client.incr("word")
    assert client.incrby("count", 5) == 5


def test_a_pipeline_over_every_shard_keeps_its_order(client):
    pipeline = client.pipeline(transaction=False)
    for key, value in PAIRS.items():
        pipeline.set(key, value).get(key)
    assert pipeline.execute() == [reply for value in PAIRS.values() for reply in (True, value)]


def test_scan_and_delete_cover_every_shard(client):
    for key, value in PAIRS.items():
        client.set(key, value)
    assert {key.decode() for key in client.scan_iter("key:*", count=17)} == set(PAIRS)
    assert client.delete(*PAIRS) == len(PAIRS)


def test_the_proxy_splits_mset_and_mget(cluster, protocol):
    with redis.Redis("127.0.0.1", cluster.proxy, protocol=protocol) as client:
        client.mset(PAIRS)
        assert client.mget([*PAIRS, "absent"]) == [*PAIRS.values(), None]
        assert client.dbsize() == len(PAIRS)


def test_a_cluster_client_finds_every_node_from_one(cluster, protocol):
    with redis.RedisCluster("127.0.0.1", cluster.shards()[0][1], protocol=protocol) as client:
        assert (len(client.get_primaries()), len(client.get_replicas())) == (3, 3)
        client.mset_nonatomic(PAIRS)
        sizes = [client.dbsize(target_nodes=node) for node in client.get_primaries()]
        assert min(sizes) > 0
        assert sum(sizes) == len(PAIRS)


@pytest.fixture
def cluster_client(cluster, protocol):
    with redis.RedisCluster("127.0.0.1", cluster.redirect, protocol=protocol) as client:
        yield client


def test_a_transaction_runs_on_the_shard_of_its_keys(cluster_client):
    with cluster_client.pipeline(transaction=True) as transaction:
        transaction.rpush("{cart}:items", "tea").incrby("{cart}:total", 3).lrange("{cart}:items", 0, -1)
        assert transaction.execute() == [1, 3, [b"tea"]]


def test_a_subscriber_hears_publishers_on_every_node(cluster_client):
    with cluster_client.pubsub() as subscriber:
        subscriber.subscribe("news")
        assert subscriber.get_message(timeout=PATIENCE_SECONDS)["type"] == "subscribe"
        for node in cluster_client.get_nodes():
            cluster_client.publish("news", node.name, target_nodes=node)
            assert subscriber.get_message(timeout=PATIENCE_SECONDS)["data"] == node.name.encode()


def test_sharded_channels_are_found_on_their_shards(cluster_client):
    with cluster_client.pubsub() as subscriber:
        for channel in [b"a", b"b", b"c"]:
            node = cluster_client.get_node_from_key(channel)
            subscriber.ssubscribe(channel)
            confirmation = subscriber.get_sharded_message(timeout=PATIENCE_SECONDS, target_node=node)
            assert confirmation["type"] == "ssubscribe"
            assert cluster_client.spublish(channel, "hello") == 1
            message = subscriber.get_sharded_message(timeout=PATIENCE_SECONDS, target_node=node)
            assert (message["channel"], message["data"]) == (channel, b"hello")


def test_the_client_side_cache_serves_reads_until_the_key_changes(cluster, cluster_client):
    def reads():
        node = cluster_client.get_node_from_key("price")
        return cluster_client.info("stats", target_nodes=node)["keyspace_hits"]

    with redis.RedisCluster("127.0.0.1", cluster.redirect, protocol=3, cache_config=CacheConfig()) as caching:
        cluster_client.set("price", 1)
        before = reads()
        assert [caching.get("price") for _ in range(10)] == [b"1"] * 10
        assert reads() == before + 1
        cluster_client.set("price", 2)
        servers.wait_until("the cache has the new price", lambda: caching.get("price") == b"2")


def test_the_operators_commands_are_parsed(cluster_client):
    with cluster_client.get_primaries()[0].redis_connection.client() as node:
        assert node.client_info()["id"] in [int(client["id"]) for client in node.client_list()]
        node.config_set("slowlog-log-slower-than", 0)
        node.echo("slow")
        assert node.slowlog_get(1)[0]["command"] == b"ECHO slow"
        node.config_set("slowlog-log-slower-than", 10_000)
