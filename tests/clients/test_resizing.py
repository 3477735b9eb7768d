"""Cluster clients keep writing while three shards become five, and then two."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import glide_sync as glide
import redis

from harness import servers

COUNTERS = [f"counter:{n}" for n in range(200)]


def test_redis_py_and_glide_see_no_error_and_lose_no_write():
    with servers.cluster(shards=3) as cluster, ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(servers.node(flags=("--join", cluster.join)))
        servers.wait_until("the spares have joined", lambda: cluster.admin("status").count("spare") == 4)
        seeds = [glide.NodeAddress("127.0.0.1", cluster.redirect)]
        patience = glide.AdvancedGlideClusterClientConfiguration(connection_timeout=20_000)
        config = glide.GlideClusterClientConfiguration(
            seeds, request_timeout=20_000, advanced_config=patience
        )
        clients = {
            "redis-py": stack.enter_context(redis.RedisCluster("127.0.0.1", cluster.redirect)),
            "glide": stack.enter_context(closing(glide.GlideClusterClient.create(config))),
        }
        digest = clients["redis-py"].script_load("return redis.call('get', KEYS[1])")
        rounds, is_over = dict.fromkeys(clients, 0), threading.Event()

        def count(name):
            while not is_over.is_set():
                for counter in COUNTERS:
                    assert clients[name].incr(f"{name}:{counter}") == rounds[name] + 1
                rounds[name] += 1

        def await_a_whole_round():
            before = dict(rounds)
            servers.wait_until(
                "both clients have written every key",
                lambda: any(it.done() for it in writers) or all(rounds[it] > before[it] + 1 for it in rounds),
            )

        with ThreadPoolExecutor() as pool:
            writers = [pool.submit(count, name) for name in clients]
            try:
                await_a_whole_round()
                for shards in (5, 2):
                    cluster.admin("resize", "--shards", shards)
                    await_a_whole_round()
                    assert len({ports[0] for ports in cluster.shards()}) == shards
                    for counter in COUNTERS:
                        assert int(clients["redis-py"].evalsha(digest, 1, f"glide:{counter}")) > 0
            finally:
                is_over.set()
                for writer in writers:
                    writer.result()
