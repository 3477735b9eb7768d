"""The Python example, the listings in its page, and redis-py's commands for filters."""

import re
import runpy

import pytest
import redis

from harness import servers

EXAMPLES = servers.ROOT / "examples"


def test_the_example_runs():
    with servers.node() as port:
        runpy.run_path(str(EXAMPLES / "caching.py"))["demonstrate"](f"redis://127.0.0.1:{port}")


@pytest.mark.parametrize(("language", "suffix"), [("python", "py"), ("rust", "rs")])
def test_each_listing_of_the_page_is_part_of_an_example(language, suffix):
    page = (servers.ROOT / "docs/caching.md").read_text()
    listings = re.findall(f"```{language}\n(.*?)```", page, re.DOTALL)
    assert len(listings) == 3
    assert all(listing in (EXAMPLES / f"caching.{suffix}").read_text() for listing in listings)


def test_a_cluster_client_finds_the_keys_of_the_commands_that_it_does_not_know(cluster):
    cached = runpy.run_path(str(EXAMPLES / "caching.py"))["cached"]
    with redis.RedisCluster("127.0.0.1", cluster.redirect, decode_responses=True) as client:
        for key in "abc":
            assert cached(client.execute_command, key, key.upper) == key.upper()
            assert client.execute_command("CACHE.GET", key) == ["hit", key.upper(), None]


@pytest.mark.parametrize("protocol", [2, 3])
def test_redis_py_reads_the_replies_of_filters(cluster, protocol):
    with redis.Redis("127.0.0.1", cluster.proxy, protocol=protocol) as client:
        bloom, cuckoo = client.bf(), client.cf()
        assert bloom.create("seen", 0.001, 1000, expansion=4)
        assert bloom.madd("seen", "a", "a", "b") == [1, 0, 1]
        assert (bloom.exists("seen", "b"), bloom.mexists("seen", "c"), bloom.card("seen")) == (1, [0], 2)
        assert cuckoo.create("live", 1000, bucket_size=4)
        assert cuckoo.insertnx("live", ["a", "a"]) == [1, 0]
        assert (cuckoo.delete("live", "a"), cuckoo.count("live", "a")) == (1, 0)
        if protocol == 2:
            assert (bloom.info("seen").expansionRate, cuckoo.info("live").deletedNum) == (4, 1)
        else:
            assert bloom.info("seen")[b"Expansion rate"] == 4
