"""The notation in which the families describe their commands.

A line is a rule, which draws commands, or `name = ...`, which defines a term for its family.
An indented line continues the one before.

    WORD 12 -1.5   themselves             name       a term
    'a\\x00<name>'  text, with terms       1~9        a number in the range
    a | 3:b        a choice, weighted     3:RULE     a rule drawn three times as often
    (a b)          a group                [a b]      present or not
    {a b}          in any order           a...       one to four times
    a*             up to thousands        #a...      the same, after the count
    a^             as often as the last repetition
    @list          a key from that pool   @list:big  that very key
    A; B           several commands       & A        on a second connection, answered at the rule's end
"""

import codecs
import random
import re
from collections.abc import Callable
from dataclasses import dataclass, field

TOKEN = re.compile(r"'[^']*'|\.\.\.|\d+:|[][(){}|;#*^]|(?:[^][(){}|;#*^\s.]|\.(?!\.))+")
# On both sides of the sizes at which a collection changes its encoding or splits a chunk.
MANY = (31, 33, 64, 127, 128, 129, 257, 501, 513, 1100, 3000)


class Key(bytes):
    """A word that names a key."""


class Mark(bytes):
    """A word for the runner, which no drawn text can be mistaken for."""


Command = list[bytes]
THEN, ASIDE = Mark(b";"), Mark(b"&")
# Any pool sometimes gives this key, which is then made absent or given a type at random.
STRANGER = b"stranger"


@dataclass
class Draw:
    """The random source, and what a rule remembers while it is drawn."""

    random: random.Random
    # Goes before every key. On a cluster it is a hash tag.
    prefix: bytes
    # Draws one command that can stand inside a transaction or, if told so, a script.
    nested: Callable[[bool], Command]
    keys: list[Key] = field(default_factory=list)
    repeats: int = 1

    def key(self, name: bytes) -> Command:
        self.keys.append(Key(self.prefix + name))
        return [self.keys[-1]]

    def pool_key(self, pool: bytes) -> Command:
        if self.random.random() < 0.07:
            return self.key(STRANGER)
        return self.key(pool + self.random.choice([b":0", b":0", b":1", b":\x00\xff \r\n", b":big", b":big"]))


Term = Callable[[Draw], Command]


def sequence(parts: list[Term]) -> Term:
    return lambda draw: [word for part in parts for word in part(draw)]


def repetition(part: Term, times: Callable[[Draw], int], counted: bool) -> Term:
    def repeat(draw: Draw) -> Command:
        count = times(draw)
        words = sequence([part] * count)(draw)
        draw.repeats = count
        return [b"%d" % count, *words] if counted else words

    return repeat


REPETITIONS: dict[str, Callable[[Draw], int]] = {
    "...": lambda draw: draw.random.choice((1, 1, 2, 2, 3, 4)),
    "*": lambda draw: draw.random.choice(MANY),
    "^": lambda draw: draw.repeats,
}


class Parser:
    def __init__(self, text: str, terms: dict[str, Term]) -> None:
        self.tokens = ["", *reversed(TOKEN.findall(text))]
        self.terms = terms

    def accept(self, token: str) -> bool:
        found = self.tokens[-1] == token
        if found:
            self.tokens.pop()
        return found

    def weight(self) -> int:
        return int(self.tokens.pop()[:-1]) if re.fullmatch(r"\d+:", self.tokens[-1]) else 1

    def choice(self, end: str = "") -> Term:
        options: list[Term] = []
        while not options or self.accept("|"):
            options += self.weight() * [sequence(self.parts())]
        self.expect(end)
        return options[0] if len(options) == 1 else lambda draw: draw.random.choice(options)(draw)

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise SyntaxError(f"expected {token!r} before {self.tokens[::-1]}")

    def parts(self) -> list[Term]:
        parts = []
        while self.tokens[-1] not in ("", "|", ")", "]", "}"):
            counted = self.accept("#")
            part = self.atom(self.tokens.pop())
            if self.tokens[-1] in REPETITIONS:
                part = repetition(part, REPETITIONS[self.tokens.pop()], counted)
            parts.append(part)
        return parts

    def atom(self, token: str) -> Term:
        if token == "(":
            return self.choice(")")
        if token == "[":
            inner = self.choice("]")
            return lambda draw: inner(draw) if draw.random.random() < 0.4 else []
        if token == "{":
            parts = self.parts()
            self.expect("}")
            return lambda draw: sequence(draw.random.sample(parts, len(parts)))(draw)
        if token[0] == "'":
            return self.text(token[1:-1])
        if token[0] == "@":
            name = token[1:].encode()
            return lambda draw: draw.key(name) if b":" in name else draw.pool_key(name)
        if token[0].islower():
            return self.terms[token]
        if "~" in token:
            low, high = token.split("~")
            if "." in token:
                return lambda draw: [b"%.6f" % draw.random.uniform(float(low), float(high))]
            return lambda draw: [b"%d" % draw.random.randint(int(low), int(high))]
        word = {";": THEN, "&": ASIDE}.get(token, token.encode())
        return lambda _: [word]

    def text(self, source: str) -> Term:
        def literal(piece: str) -> Term:
            word = codecs.decode(piece, "unicode_escape").encode("latin-1")
            return lambda _: [word]

        pieces = re.split(r"<([\w~.-]+)>", source)
        whole = sequence([self.atom(piece) if at % 2 else literal(piece) for at, piece in enumerate(pieces)])
        return lambda draw: [b"".join(whole(draw))]


class Family:
    """The rules and terms of one grammar text. A rule is listed as often as its weight."""

    def __init__(self, text: str, inherited: dict[str, Term]) -> None:
        self.terms = dict(inherited)
        self.rules: list[Term] = []
        for line in filter(None, re.sub(r"\n +", " ", text).splitlines()):
            if definition := re.fullmatch(r"(\w+) = (.*)", line):
                self.terms[definition[1]] = Parser(definition[2], self.terms).choice()
            else:
                parser = Parser(line, self.terms)
                self.rules += parser.weight() * [parser.choice()]
