"""Runs steps on two servers, and reports where their replies or their data differ."""

import re
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass

from differential.generate import PAUSE, Generator
from differential.grammar import ASIDE, Command, Key
from differential.normalise import normalise
from differential.steer import steering
from harness.resp import SHOWN_BYTES, SHOWN_ITEMS, Connection, Reply, Typed, is_error, items, show

DATABASES = (b"15", b"2", b"1", b"0")
PAUSE_SECONDS = 0.004
HISTORY = 8
QUEUED = Typed("+", b"QUEUED")
READERS = {
    b"string": [b"GET _"],
    b"hash": [b"HGETALL _"],
    b"list": [b"LRANGE _ 0 -1"],
    b"set": [b"SMEMBERS _"],
    b"zset": [b"ZRANGE _ 0 -1 WITHSCORES"],
    b"stream": [b"XRANGE _ - +", b"XINFO STREAM _ FULL COUNT 0"],
}


def spell(command: Command) -> str:
    words = [w.decode() if re.fullmatch(rb"[!#-~]{1,60}", w) else show(w) for w in command[:SHOWN_ITEMS]]
    return " ".join(words) + (f" ..({len(command)} words)" if len(command) > SHOWN_ITEMS else "")


def first_difference(got: Reply, expected: Reply, path: str = "") -> tuple[str, Reply, Reply]:
    if isinstance(got, bytes) and isinstance(expected, bytes) and len(got) > SHOWN_BYTES:
        same = [a == b for a, b in zip(got, expected, strict=False)]
        at = [*same, False].index(False)
        return f"{path}[{at}:]", got[at:], expected[at:]
    if type(got) is type(expected):
        for at, (a, b) in enumerate(zip(items(got) or [], items(expected) or [], strict=False)):
            if a != b:
                return first_difference(a, b, f"{path}[{at}]")
    return path, got, expected


@dataclass
class Mismatch:
    command: Command
    got: Reply
    expected: Reply
    history: list[str]
    # The command after which the data was found to differ, if `command` only reads it back.
    cause: Command | None = None

    def kind(self) -> tuple[object, ...]:
        """Equal for mismatches that are likely to be one bug."""
        _, *parts = first_difference(self.got, self.expected)
        texts = [re.sub(r"'.*'|\d+", "", show(part)) if is_error(part) else show(part)[0] for part in parts]
        return (self.cause or self.command)[0].upper(), self.cause is None, *texts

    def __str__(self) -> str:
        lines = [f"the data differs after {spell(self.cause)}"] if self.cause else []
        lines += [spell(self.command), f"  got       {show(self.got)}", f"  expected  {show(self.expected)}"]
        path, got, expected = first_difference(self.got, self.expected)
        if path:
            lines.append(f"  first at {path}: got {show(got)}, expected {show(expected)}")
        return "\n".join(
            [*lines, "  latest commands on its keys:", *(f"    {line}" for line in self.history)]
        )


class Comparison(ExitStack):
    """Connections to the server under test and to its reference, and what has been sent on them."""

    def __init__(self, ours: int, theirs: int, protocol: int, cluster: bool, home: int = 0) -> None:
        super().__init__()
        self.ours, self.theirs, *self.asides = (
            self.enter_context(Connection(port, protocol)) for port in (ours, theirs, ours, theirs)
        )
        self.cluster = cluster
        for connection in (self.ours, self.theirs, *self.asides) if home else ():
            connection.call("SELECT", home)
        self.history: dict[bytes, deque[tuple[int, Command, Reply]]] = defaultdict(
            lambda: deque(maxlen=HISTORY)
        )
        self.sent = 0
        self.latest: Command = []
        self.queued: list[Command] = []
        # Reading a large key back is slow, so it sits out this many of its checks.
        self.rest: Counter[bytes] = Counter()

    def generator(self, seed: int, families: list[str]) -> Generator:
        return Generator(seed, families, b"{tag}" if self.cluster else b"")

    def run(self, generator: Generator, steps: int, routed: bool = False) -> Iterator[Mismatch]:
        """Starts from empty servers, and ends by comparing all their data."""
        self.both(b"FLUSHALL")
        self.both(b"SCRIPT", b"FLUSH")
        self.both(b"FUNCTION", b"FLUSH")
        for _ in range(steps):
            commands = generator.step()
            if not routed or all(map(self.can_be_routed, commands)):
                yield from self.step(commands)
        yield from self.compare_everything()

    def can_be_routed(self, command: Command) -> bool:
        if not self.cluster:
            return command[0] is ASIDE or command[0].upper() != b"SWAPDB"
        keys = self.theirs.call("COMMAND", "GETKEYS", *(command[1:] if command[0] is ASIDE else command))
        return all(key.startswith(b"{tag}") for key in items(keys) or [])

    def step(self, commands: list[Command]) -> Iterator[Mismatch]:
        mismatches, waiting = [], []
        for command in commands:
            if command[0] is ASIDE:
                waiting.append(command[1:])
                for connection in self.asides:
                    connection.send(command[1:])
            if command[0] is ASIDE or command[0] == PAUSE:
                time.sleep(PAUSE_SECONDS)
            else:
                mismatches += self.judge(command, *self.execute(command))
        for command in waiting:
            mismatches += self.judge(command, *(connection.read() for connection in self.asides))
        if self.both(b"ECHO", b"end") != (b"end", b"end"):
            raise ConnectionError("a server sent more replies than it was sent commands")
        # Later mismatches of a step mostly follow from its first.
        yield from mismatches[:1]
        for key in dict.fromkeys(word for command in commands for word in command if isinstance(word, Key)):
            self.rest[key] -= 1
            if (mismatches or self.rest[key] < 0) and (difference := self.compare_key(key)):
                difference.cause = commands[-1]
                if not mismatches:
                    yield difference
                # Back in step, so that one bug is not reported again by every later command.
                self.both(b"DEL", key)

    def both(self, *command: bytes) -> tuple[Reply, Reply]:
        self.ours.send(command)
        self.theirs.send(command)
        return self.ours.read(), self.theirs.read()

    def execute(self, command: Command) -> tuple[Reply, Reply]:
        self.latest = command
        if steer := steering(command):
            return steer(self.ours, self.theirs, command)
        got, expected = self.both(*command)
        if expected == QUEUED:
            self.queued.append(command)
        elif command[0].upper() in (b"EXEC", b"DISCARD"):
            queued, self.queued = self.queued, []
            if isinstance(got, list) and isinstance(expected, list) and len(got) == len(expected):
                return list(map(normalise, queued, got)), list(map(normalise, queued, expected))
        return got, expected

    def judge(self, command: Command, got: Reply, expected: Reply) -> list[Mismatch]:
        # Commands without a key, EXEC among them, are shown with the latest commands of all.
        keys = [word for word in command if isinstance(word, Key)]
        mismatch = self.mismatch(command, got, expected, keys or [b""])
        self.sent += 1
        for key in {*keys, b""}:
            self.history[key].append((self.sent, command, expected))
        return [mismatch] if mismatch else []

    def mismatch(self, command: Command, got: Reply, expected: Reply, keys: list[Reply]) -> Mismatch | None:
        if got == expected or (got := normalise(command, got)) == (expected := normalise(command, expected)):
            return None
        past = {
            at: f"{spell(sent)} => {show(reply)}" for key in keys for at, sent, reply in self.history[key]
        }
        return Mismatch(command, got, expected, [past[at] for at in sorted(past)])

    def compare_key(self, key: bytes) -> Mismatch | None:
        reads = [[b"TYPE", key], [b"PEXPIRETIME", key]]
        for command in reads:
            got, expected = self.both(*command)
            if mismatch := self.mismatch(command, got, expected, [key]):
                return mismatch
            elements = items(expected) or []
            if command[0] == b"TYPE":
                for reader in READERS.get(expected.value, []):
                    reads.append([key if word == b"_" else word for word in reader.split()])
            elif command[0] == b"HGETALL":
                reads.append([b"HPEXPIRETIME", key, b"FIELDS", b"%d" % (len(elements) // 2), *elements[::2]])
            self.rest[key] = max(self.rest[key], len(elements) // 50)
        return None

    def compare_everything(self) -> Iterator[Mismatch]:
        for database in DATABASES[-1:] if self.cluster else DATABASES:
            if any(map(is_error, self.both(b"SELECT", database))):
                self.both(b"SELECT", b"0")
                continue
            listing = [b"SCAN", b"0", b"COUNT", b"1000"]
            got, expected = self.execute(listing)
            found = [self.mismatch(listing, got, expected, []), *map(self.compare_key, expected)]
            for mismatch in filter(None, found):
                mismatch.cause = [b"the run, in database " + database]
                yield mismatch
