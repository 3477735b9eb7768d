"""Conversations on several connections, in which Seawall must say exactly what Redis says, pushes included.

A line is a connection's letter and a pipeline. `$b` stands for the id of connection b.
"""

import shlex
from contextlib import ExitStack

import pytest

from harness import servers
from harness.resp import Connection, show

CONVERSATIONS = {
    "channels": """
        a UNSUBSCRIBE; PUNSUBSCRIBE x; SUNSUBSCRIBE; SUBSCRIBE news sport news; PSUBSCRIBE n*; SSUBSCRIBE news
        b PSUBSCRIBE n*
        c PUBLISH news one; PUBLISH nothing ''; PUBLISH other x; SPUBLISH news two; SPUBLISH sport x
        c PUBSUB CHANNELS s*; PUBSUB NUMSUB news none; PUBSUB NUMPAT; PUBSUB NUMSUB
        c PUBSUB SHARDCHANNELS; PUBSUB SHARDNUMSUB news sport; PUBSUB CHANNELS a b
        a GET k; PING; PING x; PING x y; CLIENT ID x; PUBLISH news own; MULTI; PUBLISH news own; GET k; EXEC
        a UNSUBSCRIBE news; UNSUBSCRIBE; PUNSUBSCRIBE; GET k; SUNSUBSCRIBE; GET k
        b RESET
        c PUBLISH news three; PUBSUB NUMPAT; MULTI; SSUBSCRIBE x; SUBSCRIBE x; EXEC
    """,
    "keyspace events": """
        a PSUBSCRIBE __key*
        b SET quiet 1; CONFIG SET notify-keyspace-events KEA; SET k 1 EX 100; INCR k; RENAME k j; DEL j
        b CONFIG GET notify-keyspace-events; SELECT 3; RPUSH l x; LPOP l; HSET h f v; SADD s m; ZADD z 1 m
        b CONFIG SET notify-keyspace-events nmE$; CONFIG GET notify-keyspace-events; GET no; SET k 1; DEL k
        b CONFIG SET notify-keyspace-events g$; SET k 1; CONFIG SET notify-keyspace-events ''; SET k 2
    """,
    "tracking": """
        b SUBSCRIBE __redis__:invalidate
        a MSET k 1 j 1; CLIENT GETREDIR; CLIENT TRACKINGINFO; CLIENT TRACKING ON; MGET k j absent; GET k
        c SET k 2; SET k 3; SET absent 1; SET unread 1
        a MULTI; GET k; SET j 2; GET j; EXEC; CLIENT TRACKINGINFO
        c FLUSHALL
        a CLIENT TRACKING ON NOLOOP REDIRECT $b; MGET k j; SET k 1
        c SET j 1
        a GET k; CLIENT TRACKING OFF
        c DEL k
        a CLIENT TRACKING ON; GET j; RESET; CLIENT GETREDIR
        c DEL j
        c CLIENT TRACKING ON; EVAL "return redis.call('GET', 'scripted')" 0
        a SET scripted 1
    """,
    "opting in and out": """
        a CLIENT CACHING YES; CLIENT TRACKING ON OPTIN; CLIENT CACHING NO; CLIENT CACHING x; GET no
        a CLIENT CACHING YES; CLIENT TRACKINGINFO; GET yes; GET no; CLIENT TRACKING ON OPTOUT
        a CLIENT CACHING YES; MULTI; GET one; GET two; EXEC; GET no
        b CLIENT TRACKING ON OPTOUT; CLIENT CACHING YES; CLIENT CACHING NO; GET yes; GET no
        c SET yes 1; SET no 1; SET one 1; SET two 1
    """,
    "broadcast": """
        a CLIENT TRACKING ON PREFIX a; CLIENT TRACKING ON BCAST OPTIN; CLIENT TRACKING ON OPTIN OPTOUT
        a CLIENT TRACKING x; CLIENT TRACKING ON x; CLIENT TRACKING ON REDIRECT 9999; CLIENT TRACKING ON PREFIX
        a CLIENT TRACKING ON BCAST PREFIX a PREFIX ab; CLIENT TRACKING ON BCAST PREFIX user: PREFIX cart:
        a CLIENT TRACKING ON BCAST PREFIX u; CLIENT TRACKING ON; CLIENT TRACKINGINFO
        b CLIENT TRACKING ON BCAST NOLOOP; SET user:1 x
        c SET other x
        c DEL user:1
        b CLIENT TRACKING OFF
        a MSET cart:2 x cart:1 x cart:2 y
    """,
    "silence": """
        a CLIENT REPLY OFF; INCR n; nonsense; KEYS *; WAIT 0 0; CLIENT REPLY SKIP; INCR n; CLIENT REPLY ON
        a CLIENT REPLY SKIP; INCR n; INCR n; CLIENT REPLY x; CLIENT REPLY OFF; BLPOP l 0.01; CLIENT REPLY ON
        a CLIENT REPLY OFF; MULTI; INCR n; EXEC; SUBSCRIBE x; RESET; GET n
    """,
    "refusals": """
        a CLIENT LIST TYPE x; CLIENT LIST ID x; CLIENT LIST ID 0; CLIENT LIST x; CLIENT LIST TYPE replica
        a CLIENT KILL x; CLIENT KILL ID 0; CLIENT KILL ID 9999; CLIENT KILL TYPE x; CLIENT KILL USER x
        a CLIENT KILL SKIPME x; CLIENT KILL MAXAGE x; CLIENT KILL MAXAGE 0; CLIENT KILL MAXAGE 9999
        a CLIENT KILL a b; CLIENT KILL ID 1 x; CLIENT KILL ID $a; CLIENT NO-EVICT x; CLIENT NO-TOUCH on
        a CLIENT PAUSE x; CLIENT PAUSE -1; CLIENT PAUSE 1 x; CLIENT PAUSE 1 ALL x; CLIENT UNPAUSE
        a CLIENT UNBLOCK x; CLIENT UNBLOCK $b; CLIENT UNBLOCK 1 x; CLIENT UNBLOCK 1 ERROR x
        a SLOWLOG GET x; SLOWLOG GET -2; SLOWLOG GET 1 2; SLOWLOG GET 0; SLOWLOG RESET; MEMORY PURGE
        a LATENCY LATEST; LATENCY HISTORY x; LATENCY RESET; LATENCY GRAPH x; LATENCY HISTOGRAM nothing
        a SHUTDOWN x; SHUTDOWN ABORT; SHUTDOWN SAVE NOSAVE; SHUTDOWN ABORT NOW; MULTI; MONITOR; EXEC
        a CONFIG SET x y; CONFIG SET databases 3; CONFIG SET hz x; CONFIG SET hll-sparse-max-bytes 1x
        a COMMAND GETKEYSANDFLAGS SET k v; COMMAND GETKEYSANDFLAGS SET k v GET; COMMAND GETKEYS SPUBLISH c m
        a COMMAND GETKEYSANDFLAGS LMOVE a b LEFT LEFT; COMMAND GETKEYSANDFLAGS PING
    """,
}
MARK = b"all is said"


def hear(connection, at_least):
    """All that comes before the answer to a PING, and more if that is too little."""
    heard = []
    # Redis broadcasts after all the requests of one read, which may include the first PING.
    for _ in range(2):
        connection.send(["PING", MARK])
        while (reply := connection.read()) not in (MARK, [b"pong", MARK]):
            heard.append(show(reply))
    return heard + [show(connection.read()) for _ in range(len(heard), at_least)]


def converse(port, protocol, conversation, expected=None):
    """What each connection hears after each line. It waits for as much as `expected` has."""
    with ExitStack() as stack:
        connections = {letter: stack.enter_context(Connection(port, protocol)) for letter in "abc"}
        ids = {f"${letter}": connection.call("CLIENT", "ID") for letter, connection in connections.items()}
        record = {}
        for number, line in enumerate(conversation.strip().splitlines()):
            speaker, pipeline = line.split(maxsplit=1)
            for command in pipeline.split(";"):
                connections[speaker].send([ids.get(word, word) for word in shlex.split(command)])
            for letter in sorted(connections, key=lambda letter: letter != speaker):
                turn = f"{number} {line.strip()[:40]} => {letter}"
                record[turn] = hear(connections[letter], len(expected[turn]) if expected else 0)
        return record


@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize("topic", CONVERSATIONS)
def test_seawall_says_what_redis_says(topic, protocol):
    with servers.redis() as theirs, servers.node() as ours:
        expected = converse(theirs, protocol, CONVERSATIONS[topic])
        assert converse(ours, protocol, CONVERSATIONS[topic]) == expected


@pytest.fixture(scope="module")
def proxy():
    with servers.cluster(shards=1, flags=("--unsharded",)) as cluster:
        yield cluster.proxy


@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize("topic", ["tracking", "opting in and out", "broadcast", "silence"])
def test_the_router_says_it_too_though_invalidations_may_come_later(proxy, topic, protocol):
    servers.answers(proxy, "FLUSHALL")
    # The router invalidates everything if the options change while tracking is on.
    conversation = CONVERSATIONS[topic].replace("ON NOLOOP", "OFF; CLIENT TRACKING ON NOLOOP")
    with servers.redis() as theirs:
        expected = converse(theirs, protocol, conversation)
    heard = converse(proxy, protocol, conversation, expected)
    assert {turn: sorted(heard[turn]) for turn in heard} == {
        turn: sorted(expected[turn]) for turn in expected
    }
