"""The pairs of servers that are compared."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from differential.compare import Comparison, Mismatch, spell
from differential.families import FAMILIES
from harness import servers

# A Redis that encodes everything differently. Where it disagrees with a stock one, the draw is at fault.
OTHER_ENCODINGS = """--hash-max-listpack-entries 0 --set-max-listpack-entries 0 --set-max-intset-entries 0
    --list-max-listpack-size 3 --stream-node-max-entries 7 --hll-sparse-max-bytes 0"""


@dataclass
class Servers:
    ours: int
    theirs: int
    cluster: bool = False
    # A router splits commands that a Redis in cluster mode refuses, so none may span slots.
    routed: bool = False
    replica: int | None = None
    # The database that the commands run in.
    home: int = 0

    def families(self) -> list[str]:
        """The family of databases needs database 0 to be whole."""
        return [name for name in FAMILIES if not ((self.cluster or self.home) and name == "databases")]

    def mismatches(self, seed: int, families: list[str], steps: int) -> Iterator[Mismatch]:
        protocol = 2 + seed % 2
        with Comparison(self.ours, self.theirs, protocol, self.cluster, self.home) as comparison:
            generator = comparison.generator(seed, families)
            try:
                yield from comparison.run(generator, steps, routed=self.routed)
            except Exception as error:
                error.add_note(f"seed {seed}, RESP{protocol}, at or after {spell(comparison.latest)}")
                raise
            if self.replica is None:
                return
            servers.wait_until("the replica catches up", lambda: comparison.ours.call("WAIT", 1, 1000) == 1)
            with Comparison(self.replica, self.ours, protocol, self.cluster) as copy:
                copy.history = comparison.history
                copy.ours.call("READONLY")
                # A replica acknowledges what it has received, which it may not have applied yet.
                comparison.ours.call("SET", "{tag}end", seed)
                servers.wait_until("it applies", lambda: copy.ours.call("GET", "{tag}end") == b"%d" % seed)
                for mismatch in copy.compare_everything():
                    mismatch.cause = [b"replication"]
                    yield mismatch


@contextmanager
def standalone() -> Iterator[Servers]:
    with servers.node() as ours, servers.redis() as theirs:
        yield Servers(ours, theirs)


@contextmanager
def replicated() -> Iterator[Servers]:
    with servers.cluster(shards=1) as cluster, servers.redis(cluster=True) as theirs:
        [[primary, replica]] = cluster.shards()
        yield Servers(primary, theirs, cluster=True, replica=replica)


@contextmanager
def routed() -> Iterator[Servers]:
    """One shard, because with more a transaction cannot hold a command such as DBSIZE."""
    with servers.cluster(shards=1) as cluster, servers.redis(cluster=True) as theirs:
        yield Servers(cluster.proxy, theirs, cluster=True, routed=True)


@contextmanager
def numbered() -> Iterator[Servers]:
    with servers.cluster(shards=3) as cluster, servers.redis() as theirs:
        yield Servers(cluster.proxy, theirs, routed=True, home=1)


@contextmanager
def unsharded() -> Iterator[Servers]:
    with servers.cluster(shards=1, flags=("--unsharded",)) as cluster, servers.redis() as theirs:
        yield Servers(cluster.proxy, theirs, routed=True)


@contextmanager
def redis_only() -> Iterator[Servers]:
    with servers.redis(*OTHER_ENCODINGS.split()) as ours, servers.redis() as theirs:
        yield Servers(ours, theirs)


SETUPS = {
    "standalone": standalone,
    "replicated": replicated,
    "routed": routed,
    "numbered": numbered,
    "unsharded": unsharded,
    "redis-only": redis_only,
}
