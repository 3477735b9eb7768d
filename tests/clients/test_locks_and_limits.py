"""Libraries that are built on scripts, on a cluster."""

import limits
import pytest
import redis


def test_a_lock_has_one_holder_and_only_that_one_releases_it(cluster):
    with redis.RedisCluster("127.0.0.1", cluster.redirect) as client:
        mine, yours = (client.lock("job", timeout=100) for _ in range(2))
        assert mine.acquire(blocking=False)
        assert not yours.acquire(blocking=False)
        mine.extend(100)
        assert client.ttl("job") > 100
        with pytest.raises(redis.exceptions.LockNotOwnedError):
            yours.do_release(b"another token")
        mine.release()
        assert yours.acquire(blocking=False)


@pytest.mark.parametrize("strategy", limits.strategies.STRATEGIES)
def test_a_rate_limit_admits_its_quota_for_each_user(cluster, strategy):
    storage = limits.storage.storage_from_string(f"redis+cluster://127.0.0.1:{cluster.redirect}")
    limiter, quota = limits.strategies.STRATEGIES[strategy](storage), limits.parse("3/day")
    for user in range(10):
        assert [limiter.hit(quota, str(user)) for _ in range(5)] == [True] * 3 + [False] * 2
        assert limiter.get_window_stats(quota, str(user)).remaining == 0
