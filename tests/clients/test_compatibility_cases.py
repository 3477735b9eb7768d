"""The cases of tair-opensource/resp-compatibility: Seawall must pass each one that Redis passes."""

import codecs
import json
import math
import os
import re
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import servers
from harness.resp import Connection, Typed, is_error

CASES = Path(os.environ.get("COMPATIBILITY_CASES", ""))
pytestmark = pytest.mark.skipif(not CASES.is_file(), reason="COMPATIBILITY_CASES does not name a cts.json")


def words(line, binary):
    raw = codecs.decode(line, "unicode_escape").encode("latin-1") if binary else line.encode()
    return [quoted or bare for quoted, bare in re.findall(rb'"([^"]*)"|([^ ]+)', raw)]


def plain(reply):
    """A reply as the cases write it."""
    if isinstance(reply, list):
        return list(map(plain, reply))
    if isinstance(reply, Typed) and not is_error(reply):
        return plain(reply.value) if reply.kind == "+" else None
    return reply.decode(errors="replace") if isinstance(reply, bytes) else reply


def matches(got, expected, case):
    if isinstance(got, list) and isinstance(expected, list):
        if case.get("sort_result"):
            got, expected = sorted(got, key=str), sorted(expected, key=str)
        return len(got) == len(expected) and all(
            matches(a, b, case) for a, b in zip(got, expected, strict=True)
        )
    if case.get("float_result") and all(re.fullmatch(r"-?\d+\.\d+", str(x)) for x in (got, expected)):
        return math.isclose(float(got), float(expected), abs_tol=0.01)
    return got == expected


def failure(port, case):
    # A new connection for each case, as some end subscribed or inside a transaction.
    with Connection(port) as connection:
        connection.call("FLUSHALL")
        connection.call("FUNCTION", "FLUSH")
        for line, expected in zip(case["command"], case["result"], strict=False):
            got = plain(connection.call(*words(line, case.get("command_binary"))))
            if not matches(got, expected, case):
                return f"{case['name']}: {line} => {got!r}, expected {expected!r}"
    return None


@pytest.mark.parametrize("mode", ["standalone", "cluster"])
def test_every_case_that_redis_passes(mode):
    with ExitStack() as stack:
        theirs = stack.enter_context(servers.redis(cluster=mode == "cluster"))
        if mode == "cluster":
            [[ours, _]] = stack.enter_context(servers.cluster(shards=1)).shards()
        else:
            ours = stack.enter_context(servers.node())
        cases = [case for case in json.loads(CASES.read_text()) if case.get("tags", mode) == mode]
        passed = [case for case in cases if not failure(theirs, case)]
        assert len(passed) > 0.9 * len(cases), "Redis fails so many cases that they must have been misread"
        print(f"{len(cases)} cases, and Redis passes {len(passed)}")
        failures = [text for case in passed if (text := failure(ours, case))]
        assert not failures, "\n".join(failures)
