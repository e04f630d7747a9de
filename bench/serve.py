"""`serve` with a large history, at rest and in a storm: python -m bench.serve [CHANGES [PODS]]"""

import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from bench import compactor, history, storm
from bench.measuring import compare, cpu_seconds, memory_mib, percentile
from probewatch.contracts.answers import Incident, WorkloadName
from probewatch.contracts.times import to_datetime
from probewatch.core.links import link
from tests.servers.kafka import Kafka
from tests.support.commands import PROBEWATCH, Services, environment, flags
from tests.support.serving import Served
from tests.support.topics import Topics, finish
from tests.support.waiting import until

PARTITIONS = 12
ROUNDS = 20
INCIDENTS_PER_CHANGE = 0.001


def addresses(cluster, draw):
    """Each view and route, about a pod that is drawn at random."""
    place = cluster.place(draw.randrange(cluster.pods))
    pod, workload = ({name: place[name] for name in ("namespace", own)} for own in ("pod", "workload"))
    return {
        "now": link(""),
        "workload": link("workload", **workload),
        "pod": link("pod", **pod),
        "node": link("node", node=place["node"]),
        "incident": link("incident", id=draw.randrange(10)),
        "incidents": link("incidents"),
        "findings": link("findings"),
        "noisiest": link("noisiest", span="week"),
        "search": link("search", q=place["pod"][:-4]),
        **{
            f"API {route}": f"api/v1/{route}" for route in ("changes", "summaries", "problems", "incidents", "findings")
        },
        "API changes of a pod": link("api/v1/changes", **pod),
        "API changes of a namespace": link("api/v1/changes", namespace=place["namespace"]),
    }


def timed(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def ask_all(served, cluster, draw, seconds):
    for name, address in addresses(cluster, draw).items():
        seconds[name].append(timed(served.text, address))


def incidents(cluster, count, now):
    """They are 110 s apart, which spreads them over the days of the changes."""
    for number in range(count):
        place = cluster.place(number * 7 % cluster.pods)
        began = now - 110 * (number + 2)
        yield Incident(
            incident_id=str(number),
            revision=2,
            cluster="default",
            scope="workload",
            began=to_datetime(began),
            ended=to_datetime(began + 90),
            nodes=[place["node"]],
            workloads=[WorkloadName(namespace=place["namespace"], workload=place["workload"])],
            workloads_affected=1,
            pods=[],
            pods_affected=10,
            evidence=["No pod was ready."],
        )


def unread(served, records):
    return records - served.metric("probewatch_consumed_records_total", "changes", "summaries")


def start_and_fill(services, topics, name, records):
    """Returns the server, and its records for each second of CPU."""
    served = Served(services, history_file=services.folder / name, history_bytes=2**35, **topics.options)
    before = cpu_seconds(served.process.pid)
    until(lambda: unread(served, records) <= 0, "every record", 14_400, every=1)
    return served, records / (cpu_seconds(served.process.pid) - before)


def with_history(kafka, services, cluster, changes):
    topics = Topics(kafka, PARTITIONS)
    now = time.time()
    records = finish(history.write(topics.settings, PARTITIONS, cluster.past(changes, now)))
    topics.states = history.StatesWriter(topics)
    topics.states.write(cluster.storm(history.FOUND, now - 3600))
    topics.send("incidents", *incidents(cluster, max(10, int(changes * INCIDENTS_PER_CHANGE)), now))
    served, rate = start_and_fill(services, topics, f"{changes}.sqlite", records)
    size = served.metric("probewatch_history_bytes") / 2**20
    print(f"{changes:,} changes, {records:,} records: {rate:,.0f} a CPU-second, {size:,.0f} MiB on disk")
    print(f"Peak RSS: {memory_mib(served.process.pid, 'VmHWM'):.0f} MiB (target: at most 500)", flush=True)
    restart(served)
    return topics, served


def restart(served):
    served.process.kill()
    print(f"After a kill, it answers again in {timed(served.start):.1f} s", flush=True)

    def has_the_present():
        return all(each["pods"] for each in served.items("clusters")) and "to go" not in served.text("api/v1/problems")

    print(f"It has every pod's state {timed(until, has_the_present):.1f} s after that", flush=True)


def beside_a_compactor(kafka, services, nodes):
    """It reads the very records that the compactor has written."""
    topics, cost = compactor.compactor(kafka, services, storm.one_node(), nodes)
    records = finish(compactor.written(topics.settings))
    served, rate = start_and_fill(services, topics, "storm.sqlite", records)
    served.process.kill()
    compare("Ingest, to a compactor's output", rate, records / cost.cpu, "records a CPU-second", "over 1x")


def at_rest(small, large, cluster):
    seconds = [defaultdict(list), defaultdict(list)]
    draw = random.Random(2)
    for _ in range(ROUNDS):
        for served, own in zip((small, large), seconds, strict=True):
            ask_all(served, cluster, draw, own)
    for name in seconds[0]:
        times = (1000 * median(each[name]) for each in reversed(seconds))
        compare(f"Ten times the history, {name}", *times, "ms", "at most 2x")


def beside_explain(topics, served):
    def explain(target, options):
        command = [*PROBEWATCH, "explain", target, *flags(**options)]
        assert "unready" in subprocess.run(command, capture_output=True, text=True, env=environment()).stdout

    (failed,) = served.json("changes", kind="failed", until="1h", limit=1)["items"]
    target = f"{failed['namespace']}/{failed['pod']}"
    page = link("pod", namespace=failed["namespace"], pod=failed["pod"])
    from_kafka = timed(explain, target, topics.options)
    from_server = timed(explain, target, {"server": served.url})
    compare("`explain` from Kafka, to the pod's page", from_kafka, timed(served.text, page), "s", "at least 20x")
    compare("`explain` from Kafka, to `explain --server`", from_kafka, from_server, "s", "at least 20x")


def in_a_storm(topics, served, cluster):
    """Every pod fails, recovers and fails again. The server is paused until all of that is in Kafka."""
    records = -unread(served, 0)
    began = time.time() - 10
    with served.process.paused():
        for number, templates in enumerate((history.FAILS, history.RECOVERS, history.FAILS)):
            changes = cluster.storm(templates, began + 11 * number)
            records += finish(history.write(topics.settings, PARTITIONS, changes))
            topics.states.write(cluster.storm(templates, began + 11 * number))
    seconds = defaultdict(list)
    draw = random.Random(3)
    while unread(served, records) > 0:
        ask_all(served, cluster, draw, seconds)
    for name, own in seconds.items():
        print(f"While it ingests, {name}: {1000 * percentile(own, 0.95):.0f} ms at p95 of {len(own)} (target: 300)")
    print(f"Peak RSS: {memory_mib(served.process.pid, 'VmHWM'):.0f} MiB (target: at most 500)", flush=True)


def main(changes=10_000_000, pods=150_000):
    cluster = history.Cluster(pods)
    with tempfile.TemporaryDirectory(prefix="pw-") as name:
        folder = Path(name)
        with Kafka(folder, java_options=()) as kafka, Services(folder) as services:
            beside_a_compactor(kafka, services, pods // history.PODS_PER_NODE)
            topics, large = with_history(kafka, services, cluster, changes)
            with large.process.paused():
                _, small = with_history(kafka, services, cluster, changes // 10)
            at_rest(small, large, cluster)
            small.process.kill()
            beside_explain(topics, large)
            in_a_storm(topics, large, cluster)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
