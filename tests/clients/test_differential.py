import pytest

from differential.compare import Comparison
from differential.families import FAMILIES
from differential.grammar import Key
from differential.setups import SETUPS, redis_only

STEPS = 1500


@pytest.fixture(scope="module", params=SETUPS)
def setup(request):
    with SETUPS[request.param]() as servers:
        yield request.param, servers


def check(setup, families, seed, steps):
    name, servers = setup
    # Each command has a further hop, and its keys are looked up first.
    steps //= 1 if not servers.routed else 3 if servers.cluster else 8
    replay = (
        f"python -m differential {' '.join(families)} --setup {name} --seed {seed} --seeds 1 --steps {steps}"
    )
    for mismatch in servers.mismatches(seed, families, steps):
        pytest.fail(f"seed {seed}: {mismatch}\nreplay with: {replay}", pytrace=False)


@pytest.mark.parametrize("seed", [0, 1], ids=["resp2", "resp3"])
@pytest.mark.parametrize("family", FAMILIES)
def test_family_matches_redis(setup, family, seed):
    if family not in setup[1].families():
        pytest.skip("Redis has no such commands on a cluster")
    if setup[1].routed and family not in ("blocking", "databases", "transactions"):
        pytest.skip("the router only forwards these, which the test of all families covers")
    if setup[0] == "redis-only":
        pytest.skip("this only checks the grammars, which the test of all families does too")
    # Decoding registers in Python is slow.
    check(setup, [family], seed, STEPS // 4 if family == "hyperloglog" else STEPS)


@pytest.mark.parametrize("seed", [2, 3], ids=["resp2", "resp3"])
def test_all_families_together_match_redis(setup, seed):
    check(setup, setup[1].families(), seed, 4 * STEPS)


@pytest.mark.parametrize(
    ("tampering", "probe"),
    [
        ("SET k b", "GET k"),
        ("SET k b", "EXISTS k"),
        ("SET other b", "DBSIZE"),
        ("EXPIRE k 500000", "TTL k"),
        ("HPEXPIRE h 500000 FIELDS 1 f", "HLEN h"),
        ("RENAME t s", "SRANDMEMBER s"),
        ("RENAME t s", "SPOP s"),
        ("SADD s z", "SSCAN s 0"),
        ("PFADD p z", "EXISTS p"),
    ],
)
def test_a_difference_is_noticed(tampering, probe):
    with redis_only() as servers, Comparison(servers.ours, servers.theirs, 2, cluster=False) as comparison:
        for command in (b"SET k a EX 900000", b"HSET h f v", b"SADD s a b", b"SADD t x y", b"PFADD p a"):
            comparison.both(*command.split())
        assert not list(comparison.compare_everything())
        comparison.ours.call(*tampering.split())
        command = [Key(word) if at == 1 else word for at, word in enumerate(probe.encode().split())]
        assert list(comparison.step([command]))
