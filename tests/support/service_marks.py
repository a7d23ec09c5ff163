"""Marks that choose the backends of the fixtures in tests/service/conftest.py."""

import pytest

each_backend = pytest.mark.parametrize("server", ["sqlite", "postgresql"], indirect=True)
sqlite_only = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
