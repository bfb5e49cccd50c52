import pytest

from tests.controller.gateways.shaper.router import inside_router


@pytest.fixture
def router():
    """Name it before any fixture that opens a socket. It gives the users' namespace."""
    with inside_router() as users:
        yield users
