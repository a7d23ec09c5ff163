import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.servers import create_database, open_forum, run_server_thread


def create_database_url(request, backend, directory):
    if backend == "sqlite":
        return f"sqlite:///{directory / 'troth.db'}"
    return create_database(request.getfixturevalue("postgres"))


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """Return the URL of an empty database of each backend."""
    return create_database_url(request, request.param, tmp_path)


@pytest.fixture(autouse=True)
def in_process_refits(monkeypatch):
    """Run refits in a thread, because the imports of a worker process take much longer than the fit."""
    monkeypatch.setattr("troth.service.refit_scheduler.ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    monkeypatch.setattr("troth.service.refit_scheduler._initialize_worker", lambda: None)


@pytest.fixture(scope="module")
def server(request, tmp_path_factory):
    """A client of a server that a module's tests share. It uses SQLite, unless a test has `each_backend`."""
    backend = getattr(request, "param", "sqlite")
    with run_server_thread(
        create_database_url(request, backend, tmp_path_factory.mktemp("server"))
    ) as client:
        yield client


@pytest.fixture
def forum(server):
    """A client of a new forum on the shared server."""
    with open_forum(server, secrets.token_hex(4)) as client:
        yield client
