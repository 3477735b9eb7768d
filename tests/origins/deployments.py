"""Seawall's processes, each of which a test can kill, with the origin `shop`."""

import binascii
import json
import os
import subprocess
from pathlib import Path

from databases import PASSWORD
from harness.resp import Connection, Reply, Word
from harness.servers import SEAWALL, answers, free_ports, wait_until

Rule = dict[str, object]
SMALL = ("--threads", 1, "--hot-key-reads", 1000)


def rule(pattern: str, read: str, **more: object) -> Rule:
    return {"pattern": pattern, "origin": "shop", "read": read, **more}


def call(port: int, *command: Word) -> Reply:
    with Connection(port) as connection:
        return connection.call(*command)


def counter(port: int, name: str) -> int:
    fields = dict(line.split(":") for line in call(port, "INFO", "origins").decode().split()[2:])
    return int(fields[f"origin_{name}"])


class Deployment:
    def __init__(self, directory: Path, url: str) -> None:
        self.directory, self.rules = directory, directory / "rules.toml"
        self.environment = {"PATH": os.environ["PATH"], "SEAWALL_ORIGIN_SHOP": url}
        self.processes: dict[int, subprocess.Popen[bytes]] = {}

    def write_rules(self, *rules: Rule) -> None:
        lines = [
            line
            for table in rules
            for line in ("[[rule]]", *(f"{key} = {json.dumps(value)}" for key, value in table.items()))
        ]
        self.rules.write_text("\n".join(lines) or "# no rules")

    def seawall(self, *words: object) -> subprocess.CompletedProcess[str]:
        command = [str(word) for word in (SEAWALL, *words)]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=60)

    def start(self, role: str, *flags: object, port: int | None = None) -> int:
        port = port or free_ports(1)
        command = [str(word) for word in (SEAWALL, role, "--port", port, *flags)]
        with (self.directory / f"{role}-{port}.log").open("a") as log:
            self.processes[port] = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)
        wait_until(f"the {role} listens", lambda: answers(port, "PING"))
        return port

    def standalone(self, *rules: Rule, flags: tuple[object, ...] = ()) -> int:
        self.write_rules(*rules)
        return self.start("node", "--threads", 2, "--rules", self.rules, *flags)

    def kill(self, port: int) -> None:
        self.processes[port].kill()
        self.processes.pop(port).wait()

    def close(self) -> None:
        for port in list(self.processes):
            self.kill(port)
        for log in sorted(self.directory.glob("*.log")):
            print(log.name, log.read_text()[-2000:], sep="\n")
            assert PASSWORD not in log.read_text()


class Cluster(Deployment):
    """A sentinel, two shards with a replica each, and a router."""

    def form(self) -> None:
        self.sentinel = self.start("sentinel", "--dir", self.directory / "raft", "--shards", 2)
        self.join = ("--join", f"127.0.0.1:{self.sentinel}")
        self.nodes = [self.start_node() for _ in range(4)]
        self.redirect = free_ports(1)
        self.proxy = self.start("router", *self.join, *SMALL, "--redirect-port", self.redirect)
        self.await_health()

    def start_node(self, port: int | None = None) -> int:
        return self.start("node", *self.join, *SMALL, port=port)

    def ranges(self) -> list[Reply]:
        reply = call(self.redirect, "CLUSTER", "SLOTS")
        return reply if isinstance(reply, list) else []

    def await_health(self) -> None:
        def is_healthy() -> bool:
            ports = [member[1] for row in self.ranges() for member in row[2:]]
            roles = [call(port, "ROLE")[0] for port in ports]
            return roles == [b"master", b"slave"] * 2

        wait_until("each shard has a primary and a replica", is_healthy)

    def primaries(self) -> list[int]:
        return [row[2][1] for row in self.ranges()]

    def keys_by_shard(self, keys: list[str]) -> list[list[str]]:
        return [
            [key for key in keys if row[0] <= binascii.crc_hqx(key.encode(), 0) % 16384 <= row[1]]
            for row in self.ranges()
        ]

    def total(self, name: str) -> int:
        return sum(counter(port, name) for port in self.nodes if port in self.processes)

    def try_rules(self, *rules: Rule) -> subprocess.CompletedProcess[str]:
        self.write_rules(*rules)
        return self.seawall("rules", "apply", self.rules, *self.join)

    def apply(self, *rules: Rule) -> None:
        applied = self.try_rules(*rules)
        assert applied.returncode == 0, applied.stderr
        followers = any("invalidate" in table for table in rules)
        wait_until("the log is followed, if it should be", lambda: self.total("followers") == followers)
