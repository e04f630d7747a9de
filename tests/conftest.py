import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.servers.kafka import Kafka
from tests.servers.redis import Redis
from tests.support.commands import Services
from tests.support.topics import Topics

NEEDS_SERVERS = {"kafka", "redis", "node", "cluster", "control_plane", "outside_programs", "browser"}


def pytest_collection_modifyitems(items):
    for item in items:
        if NEEDS_SERVERS & set(item.fixturenames):
            item.add_marker("servers")
    items.sort(key=lambda item: "node" not in item.fixturenames)  # the longest first, for parallel runs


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


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    with Kafka(tmp_path_factory.mktemp("kafka")) as broker:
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
