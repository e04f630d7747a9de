"""`view` keeping a whole cluster's answers in one Redis, with 30 pods a node: python -m bench.view [NODES]"""

import sys
import tempfile
import time
from pathlib import Path

from bench.measuring import cpu_seconds, memory_mib
from bench.storm import PODS_PER_NODE
from probewatch.adapters.kafka.producer import Message, Producer
from probewatch.client import Client
from probewatch.contracts.readiness import Snapshot
from probewatch.core.node import answers
from tests.model.pods import Probe, plan
from tests.model.simulation import Simulation
from tests.servers.kafka import Kafka
from tests.servers.redis import Redis
from tests.support.commands import Services
from tests.support.topics import Topics, finish
from tests.support.waiting import until

BURST = 10


def one_node():
    simulation = Simulation(time.time() - 6, node="NODE").run(1)
    for index in range(PODS_PER_NODE):
        simulation.add(f"checkout-5d8f7c9b6d-NODE-{index}", Probe("readiness", plan("")))
    machine = simulation.run(5).machine
    return [answers.entry(machine, pod, answers.Evidence(0, "log")) for pod in machine.state.pods.values()]


async def send(settings, entries, nodes, version):
    now = time.time()
    for index, entry in enumerate(entries):
        entry.confirmed = now
        entry.answer.reason = f"round {version}"
        entry.answer.ips = (f"fd00::{index}:HEX",)
    value = Snapshot(cluster="default", node="NODE", version=version, sent=now, entries=entries).encode()
    values = (value.replace(b"NODE", b"node-%d" % n).replace(b"HEX", b"%x" % n) for n in range(nodes))
    async with Producer(settings) as producer:
        await producer.deliver([Message("readiness", b"default/node-%d" % n, each) for n, each in enumerate(values)])


def main(nodes=5000):
    entries = one_node()
    with tempfile.TemporaryDirectory(prefix="pw-") as name:
        folder = Path(name)
        with Kafka(folder, java_options=()) as kafka, Redis(folder) as redis, Services(folder) as services:
            topics = Topics(kafka, partitions=12)
            client = Client(redis.url)
            view = services.start("view", redis=redis.url, **topics.options)

            def copy(what, versions, nodes=nodes):
                began = time.time()
                before = [cpu_seconds(each.pid) for each in (view, redis)]
                for version in versions:
                    finish(send(topics.settings, entries, nodes, version))
                for number in reversed(range(nodes)):
                    pod = f"checkout-5d8f7c9b6d-node-{number}-0"
                    last = f"round {versions[-1]}"
                    until(lambda pod=pod, last=last: client.pod("default", pod).reason == last, pod, 120, every=0.2)
                used = [cpu_seconds(each.pid) - start for each, start in zip((view, redis), before, strict=True)]
                if what:
                    print(f"{what}: {time.time() - began:.0f} s. CPU: view {used[0]:.1f} s, Redis {used[1]:.1f} s")

            copy(None, [1], nodes=1)
            copy(f"One snapshot from each of {nodes} nodes", [2])
            copy(f"{BURST} from each at once", range(3, 3 + BURST))
            peaks = [memory_mib(each.pid, "VmHWM") for each in (view, redis)]
            print(f"Peak RSS: view {peaks[0]:.0f} MiB, Redis {peaks[1]:.0f} MiB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
