"""Turns a seed into steps: short lists of commands that run together."""

import random
from itertools import groupby

from differential.families import FAMILIES, NESTED
from differential.grammar import STRANGER, THEN, Command, Draw, Key, Term
from differential.normalise import NORMALISERS
from differential.steer import steering

PAUSE = b"PAUSE"
DAMAGED_SHARE = 0.08
# None is a number, so damage cannot make a short lifetime, a long wait or a vast value.
JUNK = (b"", b"junk", b"\xff\x00", b"1x")
STRANGERS = (b"DEL", b"SET text", b"HSET a 1", b"RPUSH 1", b"SADD 1", b"ZADD 1 2", b"XADD 1-1 a 1")
# These change the connection or reach outside the database, so they are not drawn into other rules.
NEVER_NESTED = (b"FLUSHALL", b"FLUSHDB")


class Generator:
    def __init__(self, seed: int, families: list[str], prefix: bytes) -> None:
        self.random = random.Random(seed)
        self.families, self.prefix = families, prefix

    def step(self) -> list[Command]:
        commands = self.draw(self.random.choice(FAMILIES[self.random.choice(self.families)].rules))
        if len(commands) == 1:
            commands = [self.vary(commands[0])]
        stranger = Key(self.prefix + STRANGER)
        if any(stranger in command for command in commands):
            name, *rest = self.random.choice(STRANGERS).split()
            return [[b"DEL", stranger], [name, stranger, *rest], *commands]
        return commands

    def draw(self, rule: Term) -> list[Command]:
        words = rule(Draw(self.random, self.prefix, self.nested))
        return [list(group) for is_end, group in groupby(words, lambda word: word is THEN) if not is_end]

    def nested(self, in_script: bool) -> Command:
        while True:
            command, *more = self.draw(self.random.choice(FAMILIES[self.random.choice(NESTED)].rules))
            if more or command[0] in NEVER_NESTED or steering(command):
                continue
            # A wrong count makes keys of MSETEX's options, and in a script Redis lets their slots differ.
            if in_script and self.prefix and command[0] == b"MSETEX":
                continue
            if not (in_script and (command[0] in NORMALISERS or len(command) > 1000)):
                # Damage can make a key of another slot, which only Redis lets a script reach.
                return command if in_script and self.prefix else self.vary(command)

    def vary(self, command: Command) -> Command:
        """Sometimes breaks the command's arity or syntax, or changes its letter case."""
        if self.random.random() >= DAMAGED_SHARE:
            return command
        at = self.random.randint(1, len(command))
        head, tail, junk = command[:at], command[at:], self.random.choice(JUNK)
        variants = [head, [*command, junk], [w.lower() if w.isalpha() else w for w in command]]
        # Keys stay in place, so that each pool keeps its type. Lua words its own errors, so scripts do too.
        if not any(isinstance(word, Key) for word in tail[:1]) and not command[0].startswith(b"EVAL"):
            variants += [head + tail[1:], [*head, junk, *tail[1:]]]
        return self.random.choice(variants)
