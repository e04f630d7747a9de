import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.servers.kafka import Kafka
from tests.servers.redis import Redis
from tests.servers.shared_kafka import KafkaShare, shared_broker
from tests.support.agents import Agents
from tests.support.commands import Services
from tests.support.topics import Topics

NEEDS_KUBERNETES = {"node", "cluster", "control_plane"}
NEEDS_SERVERS = NEEDS_KUBERNETES | {"kafka", "shared_kafka", "redis", "outside_programs", "browser"}


@pytest.hookimpl(tryfirst=True)  # The marks must be there before xdist and `-m` read them.
def pytest_collection_modifyitems(items):
    for item in items:
        if NEEDS_SERVERS & set(item.fixturenames):
            item.add_marker("servers")
        if NEEDS_KUBERNETES & set(item.fixturenames):
            item.add_marker("kubernetes")
        if not _stands_alone(item):
            item.add_marker(pytest.mark.xdist_group(item.module.__name__))
    items.sort(key=_place_in_run)


def _stands_alone(item):
    """Such a test goes to any free worker. The others stay with their module, so that its fixtures are made once."""
    module_has_servers = item.get_closest_marker("kubernetes") or hasattr(item.module, "kafka")
    return not module_has_servers and {"kafka", "outside_programs"} & set(item.fixturenames)


def _place_in_run(item):
    """The longest go first, so that no worker is left with one at the end."""
    is_long = item.get_closest_marker("long") or "node" in item.fixturenames
    return not is_long


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI skips nothing: {report.longrepr}"
    return report


@pytest.fixture
def outside_programs():
    """Keeps a test out of the fast subset."""


@pytest.fixture
def folder():
    """Short enough to hold Unix sockets."""
    path = Path(tempfile.mkdtemp(prefix="pw-"))
    yield path
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture
def small_disk(tmp_path, outside_programs):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "none", tmp_path], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.fixture(scope="session")
def shared_kafka(tmp_path_factory, worker_id):
    """The shared broker's address. A fixture that outlives one test opens a `KafkaShare` on it."""
    folder = tmp_path_factory.getbasetemp()
    with shared_broker(folder if worker_id == "master" else folder.parent) as address:
        yield address


@pytest.fixture
def kafka(request, tmp_path_factory):
    if request.node.get_closest_marker("own_kafka"):
        broker = Kafka(tmp_path_factory.mktemp("kafka"))
    else:
        broker = KafkaShare(request.getfixturevalue("shared_kafka"))
    with broker:
        yield broker


@pytest.fixture
def topics(kafka):
    return Topics(kafka)


@pytest.fixture
def redis(folder):
    with Redis(folder) as server:
        yield server


@pytest.fixture
def services(folder):
    with Services(folder) as started:
        yield started


@pytest.fixture
def agents(topics, services):
    """With a compactor behind them, which is `agents.compactor`."""
    with Agents(topics.settings) as started:
        started.compactor = topics.compactor(services)
        yield started
