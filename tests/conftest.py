import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.postgres import INITDB_PATH, run_postgres_server
from troth.core import sharding

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
    database=None,
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def isolate_embedding_cache(tmp_path_factory):
    """Keep the tests' embeddings out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TROTH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def disable_fsync():
    """Do not wait for the disk at each save. tests/io/test_journal.py checks the order of the flushes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture
def small_shards(monkeypatch):
    """Partition even a small input into four shards."""
    monkeypatch.setattr(sharding, "choose_shard_count", lambda row_count, cell_count: 4)


@pytest.fixture(scope="session")
def postgres_server():
    """A PostgreSQL server of this process's own. A test that stops it must start it again."""
    if INITDB_PATH is None:
        pytest.skip("PostgreSQL is not installed: there is no initdb.")
    with run_postgres_server() as server:
        yield server


@pytest.fixture(scope="session")
def postgres(postgres_server):
    """The URL of a superuser, with its password. Tests share the database, so each names its own tables."""
    return postgres_server.url
