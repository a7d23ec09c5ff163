import pytest

from tests.support.consultations import open_consultation


@pytest.fixture
def consultation(server, forum):
    """A client, with the token, of a new public forum that has three statements."""
    open_consultation(server, forum)
    return forum
