"""The view in a real Redis: its writer, its service and its clients."""

import random
import time

import pytest

from probewatch.adapters.redis.updates import read_snapshot
from probewatch.adapters.redis.view import ViewWriter
from probewatch.client import AsyncClient, Client
from probewatch.settings import Settings
from tests.servers.certificates import Authority
from tests.servers.programs import free_port
from tests.servers.redis import Redis
from tests.support.commands import assert_one_line_error, probewatch
from tests.support.records import entry, snapshot
from tests.support.topics import finish
from tests.support.waiting import until


@pytest.fixture
def write(redis):
    return lambda *arguments, **options: write_to(Settings(redis=redis.url), *arguments, **options)


def write_to(settings, written, lease=15, **options):
    async def once():
        writer = ViewWriter(settings, lease)
        try:
            return await writer.write(written, **options)
        finally:
            await writer.aclose()

    return finish(once())


def test_look_ups_lists_and_gone_pods(redis, write):
    now = time.time()
    client = Client(f"unix://{redis.socket}")
    write(snapshot(1, now, entry("web", now, ip="2001:db8::7"), entry("job", now, "not ready", owns_ips=False)))
    assert client.pod("shop", "web") == client.uid("uid-web") == client.ip("2001:DB8:0::7")
    assert client.pod("shop", "web").confirmed_at.timestamp() == pytest.approx(now, abs=0.001)
    assert (client.ip("10.0.0.7").state, client.node("node-b")) == ("unknown", None)
    assert [answer.state for answer in client.node("node-a")] == ["not ready", "ready"]
    assert Client(redis.url, "another-cluster").pod("shop", "web").state == "unknown"
    write(snapshot(2, now))
    assert sorted(redis.client().keys()) == ["probewatch:clusters", "probewatch:default:node:node-a"]


def test_nothing_moves_the_view_backwards(redis, write):
    now = time.time()
    client = Client(redis.url)
    write(snapshot(5, now, entry("db-0", now, "not ready", uid="new", created=2, node="node-b"), node="node-b"))
    assert write(snapshot(4, now, entry("db-0", now, uid="new", created=2), node="node-b")) == "stale"
    write(snapshot(9, now, entry("db-0", now, uid="old")))
    assert client.pod("shop", "db-0").pod_uid == client.ip("10.0.0.7").pod_uid == "new"
    write(snapshot(10, now))
    assert client.pod("shop", "db-0").state == "not ready"


def test_the_lease_runs_from_the_evidence(redis, write):
    now = time.time()
    write(snapshot(1, now, entry("fresh", now), entry("old", now - 10), entry("dead", now - 16)))
    left = {name: redis.client().pttl(f"probewatch:default:pod:shop/{name}") for name in ("fresh", "old", "dead")}
    assert left["dead"] < 0 < left["old"] <= 5000 < left["fresh"] <= 15000


def test_a_subscriber_notices_a_lost_message_a_flush_and_a_dead_agent(redis, write):
    def whole(version, state, **options):
        write(snapshot(version, time.time(), entry("web", time.time(), state)), **options)

    def heard():
        update = next(updates)
        return update.type, [answer.state for answer in update.answers]

    whole(1, "ready")
    updates = Client(redis.url).subscribe("node-a")
    assert heard() == ("sync", ["ready"])
    whole(2, "not ready", gone=[])
    assert heard() == ("change", ["not ready"])
    redis.client().hincrby("probewatch:default:node:node-a", "sequence")
    whole(3, "ready")
    assert heard() == ("sync", ["ready"])
    redis.client().flushall()
    whole(4, "not ready", lease=2)
    assert [heard(), heard()] == [("sync", ["not ready"]), ("lost", [])]
    whole(5, "ready")
    assert heard() == ("sync", ["ready"])


async def test_the_async_client_and_a_restarted_redis(redis, write):
    write(snapshot(1, time.time(), entry("web", time.time())))
    async with AsyncClient(redis.url) as client:
        assert (await client.pod("shop", "web")).ready
        assert [await client.ip("10.0.0.7")] == [await client.uid("uid-web")] == await client.node("node-a")
        updates = client.subscribe("node-a")
        assert (await anext(updates)).type == "sync"
        redis.kill()
        assert (await anext(updates)).type == "lost"
        redis.start()
        write(snapshot(2, time.time()))
        assert (await anext(updates)).answers == ()
        await updates.aclose()


def test_tls_and_acl_users(folder, outside_programs):
    authority = Authority(folder)
    port = free_port()
    certificate, key = authority.issue("redis", "/CN=redis")
    tls = [
        "--tls-port",
        port,
        "--tls-cert-file",
        certificate,
        "--tls-key-file",
        key,
        "--tls-ca-cert-file",
        authority.ca,
    ]
    users = ["--user", "agent", "on", ">secret", "~*", "&*", "+@all", "--user", "idle", "on", ">secret"]
    options = {
        "redis": f"rediss://localhost:{port}",
        "redis_ca": authority.ca,
        "redis_cert": certificate,
        "redis_key": key,
    }

    def ready(user, password):
        return probewatch("ready", "shop/web", redis_user=user, env={"PROBEWATCH_REDIS_PASSWORD": password}, **options)

    with Redis(folder, *tls, *users):
        write_to(
            Settings(redis_user="agent", redis_password="secret", **options),
            snapshot(1, time.time(), entry("web", time.time())),
        )
        assert ready("agent", "secret").returncode == 0
        assert_one_line_error(ready("agent", "wrong"), "refused the login")
        assert_one_line_error(ready("idle", "secret"), "denied permission")


def test_the_service_cannot_revive_a_dead_node_and_refills_redis(topics, redis, services):
    client = Client(redis.url)
    now = time.time()
    dead = snapshot(1, now - 61, entry("dead", now - 61), node="dead")
    ahead = snapshot(1, now + 9000, entry("ahead", now + 9000), node="ahead")
    topics.send("readiness", dead, b"junk", ahead, snapshot(1, now, entry("web", now)))
    services.start("view", redis=redis.url, **topics.options)
    until(
        lambda: client.pod("shop", "web").ready and client.pod("shop", "ahead").ready and topics.records("dead-letters")
    )
    assert client.pod("shop", "dead").state == "unknown"
    assert redis.client().pttl("probewatch:default:pod:shop/ahead") <= 60_000
    redis.kill()
    topics.send("readiness", snapshot(2, time.time(), entry("web", time.time())))
    redis.start()
    until(lambda: client.pod("shop", "web").ready, "the view to be refilled")


@pytest.mark.parametrize("seed", range(4))
async def test_renewing_what_has_not_changed_gives_what_writing_all_of_it_gives(redis, seed):
    chance = random.Random(seed)
    writer = ViewWriter(Settings(redis=redis.url), 60)
    plain = redis.client()

    def contents(cluster):
        keys = (key for kind in ("pod", "uid", "ip") for key in plain.keys(f"probewatch:{cluster}:{kind}:*"))
        answers = {key.split(":", 2)[2]: (plain.hgetall(key), plain.pexpiretime(key)) for key in keys}
        return answers, [plain.hget(f"probewatch:{cluster}:node:{node}", "sequence") for node in "ab"]

    for version in range(1, 60):
        node = chance.choice("ab")
        now = time.time()
        # The two nodes' pods contend for names and addresses, and now and then one's answer has expired.
        entries = [
            entry(
                f"web-{number}",
                now - chance.choice([0, 0, 0, 5, 70]),
                chance.choice(["ready"] * 4 + ["not ready"]),
                uid=f"{node}-{number}",
                created=(number + ord(node)) % 2,
                ip=f"10.0.0.{number % 3}",
                node=node,
            )
            for number in range(3)
            if chance.random() < 0.85
        ]
        whole = snapshot(version, now, *entries, node=node)
        await writer.write(whole.model_copy(update={"cluster": "written"}))
        await writer.copy(read_snapshot(whole.model_copy(update={"cluster": "copied"}).encode()), 0)
        assert contents("copied") == contents("written")
    await writer.aclose()
