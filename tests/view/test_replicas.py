"""`view` as a process: unusable snapshots, its lag, and two replicas."""

import re
import signal
import time
from urllib.request import urlopen

from probewatch.client import Client
from probewatch.contracts.readiness import Keys
from tests.servers.programs import free_port
from tests.support.records import entry, snapshot
from tests.support.waiting import until


def of_node(node, version, **fields):
    now = time.time()
    return snapshot(version, now, entry(f"web-{node}", now, node=node, **fields), node=node)


def test_unusable_snapshots_do_not_displace_a_good_one(topics, redis, services):
    too_late = of_node("a", 3).model_copy(update={"sent": 1e308})
    topics.send("readiness", of_node("a", 1), of_node("a", 2, ip="no address"), too_late)
    services.start("view", redis=redis.url, **topics.options)
    until(lambda: Client(redis.url).pod("shop", "web-a").ready, "the good snapshot")
    assert len(topics.records("dead-letters")) == 2


def test_the_lag_includes_the_wait_for_redis(topics, redis, services):
    port = free_port()
    services.start("view", redis=redis.url, listen=f"127.0.0.1:{port}", **topics.options)
    topics.send("readiness", of_node("a", 1))
    until(lambda: Client(redis.url).pod("shop", "web-a").ready, "the first snapshot")

    def lag():
        with urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
            return float(re.search(r'lag_seconds{topic="readiness"} (\S+)', reply.read().decode())[1])

    redis.process.send_signal(signal.SIGSTOP)
    try:
        topics.send("readiness", of_node("a", 2))
        until(lambda: lag() > 2, "the lag to grow", every=0.5)
    finally:
        redis.process.send_signal(signal.SIGCONT)
    until(lambda: lag() == 0, "the lag to end", every=0.5)


def test_two_replicas_write_each_snapshot_once(topics, redis, services):
    client = Client(redis.url)
    nodes = [f"node-{number}" for number in range(300)]
    for number in range(2):  # Each is frozen once it has shown that it works, so that the next has to show it too.
        replica = services.start("view", redis=redis.url, **topics.options)
        topics.send("readiness", of_node(f"start-{number}", 1))
        until(lambda number=number: client.pod("shop", f"web-start-{number}").ready, "a replica to start")
        replica.process.send_signal(signal.SIGSTOP)
    for replica in services.started:
        replica.process.send_signal(signal.SIGCONT)
    with redis.client().monitor() as monitor:
        topics.send("readiness", *(of_node(node, 1) for node in nodes))
        until(lambda: all(client.pod("shop", f"web-{node}").ready for node in nodes), "every snapshot")
        redis.client().echo("end")
        commands = iter(lambda: monitor.next_command()["command"], "ECHO end")
        writes = [each for each in commands if re.match(r'EVALSHA \w+ 1 \S+:node:node-.*"pods":\[\[', each)]
    # A replica that is held up for longer than its claim lasts is helped out, so a few may be written twice.
    assert len(nodes) <= len(writes) < 1.5 * len(nodes)


def test_a_snapshot_that_a_dead_replica_has_claimed_is_written(topics, redis, services):
    redis.client().hset(Keys("default").claim("a"), "version", 1)
    topics.send("readiness", of_node("a", 1))
    services.start("view", redis=redis.url, **topics.options)
    until(lambda: Client(redis.url).pod("shop", "web-a").ready, "the snapshot")
