"""The compactor in a storm, beside a bare aiokafka loop, 0.1.0 and Kafka Streams: python -m bench.compactor [NODES]

All inputs are written first and read as a backlog. Each process's start-up is left out, except the JVM's.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from bench import storm
from bench.measuring import compare, cpu_seconds, is_idle, memory_mib
from probewatch.adapters.kafka.reader import Reader
from tests.servers.kafka import Kafka
from tests.servers.programs import KAFKA_JARS, program, run
from tests.servers.releases import python_of
from tests.support.commands import Services, flags
from tests.support.records import event
from tests.support.topics import Topics, finish
from tests.support.waiting import until

PARTITIONS = 24


class Cost(NamedTuple):
    cpu: float
    broker_cpu: float
    memory: float = 0
    records: int = 0


async def written(settings, *topics):
    total = 0
    for topic in topics:
        async with Reader(settings, topic) as reader:
            total += sum((await reader.ends()).values())
    return total


def compactor(kafka, services, batches, nodes, python=sys.executable):
    topics = Topics(kafka, PARTITIONS)
    summaries = nodes * (storm.PODS_PER_NODE + 1)  # Each node's last batch gives these.
    broker_before = cpu_seconds(kafka.pid)
    finish(storm.send(topics.settings, batches, nodes))
    # As many snapshots as ten minutes would have, roughly.
    options = flags(**topics.options, tick_interval=10, snapshot_interval=10, session_timeout=30)
    worker = services.start_command([python, "-m", "probewatch", "compactor", *options], "compactor")
    until(lambda: "assigned" in worker.output(), "the worker", every=0.01)
    before = cpu_seconds(worker.pid)
    # Asking the broker costs it CPU, so ask only when the worker rests.
    until(lambda: is_idle(worker.pid) and finish(written(topics.settings, "summaries")) >= summaries, "the end", 1800)
    cost = Cost(
        cpu=cpu_seconds(worker.pid) - before,
        broker_cpu=cpu_seconds(kafka.pid) - broker_before,
        memory=memory_mib(worker.pid, "VmHWM"),
        records=finish(written(topics.settings, "changes", "summaries", "states")),
    )
    worker.kill()
    print(f"{nodes} nodes: {nodes * len(batches):,} inputs, {cost}", flush=True)
    return topics, cost


def bare_loop(kafka, topics, batches, nodes, folder):
    sample = storm.outputs_of(batches)
    (folder / "sample").write_bytes(b"\n".join(sample))
    sizes = (nodes * len(batches), nodes * len(sample))
    return float(
        run(
            sys.executable,
            "-m",
            "bench.bare_loop",
            kafka.address,
            topics.settings.topic_prefix,
            *sizes,
            folder / "sample",
        )
    )


def streams(kafka, nodes, folder):
    run(program("javac"), "-cp", f"{KAFKA_JARS}/*", "-d", folder, Path(__file__).with_name("HourlyCount.java"))
    java = (
        program("java"),
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
        "-cp",
        f"{KAFKA_JARS}/*:{folder}",
        "HourlyCount",
    )
    storm_size = (nodes * storm.PODS_PER_NODE, storm.FAILURES_PER_POD)
    common = (kafka.address, Topics(kafka, PARTITIONS).settings.topic_prefix, *storm_size)
    before = cpu_seconds(kafka.pid)
    run(*java, "feed", *common, json.dumps(event()))
    return Cost(float(run(*java, "count", *common, folder / "streams")), cpu_seconds(kafka.pid) - before)


def main(nodes=5000):
    batches = storm.one_node()
    failures = nodes * storm.PODS_PER_NODE * storm.FAILURES_PER_POD
    with tempfile.TemporaryDirectory(prefix="pw-") as name:
        folder = Path(name)
        with Kafka(folder, java_options=()) as kafka, Services(folder) as services:
            _, tenth = compactor(kafka, services, batches, nodes // 10)
            topics, whole = compactor(kafka, services, batches, nodes)
            inputs = nodes * len(batches)
            bare = bare_loop(kafka, topics, batches, nodes, folder)
            compare(
                "Compactor, to a bare loop", inputs / whole.cpu, inputs / bare, "inputs a CPU-second", "at least 0.7x"
            )
            print(f"Compactor's peak RSS: {whole.memory:.0f} MiB (target: at most 1536)")
            compare("Ten times the pods, CPU", whole.cpu, tenth.cpu, "s", "at most 12x")
            compare("Ten times the pods, memory", whole.memory, tenth.memory, "MiB", "at most 12x")
            _, first = compactor(kafka, services, batches, nodes, python_of("0.1.0"))
            per_record = [1e6 * cost.cpu / cost.records for cost in (whole, first)]
            compare("CPU, to 0.1.0's", *per_record, "µs a record written", "at most 1x")
            theirs = streams(kafka, nodes, folder)
            per_failure = [1e6 * (cost.cpu + cost.broker_cpu) / failures for cost in (whole, theirs)]
            compare("CPU with the broker's, to Kafka Streams'", *per_failure, "µs a failure", "at most 1x")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
