import pytest

from tests.servers.browser import chromium
from tests.support.commands import Services
from tests.support.serving import Served


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Services(tmp_path_factory.mktemp("demo")) as services:
        yield Served(services, "demo", "--serve")


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started
