"""Frameworks with ordinary redis:// URLs, on numbered databases behind the proxy port of three shards."""

import operator

import django.conf
import redis
import rq
from celery import Celery, chord
from celery.contrib.testing.worker import start_worker
from django.core.cache import caches


def url(cluster, database):
    return f"redis://127.0.0.1:{cluster.proxy}/{database}"


def test_djangos_cache(cluster):
    backend = {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": url(cluster, 1)}
    django.conf.settings.configure(CACHES={"default": backend})
    cache, values = caches["default"], {f"page:{number}": [number] for number in range(20)}
    with redis.Redis.from_url(url(cluster, 0)) as bystander:
        bystander.set("kept", 1)
        cache.set_many(values, timeout=60)
        assert cache.get_many([*values, "absent"]) == values
        assert cache.add("count", 1)
        assert not cache.add("count", 5)
        assert cache.incr("count", 2) == 3
        assert cache.touch("count", 5)
        assert cache.get_or_set("lazy", lambda: "made") == "made"
        cache.delete_many(list(values)[1:])
        assert bystander.info("keyspace")["db1"]["keys"] == 3
        cache.clear()
        assert cache.get("page:0") is None
        assert bystander.dbsize() == 1


def test_celery(cluster):
    app = Celery(broker=url(cluster, 2), backend=url(cluster, 3))
    app.conf.broker_transport_options = {"polling_interval": 0.1}

    @app.task
    def add(one, other):
        return one + other

    @app.task
    def total(numbers):
        return sum(numbers)

    with app, start_worker(app, pool="solo", perform_ping_check=False):
        assert add.delay(2, 3).get(timeout=30) == 5
        assert chord(add.s(number, 1) for number in range(5))(total.s()).get(timeout=30) == 15


def test_rq(cluster):
    with redis.Redis.from_url(url(cluster, 4)) as connection:
        queue = rq.Queue(connection=connection)
        first, failing = queue.enqueue(operator.mul, 6, 7), queue.enqueue(operator.truediv, 1, 0)
        dependent = queue.enqueue(operator.neg, 1, depends_on=first)
        rq.SimpleWorker([queue], connection=connection).work(burst=True, logging_level="CRITICAL")
        assert (first.return_value(), dependent.return_value()) == (42, -1)
        assert queue.failed_job_registry.get_job_ids() == [failing.id]
