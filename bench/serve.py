"""`serve` with a large history, at rest and in a storm: python -m bench.serve [CHANGES [PODS]] [--only PARTS]"""

import argparse
import random
import subprocess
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
PARTS = ("ingest", "rest", "explain", "storm")


def addresses(cluster, draw):
    """Each view and route, about a pod that is drawn at random."""
    place = cluster.place(draw.randrange(cluster.pods))
    pod, workload = ({name: place[name] for name in ("namespace", own)} for own in ("pod", "workload"))
    return {
        "now": link(""),
        "now, with a week's availability": link("", since="7d"),
        "workload": link("workload", **workload),
        "workload, a week": link("workload", since="7d", **workload),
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
        "API a week's availability": link("api/v1/availability", since="7d"),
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


def incidents(cluster):
    for number, (pod, began) in enumerate(cluster.outages):
        place = cluster.place(pod)
        yield Incident(
            incident_id=str(number),
            revision=2,
            cluster="default",
            scope="workload",
            began=to_datetime(began),
            ended=to_datetime(began + 30),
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


def with_history(kafka, services, cluster, changes, days):
    topics = Topics(kafka, PARTITIONS)
    now = time.time()
    records = finish(history.write(topics.settings, PARTITIONS, cluster.past(changes, now, days)))
    topics.states = history.StatesWriter(topics)
    topics.states.write(cluster.storm(history.FOUND, now - 3600))
    topics.states.publish(cluster.controllers())
    topics.send("incidents", *incidents(cluster))
    served, rate = start_and_fill(services, topics, f"{changes}.sqlite", records)
    work_out_availability(topics, served)
    size = served.metric("probewatch_history_bytes") / 2**20
    print(f"{changes:,} changes, {records:,} records: {rate:,.0f} a CPU-second, {size:,.0f} MiB on disk")
    print(f"Peak RSS: {memory_mib(served.process.pid, 'VmHWM'):.0f} MiB (target: at most 500)", flush=True)
    restart(served)
    work_out_availability(topics, served)
    return topics, served


def work_out_availability(topics, served):
    """It waits while there is a backlog, so it comes after the ingest."""

    def is_done():
        topics.states.publish()
        return not served.json("availability", limit=1)["basis"]["unsure"]

    before = cpu_seconds(served.process.pid)
    waited = timed(until, is_done, "availability", 7200, 2)
    print(f"Availability is whole {waited:.0f} s later, for {cpu_seconds(served.process.pid) - before:.0f} s of CPU")


def a_week_of_every_workload(served, cluster):
    began = time.perf_counter()
    found = served.items("availability", since="7d", limit=1000)
    print(f"A week's availability of {len(found):,} workloads, by the API: {time.perf_counter() - began:.1f} s")
    assert len(found) == cluster.pods // history.PODS_PER_WORKLOAD
    assert min(each[name] for each in found for name in each if name.startswith("seconds_")) >= 0
    by_outages = link("", since="7d", sort="outages")
    waited = timed(until, lambda: "being sorted" not in served.text(by_outages), "a sort", 600, 1)
    print(f"Now has them in a new order after {waited:.1f} s")
    print(f"Now, as of an hour ago: {1000 * timed(served.text, link('', until='1h')):.0f} ms", flush=True)


def restart(served):
    served.process.kill()
    print(f"After a kill, it answers again in {timed(served.start):.1f} s", flush=True)

    def has_the_present():
        return all(each["pods"] for each in served.items("clusters")) and "to go" not in served.text("api/v1/problems")

    waited = timed(until, has_the_present, "every pod's state", 600)
    print(f"It has every pod's state {waited:.1f} s after that", flush=True)


def beside_a_compactor(kafka, services, nodes):
    """It reads the very records that the compactor has written."""
    topics, cost = compactor.compactor(kafka, services, storm.one_node(), nodes)
    records = finish(compactor.written(topics.settings, "changes", "summaries"))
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
        if "week" in name:  # The small history has no week, so it has far less to show.
            print(f"At rest, {name}: {next(times):.0f} ms")
        else:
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
    began = time.time() - 35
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


def main(changes, pods, days, only):
    if "rest" in only and changes < 13 * pods:  # Each pod has one change when it is found, and incidents need more.
        raise SystemExit(f"A tenth of the history would have no incidents. Give at least {13 * pods} changes.")
    cluster = history.Cluster(pods)
    with tempfile.TemporaryDirectory(prefix="pw-") as name:
        folder = Path(name)
        with Kafka(folder, java_options=()) as kafka, Services(folder) as services:
            if "ingest" in only:
                beside_a_compactor(kafka, services, pods // history.PODS_PER_NODE)
            topics, large = with_history(kafka, services, cluster, changes, days)
            a_week_of_every_workload(large, cluster)
            if "rest" in only:
                with large.process.paused():
                    _, small = with_history(kafka, services, cluster, changes // 10, days and days / 10)
                at_rest(small, large, cluster)
                small.process.kill()
            if "explain" in only:
                beside_explain(topics, large)
            if "storm" in only:
                in_a_storm(topics, large, cluster)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("changes", nargs="?", type=int, default=10_000_000)
    parser.add_argument("pods", nargs="?", type=int, default=150_000)
    parser.add_argument("--days", type=float, help="Spread the changes over so many days, for a shorter run.")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    main(**vars(parser.parse_args()))
