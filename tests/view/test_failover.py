"""`view` and its clients through a real failover."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from probewatch.client import AsyncClient, Client, UnavailableError
from tests.servers.redis import Redis, Sentinel
from tests.support.commands import assert_one_line_error, probewatch
from tests.support.records import entry, snapshot
from tests.support.topics import finish
from tests.support.waiting import until


@pytest.fixture
def replicated(folder):
    with ExitStack() as stack:

        def start(server="redis-server"):
            places = [folder / name for name in ("primary", "replica")]
            for place in places:
                place.mkdir()
            primary = stack.enter_context(Redis(places[0], "--repl-diskless-sync-delay", 0, server=server))
            replica = stack.enter_context(Redis(places[1], "--replicaof", "127.0.0.1", primary.port, server=server))
            until(lambda: replica.client().info()["master_link_status"] == "up", "the replica to follow")
            return primary, replica

        yield start


def tell(topics, version, state):
    topics.send("readiness", snapshot(version, time.time(), entry("web", time.time(), state)))


def state_in(client):
    with suppress(UnavailableError):
        return client.pod("shop", "web").state


@pytest.mark.parametrize("server", ["redis-server", "valkey-server"])
def test_sentinel_leads_the_writer_and_the_readers_to_the_new_primary(topics, services, folder, replicated, server):
    primary, replica = replicated(server)
    with Sentinel(folder, primary, "shop", server=server) as sentinel:
        url = f"redis+sentinel://127.0.0.1:1,127.0.0.1:{sentinel.port}/shop"  # The first Sentinel is down.
        view = services.start("view", redis=url, **topics.options)
        client = Client(url)
        tell(topics, 1, "ready")
        until(lambda: state_in(client) == state_in(Client(replica.url)) == "ready", "the first answer")
        updates = client.subscribe("node-a")
        assert next(updates).type == "sync"

        primary.kill()
        tell(topics, 2, "not ready")
        until(lambda: state_in(client) == "not ready", "the answer from the new primary")
        assert replica.client().info()["role"] == "master"
        assert next(update for update in updates if update.answers and not update.answers[0].ready)
        assert probewatch("ready", "shop/web", redis=url).returncode == 1

        async def asynchronously():
            async with AsyncClient(url) as reader:
                return (await reader.pod("shop", "web")).state

        assert finish(asynchronously()) == "not ready"
        assert view.is_running()
        assert_one_line_error(probewatch("ready", "shop/web", redis=f"{url}ping"), "shopping")


class MovingAddress:
    """As a Service or a cloud's endpoint: new connections go to the present primary, and old ones stay open."""

    def __init__(self, port):
        self.target_port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        self._threads = ThreadPoolExecutor(32)
        self._sockets = [self._listener]

    def __enter__(self):
        self._threads.submit(self._accept)
        return self

    def __exit__(self, *_):
        for each in self._sockets:
            with each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self._threads.shutdown()

    def _accept(self):
        while True:
            pair = (self._listener.accept()[0], socket.create_connection(("127.0.0.1", self.target_port)))
            self._sockets += pair
            self._threads.submit(self._copy, *pair)
            self._threads.submit(self._copy, *reversed(pair))

    def _copy(self, source, target):
        while data := source.recv(65536):
            target.sendall(data)


def test_the_writer_leaves_a_primary_that_became_a_replica(topics, services, replicated):
    primary, replica = replicated()
    with MovingAddress(primary.port) as address:
        services.start("view", redis=address.url, **topics.options)
        tell(topics, 1, "ready")
        until(lambda: state_in(Client(replica.url)) == "ready", "the first answer")
        replica.client().replicaof("NO", "ONE")
        primary.client().replicaof("127.0.0.1", replica.port)
        address.target_port = replica.port
        tell(topics, 2, "not ready")
        until(lambda: state_in(Client(replica.url)) == "not ready", "the new primary to be written", 30)


@pytest.mark.parametrize("url", ["redis+sentinel://one:26379", "redis+sentinel://one:port/shop"])
def test_a_malformed_sentinel_url_is_one_line(url):
    assert_one_line_error(probewatch("ready", "shop/web", redis=url), "HOST:PORT")
