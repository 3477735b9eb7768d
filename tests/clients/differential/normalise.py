"""Removes from replies what Redis leaves unspecified: some orders, clocks, and its own internals."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from differential.grammar import Command
from differential.terms import FAR_SECONDS
from harness.resp import Reply, Typed, items

# How far apart the two servers may run one command. Drawn lifetimes differ by far more.
SLACK_SECONDS = 30
REGISTERS = 16384
LONG_DOUBLE = re.compile(rb"-?(?=[\d.]{17})\d+\.\d+(e[-+]\d+)?")
STREAM_CLOCKS = {b"idle", b"inactive", b"seen-time", b"active-time"}
# Redis's own data structure, and fields that came after 7.4.
STREAM_EXTRAS = (b"radix-tree-", b"idmp-", b"pids-", b"iids-", b"nacked-")

Normaliser = Callable[[Command, Reply], Reply]


@dataclass(eq=False)
class Near:
    """A reading of a clock."""

    value: int
    slack: int

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Near) and abs(self.value - other.value) <= self.slack

    def __str__(self) -> str:
        return f"about {self.value}"


def near(reply: Reply, per_second: int = 1000) -> Reply:
    # Negative numbers are codes, such as "no lifetime".
    return Near(reply, SLACK_SECONDS * per_second) if isinstance(reply, int) and reply >= 0 else reply


def rebuilt(reply: Reply, change: Callable[[list[Reply]], list[Reply]]) -> Reply:
    """Changes an aggregate's elements and keeps its type. Other replies pass."""
    elements = items(reply)
    if elements is None:
        return reply
    return Typed(reply.kind, change(elements)) if isinstance(reply, Typed) else change(elements)


def pairs(flat: list[Reply]) -> list[tuple[Reply, Reply]]:
    return list(zip(flat[::2], flat[1::2], strict=False))


def unordered(_: Command, reply: Reply) -> Reply:
    return rebuilt(reply, lambda elements: sorted(elements, key=repr))


def libraries(command: Command, reply: Reply) -> Reply:
    return unordered(command, reply) if b"LIST" in map(bytes.upper, command[1:2]) else reply


def unordered_pairs(_: Command, reply: Reply) -> Reply:
    return rebuilt(reply, lambda flat: [x for pair in sorted(pairs(flat), key=repr) for x in pair])


def lifetime(per_second: int, is_deadline: bool) -> Normaliser:
    def one(reply: Reply) -> Reply:
        was_given_exactly = is_deadline and isinstance(reply, int) and reply >= FAR_SECONDS * per_second
        return reply if was_given_exactly else near(reply, per_second)

    return lambda _, reply: list(map(one, reply)) if isinstance(reply, list) else one(reply)


def places(command: Command, reply: Reply) -> Reply:
    options = {word.upper() for word in command}
    if b"ANY" in options:
        return rebuilt(reply, lambda found: [len(found)])
    return reply if options & {b"ASC", b"DESC", b"COUNT"} else unordered(command, reply)


def pending(_: Command, reply: Reply) -> Reply:
    """The third column of XPENDING's long form is an idle time."""
    if isinstance(reply, list) and all(isinstance(row, list) and len(row) == 4 for row in reply):
        return [[entry, consumer, near(idle), deliveries] for entry, consumer, idle, deliveries in reply]
    return reply


def stream_info(command: Command, reply: Reply) -> Reply:
    def field(name: bytes, value: Reply) -> Reply:
        if name in STREAM_CLOCKS:
            return near(value)
        if name == b"pending" and isinstance(value, list):
            return [[*row[:-2], near(row[-2]), row[-1]] for row in value]
        return stream_info(command, value) if name in (b"groups", b"consumers") else value

    def record(flat: list[Reply]) -> list[Reply]:
        if flat and not isinstance(flat[0], bytes):
            return [stream_info(command, element) for element in flat]
        kept = [(name, value) for name, value in pairs(flat) if not name.startswith(STREAM_EXTRAS)]
        return [x for name, value in kept for x in (name, field(name, value))]

    return rebuilt(reply, record)


def internals(_: Command, reply: Reply) -> Reply:
    """OBJECT describes each server's own encodings, so only the type of its answer counts."""
    return reply if isinstance(reply, Typed) else Typed("any ", type(reply).__name__.encode())


def registers(_: Command, reply: Reply) -> Reply:
    """One HyperLogLog has many valid encodings, so compare the registers that they stand for."""
    if not (isinstance(reply, bytes) and reply.startswith((b"HYLL\x00\x00", b"HYLL\x01\x00"))):
        return reply
    body, values = iter(reply[16:]), bytearray()
    if reply[4] == 0:
        for triple in zip(body, body, body, strict=False):
            bits = int.from_bytes(triple, "little")
            values += bytes(bits >> shift & 63 for shift in (0, 6, 12, 18))
    else:
        for code in body:
            if code & 0x80:
                values += bytes([(code >> 2 & 31) + 1]) * ((code & 3) + 1)
            else:
                values += bytes(((code & 63) << 8 | next(body, 0) if code & 0x40 else code) + 1)
    return Typed("registers ", list(values)) if len(values) == REGISTERS else reply


def doubles(reply: Reply) -> Reply:
    """Redis keeps -0 in only some encodings, and may print 17 digits where 16 give the same number."""
    if isinstance(reply, Typed) and reply.kind == ",":
        return Typed(",", doubles(reply.value))
    if isinstance(reply, bytes) and LONG_DOUBLE.fullmatch(reply):
        return b"%r" % float(reply)
    return b"0" if reply == b"-0" else rebuilt(reply, lambda elements: list(map(doubles, elements)))


def table(rows: dict[str, Any]) -> dict[bytes, Any]:
    return {name: value for names, value in rows.items() for name in names.encode().split()}


NORMALISERS: dict[bytes, Normaliser] = table(
    {
        "KEYS HKEYS HVALS SMEMBERS SINTER SUNION SDIFF": unordered,
        "HGETALL": unordered_pairs,
        "TTL HTTL": lifetime(1, is_deadline=False),
        "PTTL HPTTL": lifetime(1000, is_deadline=False),
        "EXPIRETIME HEXPIRETIME": lifetime(1, is_deadline=True),
        "PEXPIRETIME HPEXPIRETIME": lifetime(1000, is_deadline=True),
        "GEORADIUS GEORADIUS_RO GEORADIUSBYMEMBER GEORADIUSBYMEMBER_RO GEOSEARCH": places,
        "XPENDING": pending,
        "XINFO": stream_info,
        "FUNCTION": libraries,
        "OBJECT": internals,
        "GET": registers,
    }
)


def normalise(command: Command, reply: Reply) -> Reply:
    normaliser = NORMALISERS.get(command[0].upper())
    if command[0].upper().startswith((b"Z", b"BZ", b"GEO")):
        reply = doubles(reply)
    return normaliser(command, reply) if normaliser else reply
