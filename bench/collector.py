"""The collector in a cluster that has no agents, with 30 pods a node: python -m bench.collector [NODES]"""

import sys
import tempfile
import time
from pathlib import Path

from bench.measuring import cpu_seconds, memory_mib
from bench.storm import PODS_PER_NODE
from probewatch.adapters.kafka.reader import Reader
from tests.servers.kafka import Kafka
from tests.servers.large_api_server import LargeApiServer
from tests.support.commands import Services
from tests.support.topics import Topics, finish

QUIET_SECONDS = 120


async def wait_for(settings, kind, count):
    async with Reader(settings, "transitions") as reader:
        async for records in reader.read(await reader.offsets_at(time.time() - 1)):
            count -= sum(record.value.count(f'"kind":"{kind}"'.encode()) for record in records)
            if count <= 0:
                return


def main(nodes=5000):
    with (
        tempfile.TemporaryDirectory(prefix="pw-") as name,
        Kafka(Path(name)) as kafka,
        LargeApiServer(nodes, PODS_PER_NODE, deployments=3 * nodes) as api,
        Services(Path(name)) as services,
    ):
        topics = Topics(kafka, partitions=24)
        collector = services.start("collector", api_server=api.url, **topics.options)

        def measure(what, work):
            began = time.time()
            before = cpu_seconds(collector.pid)
            work()
            used = cpu_seconds(collector.pid) - before
            peak = memory_mib(collector.pid, "VmHWM")
            print(f"{what}: {time.time() - began:.0f} s, {used:.0f} s of CPU, peak RSS {peak:.0f} MiB", flush=True)

        def turn_unready(count):
            api.turn_unready(range(count))
            finish(wait_for(topics.settings, "pod_unready", count))

        lists = nodes + 1  # The last is of the pods that have no node.
        measure(f"Taking in {nodes} nodes", lambda: finish(wait_for(topics.settings, "listed", lists)))
        measure("With nothing changing", lambda: time.sleep(QUIET_SECONDS))
        measure("Every pod turning unready", lambda: turn_unready(nodes * PODS_PER_NODE))
        print("Requests for pods:", dict(api.requests))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
