"""A RESP client that keeps each reply's wire type, which ordinary clients hide."""

import socket
from collections.abc import Sequence
from typing import Any, NamedTuple

PATIENCE_SECONDS = 20
SHOWN_BYTES = 60
SHOWN_ITEMS = 24

# A bulk string is `bytes`, an integer `int`, an array `list`, and everything else `Typed`.
Reply = Any
Word = bytes | str | int


class Typed(NamedTuple):
    """A reply under its type byte. Aggregates hold a flat list, and the rest their text."""

    kind: str
    value: Any


def is_error(reply: Reply) -> bool:
    return isinstance(reply, Typed) and reply.kind == "-"


def items(reply: Reply) -> list[Reply] | None:
    """The elements of an array, set, map or push."""
    inner = reply.value if isinstance(reply, Typed) else reply
    return inner if isinstance(inner, list) else None


def to_bytes(word: Word) -> bytes:
    return word if isinstance(word, bytes) else str(word).encode()


def show(reply: Reply) -> str:
    """A reply on one line, with long parts cut."""
    if isinstance(reply, bytes):
        cut = f"..({len(reply)} bytes)" if len(reply) > SHOWN_BYTES else ""
        return '"' + repr(reply[:SHOWN_BYTES])[2:-1] + '"' + cut
    if isinstance(reply, list):
        cut = f" ..({len(reply)} items)" if len(reply) > SHOWN_ITEMS else ""
        return "[" + " ".join(map(show, reply[:SHOWN_ITEMS])) + cut + "]"
    if isinstance(reply, Typed):
        return reply.kind + (repr(reply.value)[2:-1] if isinstance(reply.value, bytes) else show(reply.value))
    return f":{reply}"


class Connection:
    def __init__(self, port: int, protocol: int = 2) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")
        if protocol != 2 and is_error(reply := self.call("HELLO", protocol)):
            raise ConnectionError(show(reply))

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.input.close()
        self.socket.close()

    def call(self, *command: Word) -> Reply:
        self.send(command)
        return self.read()

    def send(self, command: Sequence[Word]) -> None:
        words = b"".join(b"$%d\r\n%b\r\n" % (len(word), word) for word in map(to_bytes, command))
        self.socket.sendall(b"*%d\r\n%b" % (len(command), words))

    def read(self) -> Reply:
        line = self.input.readline()
        if not line:
            raise ConnectionError("the server closed the connection")
        kind, text = chr(line[0]), line[1:-2]
        if kind == ":":
            return int(text)
        if kind in "+-,#_(" or text == b"-1":
            return Typed(kind, text)
        if kind in "$=":
            body = self.input.read(int(text) + 2)[:-2]
            return body if kind == "$" else Typed(kind, body)
        if kind in "*~>%":
            elements = [self.read() for _ in range(int(text) * (2 if kind == "%" else 1))]
            return elements if kind == "*" else Typed(kind, elements)
        raise ConnectionError(f"not a RESP reply: {line!r}")
