"""An agent's pod watch on a real API server, whose connection is quiet, frozen or cut."""

import asyncio
from contextlib import aclosing, asynccontextmanager

import pytest

from probewatch.adapters.kubernetes.api import Api
from probewatch.adapters.kubernetes.credentials import Credentials
from probewatch.sources.api_server.watching import watch_pods
from tests.servers.control_plane import ADDRESS, ControlPlane
from tests.servers.namespaces import Namespaces


@pytest.fixture(scope="module")
def control_plane():
    with Namespaces(ADDRESS) as host, host.network():
        started = ControlPlane()
        started.start_control_plane(host, "--disable-admission-plugins=ServiceAccount")
        yield started


class Relay:
    """It stands where a load balancer would."""

    def __init__(self):
        self._writers = []

    async def serve(self, reader, writer):
        from_server, to_server = await asyncio.open_connection(ADDRESS, 6443)
        self._writers += [writer, to_server]
        await asyncio.gather(self._copy(reader, to_server), self._copy(from_server, writer), return_exceptions=True)

    async def _copy(self, reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    def cut(self):
        while self._writers:
            self._writers.pop().transport.abort()


@asynccontextmanager
async def watching(control_plane, node):
    relay = Relay()
    folder = control_plane.folder
    async with await asyncio.start_server(relay.serve, "127.0.0.1", 0) as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        login = Credentials(url, control_plane.authority.ca, folder / "admin.crt", folder / "admin.key", lambda: None)
        try:
            async with Api(login) as api, aclosing(watch_pods(api, node, needs_proof=lambda: True).lines()) as lines:
                assert (await anext(lines))["type"] == "LISTED"
                yield lines, relay
        finally:
            relay.cut()


def add_pod(control_plane, name, node):
    spec = {"nodeName": node, "containers": [{"name": "app", "image": "app"}]}
    control_plane.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})


async def next_news(lines):
    async for line in lines:
        if line["type"] != "BOOKMARK":
            return line["type"], line.get("object", {}).get("metadata", {}).get("name")
    raise AssertionError("the watch ended")


def finished_pod_requests(control_plane):
    page = control_plane.kubectl("get", "--raw", "/metrics").splitlines()
    totals = [line for line in page if line.startswith("apiserver_request_total{") and 'resource="pods"' in line]
    return sum(int(line.rpartition(" ")[2]) for line in totals if 'verb="LIST"' in line or 'verb="WATCH"' in line)


async def test_a_quiet_watch_is_shown_to_be_alive_with_no_new_request(control_plane):
    async with watching(control_plane, "quiet") as (lines, _):
        before = finished_pod_requests(control_plane)
        assert before > 0
        assert [(await anext(lines))["type"] for _ in range(3)] == ["BOOKMARK"] * 3
        add_pod(control_plane, "web", "quiet")
        assert await next_news(lines) == ("ADDED", "web")
        assert finished_pod_requests(control_plane) == before


async def test_a_frozen_api_server_gives_no_proof(control_plane):
    async with watching(control_plane, "frozen") as (lines, _):
        assert (await anext(lines))["type"] == "BOOKMARK"
        with control_plane.api_server.frozen():
            assert (await anext(lines))["type"] == "DISCONNECTED"
        assert await next_news(lines) == ("LISTED", None)


async def test_a_watch_that_is_cut_goes_on_from_its_version(control_plane, monkeypatch):
    monkeypatch.setattr("probewatch.sources.api_server.watching.RESUME_WITHIN", 60)  # kubectl may be slow.
    async with watching(control_plane, "cut") as (lines, relay):
        add_pod(control_plane, "before", "cut")
        assert await next_news(lines) == ("ADDED", "before")
        relay.cut()
        add_pod(control_plane, "meanwhile", "cut")
        assert await next_news(lines) == ("ADDED", "meanwhile")


async def test_a_watch_that_stays_broken_is_an_outage(control_plane):
    async with watching(control_plane, "gone") as (lines, _):
        assert (await anext(lines))["type"] == "BOOKMARK"
        control_plane.api_server.kill()
        assert await next_news(lines) == ("DISCONNECTED", None)
        control_plane.start_api_server()
        assert await next_news(lines) == ("LISTED", None)
