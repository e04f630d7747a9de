"""Which cluster's keys a client reads."""

import time

from probewatch.adapters.redis.view import ViewWriter
from probewatch.client import AsyncClient, Client
from probewatch.settings import Settings
from tests.support.commands import probewatch
from tests.support.records import entry, snapshot
from tests.support.topics import finish
from tests.support.waiting import until


def write(redis, role, cluster, state="ready", lease=15):
    async def once():
        writer = ViewWriter(Settings(redis=redis.url), lease, role)
        now = time.time()
        await writer.write(snapshot(1, now, entry("web", now, state), cluster=cluster))
        await writer.aclose()

    finish(once())


async def test_a_nodes_redis_needs_no_name(redis):
    client = Client(redis.url)
    assert client.pod("shop", "web").state == "unknown"  # A consumer can start before the agent.
    write(redis, "agent", "production")
    assert client.ip("10.0.0.7").ready
    assert [answer.pod for answer in Client(redis.url).node("node-a")] == ["web"]
    assert next(Client(redis.url).subscribe("node-a")).answers[0].ready
    async with AsyncClient(redis.url) as reader:
        assert (await reader.uid("uid-web")).ready
    assert probewatch("ready", "shop/web", redis=redis.url).returncode == 0


def test_a_client_follows_a_renamed_cluster(redis):
    client = Client(redis.url)
    write(redis, "agent", "staging", lease=1)
    assert client.pod("shop", "web").ready
    write(redis, "agent", "production", "not ready")
    until(lambda: client.pod("shop", "web").state == "not ready", "the old name's lease to end")


def test_a_wrong_name_is_told_in_the_answer_and_once_in_the_log(redis, caplog):
    write(redis, "agent", "production")
    client = Client(redis.url, "default")
    for _ in range(3):
        answer = client.pod("shop", "web")
        assert answer.state == "unknown"
        assert "nothing of the cluster default, only of production" in answer.reason
    assert len(caplog.records) == 1
    assert "cluster" not in Client(redis.url, "production").pod("shop", "absent").reason


def test_a_shared_redis_is_never_guessed_at(redis):
    write(redis, "view", "production")
    answer = Client(redis.url).pod("shop", "web")
    assert answer.state == "unknown"
    assert "only of production" in answer.reason
