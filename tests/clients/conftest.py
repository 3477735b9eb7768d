import pytest

from harness import servers
from harness.resp import Connection


@pytest.fixture(scope="module")
def running_cluster():
    with servers.cluster(shards=3) as cluster:
        yield cluster


@pytest.fixture
def cluster(running_cluster):
    with Connection(running_cluster.proxy) as connection:
        connection.call("FLUSHALL")
    return running_cluster
