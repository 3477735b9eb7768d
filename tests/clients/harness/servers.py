"""Starts Seawall and Redis on loopback, and stops them again."""

import os
import random
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from harness.resp import Connection, is_error

ROOT = Path(__file__).resolve().parents[3]
SEAWALL = Path(os.environ.get("SEAWALL_BINARY", ROOT / "target/debug/seawall")).resolve()
START_SECONDS = 30
# Below the range that Linux gives to outgoing connections, which could take a port before its server does.
PORTS = range(24000, 26950)


def redis_program(name: str) -> str:
    path = shutil.which(name, path=os.environ.get("REDIS_BIN"))
    if path is None:
        raise FileNotFoundError(f"{name} was not found: put it on PATH, or set REDIS_BIN to its directory")
    return path


def free_ports(count: int) -> int:
    """The first of `count` consecutive free ports."""
    for first in random.SystemRandom().sample(PORTS, 100):
        with suppress(OSError), ExitStack() as held:
            for port in range(first, first + count):
                held.enter_context(socket.create_server(("127.0.0.1", port)))
            return first
    raise OSError(f"no {count} consecutive ports are free in {PORTS}")


def wait_until(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        with suppress(ConnectionError):
            if condition():
                return
        time.sleep(0.02)
    raise TimeoutError(f"waited {START_SECONDS} s until {what}")


def answers(port: int, *command: str) -> bool:
    with Connection(port) as connection:
        return not is_error(connection.call(*command))


@contextmanager
def running(*command: object) -> Iterator[Callable[[], str]]:
    """Runs a server in a scratch directory. Gives a reader of its output, which exceptions also carry."""
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "output")
        # SEAWALL_* variables are flags to the server, and Redis's SORT follows the locale.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("SEAWALL_")} | {"LC_ALL": "C"}
        with log.open("w") as output:
            process = subprocess.Popen(
                list(map(str, command)), cwd=scratch, env=environment, stdout=output, stderr=output
            )
        try:
            yield log.read_text
        except Exception as error:
            error.add_note(f"{command[0]} ended its output with:\n{log.read_text()[-1500:]}")
            raise
        finally:
            process.terminate()
            try:
                process.wait(START_SECONDS)
            finally:
                process.kill()


@contextmanager
def redis(*flags: object, cluster: bool = False) -> Iterator[int]:
    """A Redis server. In cluster mode it owns every slot."""
    port = free_ports(2)
    if cluster:
        flags += ("--cluster-enabled", "yes", "--cluster-port", port + 1)
    # Blocked clients time out on the server's tick, so a fast tick keeps the tests short.
    usual = ("--loglevel", "nothing", "--port", port, "--bind", "127.0.0.1", "--save", "", "--hz", 500)
    with running(redis_program("redis-server"), *usual, *flags):
        wait_until("Redis listens", lambda: answers(port, "PING"))
        if cluster:
            answers(port, "CLUSTER", "ADDSLOTSRANGE", "0", "16383")
            wait_until("Redis serves its slots", lambda: answers(port, "GET", "key"))
        yield port


@contextmanager
def node(binary: Path = SEAWALL, flags: Sequence[object] = ()) -> Iterator[int]:
    """A Seawall node, which is standalone unless `flags` have it join."""
    port = free_ports(1)
    with running(binary, "node", "--port", port, "--threads", 2, *flags):
        wait_until("the node listens", lambda: answers(port, "PING"))
        yield port


class Cluster:
    def __init__(self, port: int) -> None:
        self.proxy = port
        self.redirect = port + 1
        self.sentinels = [port + 2, port + 3, port + 4]
        self.join = ",".join(f"127.0.0.1:{sentinel}" for sentinel in self.sentinels)

    def admin(self, *request: object) -> str:
        """What `seawall cluster` prints."""
        command = [str(word) for word in (SEAWALL, "cluster", *request, "--join", self.join)]
        return subprocess.check_output(command, text=True, timeout=4 * START_SECONDS)

    def shards(self) -> list[list[int]]:
        """The ports of each slot range's nodes, with the primary first."""
        with Connection(self.redirect) as connection:
            return [[member[1] for member in row[2:]] for row in connection.call("CLUSTER", "SLOTS")]


@contextmanager
def cluster(shards: int, binary: Path = SEAWALL, flags: Sequence[object] = ()) -> Iterator[Cluster]:
    """`seawall up`, with one replica for each shard."""
    started = Cluster(free_ports(10 + 2 * shards))
    with running(
        binary, "up", "--port", started.proxy, "--shards", shards, "--replicas", 1, *flags
    ) as output:
        wait_until("`up` is ready", lambda: "ready" in output().splitlines())
        wait_until("the map has the replicas", lambda: all(len(ports) == 2 for ports in started.shards()))
        yield started
