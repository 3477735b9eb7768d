import pytest
import redis

from harness import servers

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
