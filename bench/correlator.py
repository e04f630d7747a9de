"""One correlator while a whole cluster fails and recovers: python -m bench.correlator [PODS]"""

import os
import sys
import tempfile
import time
from pathlib import Path

from bench.compactor import written
from bench.measuring import cpu_seconds, memory_mib
from probewatch.contracts.times import to_datetime
from tests.servers.kafka import Kafka
from tests.support.agents import Agents
from tests.support.commands import Services, probewatch
from tests.support.records import change
from tests.support.topics import Topics, finish
from tests.support.waiting import until

PODS_PER_NODE = 30
PODS_PER_WORKLOAD = 300
PROBE = {"container": "app", "probe": "readiness", "failure_class": "http_503", "failures": 3}
FAILURE = PROBE | {"message": "HTTP probe failed with statuscode: 503"}
UNREADY = {"cause": "readiness_probe", "evidence": ("container app is not passing its readiness probe",)}


def send(agents, pods, kinds):
    """Every pod's changes have the same date, as in one outage. Returns that date."""
    began = time.time()
    for start in range(0, pods, 5000):
        changes = []
        for number in range(start, min(pods, start + 5000)):
            workload = f"w{number % max(2, pods // PODS_PER_WORKLOAD)}"
            place = {"pod": f"{workload}-5d8f7c9b6d-{number}", "pod_uid": f"{number:036}", "time": to_datetime(began)}
            place |= {"workload": f"Deployment/{workload}", "node": f"node-{number // PODS_PER_NODE}"}
            changes += [change(kind, workload_revision="5d8f7c9b6d", **place | facts) for kind, facts in kinds.items()]
        agents.report(*changes)
    return began


def wait_until_written(topics, changes):
    until(lambda: finish(written(topics.settings, "changes")) >= changes, "the compactor", 600, every=1)


def time_status(topics, when):
    began = time.time()
    done = probewatch("status", output="json", **topics.options)
    print(
        f"{when}, `status` gave {len(done.stdout.splitlines())} problems in {time.time() - began:.1f} s. {done.stderr}"
    )


def main(pods="150000"):
    pods = int(pods)
    with (
        tempfile.TemporaryDirectory(prefix="pw-") as name,
        Kafka(Path(name)) as kafka,
        Services(Path(name)) as services,
        Agents((topics := Topics(kafka, partitions=12)).settings, heartbeat_every=10) as agents,
    ):
        compactor = topics.compactor(services, tick_interval=5, session_timeout=15)
        os.sched_setaffinity(compactor.pid, {1})
        send(agents, pods, {"found_ready": {"probed": True}})
        wait_until_written(topics, pods)
        time_status(topics, "With no correlator and all well")
        correlator = topics.stage("correlator", services, snapshot_interval=30, tick_interval=5, session_timeout=15)
        os.sched_setaffinity(correlator.pid, {0})
        send(agents, pods, {"failing": FAILURE, "failed": FAILURE, "pod_unready": UNREADY})
        wait_until_written(topics, 4 * pods)
        sent_at = time.time()
        until(lambda: sum(each["pods_affected"] for each in topics.incidents()) >= pods, "every pod", 600, every=1)
        print(f"Every pod was in an incident {time.time() - sent_at:.0f} s after the last change was written.")
        stored = len(topics.stored("correlator-state"))
        until(lambda: len(topics.stored("correlator-state")) > stored, "a snapshot", 120, every=5)
        time_status(topics, "With every pod unready")
        print(f"CPU seconds: {cpu_seconds(correlator.pid):.0f}. Peak MiB: {memory_mib(correlator.pid, 'VmHWM'):.0f}.")
        correlator.kill()
        time_status(topics, "The same with no correlator")
        os.sched_setaffinity(correlator.start().pid, {0})
        send(agents, pods, {"passed": PROBE, "pod_ready": {}})
        until(lambda: all(each["ended"] for each in topics.incidents()), "the incidents to end", 600, every=1)
        print(f"Peak MiB after a crash, with the recovery: {memory_mib(correlator.pid, 'VmHWM'):.0f}.")
        print(
            "Incidents:",
            *((each["scope"], each["workloads_affected"], each["revision"]) for each in topics.incidents()),
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
