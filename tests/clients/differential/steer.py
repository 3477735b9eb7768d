"""Commands whose outcome a server may choose: random picks, cursors, generated IDs and rough trims.

Each function runs one on both servers, leaves them in the same state, and returns two replies
that are equal if Seawall's choice was an allowed one.
"""

import time
from collections.abc import Callable

from differential.grammar import Command
from differential.normalise import SLACK_SECONDS, pairs, rebuilt, table, unordered
from harness.resp import Connection, Reply, Typed, is_error, items

MOST_PAGES = 100_000
Steering = Callable[[Connection, Connection, Command], tuple[Reply, Reply]]


def leaves(reply: Reply) -> list[Reply]:
    elements = items(reply)
    if elements is None:
        return [reply] if isinstance(reply, bytes) or (isinstance(reply, Typed) and reply.kind == ",") else []
    return [leaf for element in elements for leaf in leaves(element)]


def shape(reply: Reply) -> Reply:
    if isinstance(reply, bytes):
        return b"a pick"
    if isinstance(reply, Typed) and reply.kind == ",":
        return Typed(",", b"a score")
    return rebuilt(reply, lambda elements: list(map(shape, elements)))


def pick(ours: Connection, theirs: Connection, command: Command) -> tuple[Reply, Reply]:
    """Picks must have Redis's shape, come from the collection, and differ unless the count is negative."""
    got, expected = ours.call(*command), theirs.call(*command)
    if shape(got) != shape(expected) or not leaves(got):
        return got, expected
    name = command[0].upper()
    whole = [b"KEYS", b"*"] if name == b"RANDOMKEY" else [name, command[1], b"1000000", *command[3:]]
    group = pairs if len(command) == 4 else list
    picks, population = group(leaves(got)), set(group(leaves(theirs.call(*whole))))
    may_repeat = len(command) > 2 and command[2].startswith(b"-")
    if not population.issuperset(picks) or not (may_repeat or len(set(picks)) == len(picks)):
        return got, Typed("picks, distinct unless the count is negative, such as ", expected)
    return shape(got), shape(expected)


def pop(ours: Connection, theirs: Connection, command: Command) -> tuple[Reply, Reply]:
    """Redis takes its own picks back, and gives up Seawall's."""
    got, expected = ours.call(*command), theirs.call(*command)
    if shape(got) != shape(expected):
        return got, expected
    if set(leaves(got)) != set(leaves(expected)):
        theirs.call(b"SADD", command[1], *leaves(expected))
        if theirs.call(b"SREM", command[1], *leaves(got)) != len(leaves(got)):
            return got, Typed("distinct members, such as ", expected)
    return shape(got), shape(expected)


def scan(ours: Connection, theirs: Connection, command: Command) -> tuple[Reply, Reply]:
    """Follows each server's cursor to the end, and compares all that was found."""
    name = command[0].upper()
    at = 1 if name == b"SCAN" else 2
    in_pairs = name in (b"HSCAN", b"ZSCAN") and command[-1].upper() != b"NOVALUES"

    def walk(connection: Connection) -> Reply:
        reply, found = connection.call(*command), set[Reply]()
        for _ in range(MOST_PAGES):
            if not isinstance(reply, list):
                return reply
            cursor, page = reply
            if name == b"ZSCAN":
                # How many digits Redis prints here depends on the set's encoding.
                page = [x for member, score in pairs(page) for x in (member, b"%r" % (float(score) + 0))]
            found.update(pairs(page) if in_pairs else page)
            if cursor == b"0":
                return unordered(command, [list(x) if in_pairs else x for x in found])
            reply = connection.call(*command[:at], cursor, *command[at + 1 :])
        return Typed("-", b"the cursor never came back to 0")

    return walk(ours), walk(theirs)


def add_now(ours: Connection, theirs: Connection, command: Command) -> tuple[Reply, Reply]:
    """If Seawall made an ID from the clock, Redis is given that ID."""
    got = ours.call(*command)
    if isinstance(got, bytes) and abs(int(got.split(b"-")[0]) / 1000 - time.time()) < SLACK_SECONDS:
        command = [got if word == b"*" else word for word in command]
    return got, theirs.call(*command)


def trim_roughly(ours: Connection, theirs: Connection, command: Command) -> tuple[Reply, Reply]:
    """An exact trim follows. A server that trimmed too much is then left with fewer entries."""
    got, expected = ours.call(*command), theirs.call(*command)
    if is_error(got) or is_error(expected):
        return got, expected
    at = command.index(b"~")
    for connection in (ours, theirs):
        connection.call(b"XTRIM", command[1], command[at - 1], *command[at + 1 : at + 2])
    return (0, 0) if isinstance(got, int) and isinstance(expected, int) else (got, expected)


def dump(ours: Connection, theirs: Connection, command: Command) -> tuple[Reply, Reply]:
    """Each server replaces the key with the other's payload. Its contents are compared afterwards."""
    got, expected = ours.call(*command), theirs.call(*command)
    if not (isinstance(got, bytes) and isinstance(expected, bytes)):
        return got, expected
    start = (b"RESTORE", command[1], max(0, theirs.call(b"PEXPIRETIME", command[1])))
    return ours.call(*start, expected, b"REPLACE", b"ABSTTL"), theirs.call(*start, got, b"REPLACE", b"ABSTTL")


BY_NAME: dict[bytes, Steering] = table(
    {
        "RANDOMKEY SRANDMEMBER HRANDFIELD ZRANDMEMBER": pick,
        "SPOP": pop,
        "SCAN HSCAN SSCAN ZSCAN": scan,
        "DUMP": dump,
    }
)


def steering(command: Command) -> Steering | None:
    name = command[0].upper()
    if name in (b"XADD", b"XTRIM") and b"~" in command:
        return trim_roughly
    return add_now if name == b"XADD" and b"*" in command else BY_NAME.get(name)
