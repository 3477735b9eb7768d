import glide_sync as glide
import pytest

from harness import servers

PAIRS = {f"key:{n}": b"value %d" % n for n in range(50)}


@pytest.fixture(params=list(glide.ProtocolVersion), ids=lambda protocol: protocol.name)
def client(request, cluster):
    yield from connected(cluster, protocol=request.param)


@pytest.fixture
def subscriber(cluster):
    config = glide.GlideClusterClientConfiguration
    modes = config.PubSubChannelModes
    channels = {modes.Exact: {"news"}, modes.Pattern: {"user:*"}, modes.Sharded: {"orders"}}
    yield from connected(cluster, pubsub_subscriptions=config.PubSubSubscriptions(channels, None, None))


def connected(cluster, **options):
    seeds = [glide.NodeAddress("127.0.0.1", cluster.redirect)]
    patience = glide.AdvancedGlideClusterClientConfiguration(connection_timeout=20_000)
    client = glide.GlideClusterClient.create(
        glide.GlideClusterClientConfiguration(
            seeds, request_timeout=20_000, advanced_config=patience, **options
        )
    )
    yield client
    client.close()


def test_commands_over_every_shard(client):
    client.mset(PAIRS)
    assert client.mget(list(PAIRS)) == list(PAIRS.values())
    assert client.dbsize() == len(PAIRS)
    assert client.delete(list(PAIRS)) == len(PAIRS)


def test_collections_in_a_transaction(client):
    batch = glide.ClusterBatch(is_atomic=True)
    batch.hset("{u}:h", {"f": "v"}).zadd("{u}:z", {"m": 1.5}).hgetall("{u}:h").zscore("{u}:z", "m")
    assert client.exec(batch, raise_on_error=True) == [1, 1, {b"f": b"v"}, 1.5]


@pytest.mark.parametrize(("channel", "sharded"), [("news", False), ("user:7", False), ("orders", True)])
def test_each_kind_of_subscription(subscriber, channel, sharded):
    received = []

    def hears_itself():
        subscriber.publish("hello", channel, sharded)
        received.append(subscriber.try_get_pubsub_message())
        return received[-1]

    servers.wait_until("a message arrives", hears_itself)
    assert (received[-1].channel, received[-1].message) == (channel.encode(), b"hello")
