import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from databases import MariaDb, Postgres
from deployments import Cluster, Deployment

FIGURES = []


@pytest.fixture(scope="session", params=[Postgres, MariaDb])
def database(request):
    with tempfile.TemporaryDirectory() as directory:
        started = request.param(Path(directory))
        yield started
        started.crash()


@pytest.fixture(scope="session")
def formed(database, tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("cluster"), database.url)) as cluster:
        cluster.form()
        yield cluster


@pytest.fixture
def cluster(formed):
    yield formed
    formed.await_health()
    formed.apply()


@pytest.fixture
def alone(database, tmp_path):
    """For standalone nodes, which use TLS."""
    with closing(Deployment(tmp_path, f"{database.url}?sslrootcert={database.certificate}")) as deployment:
        yield deployment


@pytest.fixture
def report(database):
    return lambda figure: FIGURES.append(f"{type(database).__name__}: {figure}")


def pytest_terminal_summary(terminalreporter):
    for figure in FIGURES:
        terminalreporter.line(figure)
