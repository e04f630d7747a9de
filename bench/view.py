"""`view` keeping a whole cluster's answers in one Redis, with 30 pods a node: python -m bench.view [NODES]"""

import itertools
import sys
import tempfile
import time
from pathlib import Path

from redis import from_url

from bench.measuring import compare, cpu_seconds, memory_mib
from bench.storm import PODS_PER_NODE
from probewatch.adapters.kafka.producer import Message, Producer
from probewatch.contracts.readiness import Keys, Snapshot
from probewatch.core.node import answers
from tests.model.pods import Probe, plan
from tests.model.simulation import Simulation
from tests.servers.kafka import Kafka
from tests.servers.redis import Redis
from tests.support.commands import Services
from tests.support.topics import Topics, finish


def one_node():
    simulation = Simulation(time.time() - 6, node="NODE").run(1)
    for index in range(PODS_PER_NODE):
        simulation.add(f"checkout-5d8f7c9b6d-NODE-{index}", Probe("readiness", plan("")))
    machine = simulation.run(5).machine
    return [answers.entry(machine, pod, answers.Evidence(0, "log")) for pod in machine.state.pods.values()]


def encoded(entries, version, changed):
    now = time.time()
    for index, entry in enumerate(entries):
        entry.confirmed = now
        entry.answer.reason = f"round {version}" if index < changed else "as it was"
        entry.answer.ips = (f"fd00::{index}:HEX",)
    return Snapshot(cluster="default", node="NODE", version=version, sent=now, entries=entries).encode()


async def send(settings, entries, version, changed_on):
    """`changed_on` has, for each node, how many of its answers differ from the usual."""
    by_count = {count: encoded(entries, version, count) for count in set(changed_on)}
    values = (by_count[count].replace(b"NODE", b"node-%d" % n) for n, count in enumerate(changed_on))
    values = (value.replace(b"HEX", b"%x" % n) for n, value in enumerate(values))
    async with Producer(settings) as producer:
        await producer.deliver([Message("readiness", b"default/node-%d" % n, each) for n, each in enumerate(values)])


def main(nodes=5000):
    entries = one_node()
    with tempfile.TemporaryDirectory(prefix="pw-") as name:
        folder = Path(name)
        with Kafka(folder, java_options=()) as kafka, Redis(folder) as redis, Services(folder) as services:
            topics = Topics(kafka, partitions=12)
            view = services.start("view", redis=redis.url, **topics.options)

            versions = itertools.count(1)
            plain = from_url(redis.url)

            def copy(what, changed_on):
                """The round is written to Kafka first, so that writing it takes no core from `view`."""
                version = next(versions)
                with view.paused():
                    finish(send(topics.settings, entries, version, changed_on))
                    before = [cpu_seconds(each.pid) for each in (view, redis)]
                began = time.time()
                for number in reversed(range(len(changed_on))):
                    key = Keys("default").node(f"node-{number}")
                    while plain.hget(key, "version") != b"%d" % version:
                        time.sleep(0.02)
                took = time.time() - began
                used = [cpu_seconds(each.pid) - start for each, start in zip((view, redis), before, strict=True)]
                print(f"{what}: {took:.1f} s. CPU: view {used[0]:.1f} s, Redis {used[1]:.1f} s", flush=True)
                return took, used[1]

            copy("Starting", [0])
            copy(f"The first round of {nodes} nodes", [0] * nodes)
            copy("A round in which 1% of the answers change (target: 3 s)", [n % 10 < 3 for n in range(nodes)])
            took, of_redis = copy("A round in which all change", [PODS_PER_NODE] * nodes)
            compare("That round, to Redis's CPU in it", took, of_redis, "s", "at most 1.2x")
            peaks = [memory_mib(each.pid, "VmHWM") for each in (view, redis)]
            print(f"Peak RSS: view {peaks[0]:.0f} MiB, Redis {peaks[1]:.0f} MiB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
