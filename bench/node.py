"""The agent on a real node with 110 pods, each probed every second: python -m bench.node [journal [THRESHOLD]]

It needs root. THRESHOLD is the probes' `failureThreshold`.
"""

import http.client
import json
import multiprocessing
import ssl
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from datetime import UTC
from pathlib import Path

from bench.measuring import compare, cpu_seconds, memory_mib, percentile
from probewatch.client import Client
from probewatch.core.observations import Verdict
from probewatch.sources.kubelet_log.lines import parse_line
from tests.servers.kafka import Kafka
from tests.servers.node import NAME, Node
from tests.servers.programs import run
from tests.servers.workloads import Workloads
from tests.support.chart import Installation
from tests.support.commands import Services
from tests.support.topics import Topics
from tests.support.waiting import until

GROUPS = {"one": 1, "many": 100, "steady": 9}


def subscribe(url, seen):
    for update in Client(url).subscribe(NAME):
        if update.type == "change" and update.answers[0].state == "not ready":
            seen.put(("redis", time.time(), update.answers[0].pod))


def watch_api(node, seen):
    context = ssl.create_default_context(cafile=node.authority.ca)
    context.load_cert_chain(node.folder / "admin.crt", node.folder / "admin.key")
    connection = http.client.HTTPSConnection("127.0.0.1", 6443, context=context)
    connection.request("GET", "/api/v1/pods?watch=1")
    with suppress(OSError, http.client.HTTPException):  # The API server is killed in the end.
        for line in connection.getresponse():
            at = time.time()
            pod = json.loads(line)["object"]
            if not pod["status"]["containerStatuses"][0]["ready"]:
                seen.put(("api", at, pod["metadata"]["name"]))


def kubelet_lines(node, since):
    if node.journal:
        return run("journalctl", f"--directory={node.log_folder}", "--output=cat", f"--since=@{since}").splitlines()
    return node.kubelet_log.read_text().splitlines()


def delays(node, seen, group, rounds, is_all_ready, observers=("redis", "api")):
    """Milliseconds from each verdict's time in the kubelet's log until each observer had it."""
    found = {observer: [] for observer in observers}
    page = node.controls / group
    for _ in range(rounds):
        began = time.time()
        first = {}
        page.unlink()
        while len(first) < len(observers) * GROUPS[group]:
            observer, at, pod = seen.get(timeout=60)
            first.setdefault((observer, pod), at)
        for line in kubelet_lines(node, int(began)):
            verdict = parse_line(line, time.time(), UTC)
            if isinstance(verdict, Verdict) and not verdict.passing and verdict.at > began:
                for observer, values in found.items():
                    values.append(1000 * (first[observer, verdict.pod] - verdict.at))
        page.touch()
        until(is_all_ready, "the pods to be ready again", every=1)
        time.sleep(1.5)  # The observers need time to finish this round.
        while not seen.empty():
            seen.get()
    return list(found.values())


def pods(node, threshold):
    workloads = Workloads(node)
    for group, count in GROUPS.items():
        (node.controls / group).touch()
        for index in range(count):
            pod = workloads.pod(f"{group}-{index}", readiness={"failureThreshold": threshold})
            container = pod["spec"]["containers"][0]
            container["command"] = ["httpd", "-f", "-p", "8080", "-h", "/controls"]
            container["readinessProbe"]["httpGet"]["path"] = f"/{group}"
            yield pod


def main(log="file", threshold="3"):
    with (
        tempfile.TemporaryDirectory(prefix="pw-") as name,
        Node(journal=log == "journal") as node,
        Kafka(Path(name)) as kafka,
        Services(Path(name)) as services,
    ):
        kubelet = {"log": "journal" if node.journal else "/var/log/kubelet.log"}
        values = {"kafka": {"brokers": kafka.address}, "agent": {"kubelet": kubelet}}
        site = Installation(node, services, values)
        Topics(kafka, prefix="probewatch.")
        site.start_node_redis()
        agent = site.start("agent")
        Workloads(node).start(*pods(node, int(threshold)))
        seen = multiprocessing.get_context("fork").Queue()
        for observer, subject in ((subscribe, site.redis_url), (watch_api, node)):
            multiprocessing.get_context("fork").Process(target=observer, args=(subject, seen), daemon=True).start()
        time.sleep(10)
        followers = [int(run("pgrep", "--parent", agent.pid, "journalctl"))] if node.journal else []
        sides = ([agent.pid, *followers], [node.kubelet.pid])
        before = [sum(map(cpu_seconds, pids)) for pids in sides]
        time.sleep(60)
        used = [(sum(map(cpu_seconds, pids)) - start) / 60 for pids, start in zip(sides, before, strict=True)]
        compare("Agent's CPU, to the kubelet's", *used, "cores", "at most 0.1x")

        def is_all_ready():
            return "0/1" not in node.kubectl("get", "pods")

        ours, of_watch = map(statistics.median, delays(node, seen, "one", 15, is_all_ready))
        compare("One pod, median delay", ours, of_watch, "ms", "at most 0.5x")
        many = delays(node, seen, "many", 3, is_all_ready)
        compare("100 pods, p99 delay", *(percentile(each, 0.99) for each in many), "ms", "at most 0.25x")
        node.api_server.kill()
        client = Client(site.redis_url)
        (alone,) = delays(node, seen, "one", 15, lambda: client.pod("default", "one-0").ready, ["redis"])
        compare("One pod with the API server away", statistics.median(alone), of_watch, "ms", "at most 0.5x")
        print(f"Agent's peak RSS: {memory_mib(agent.pid, 'VmHWM'):.1f} MiB (target: at most 65)")
        for follower in followers:
            peak = memory_mib(follower, "VmHWM")
            own = memory_mib(follower, "RssAnon")
            print(f"journalctl's peak RSS: {peak:.1f} MiB, of which {own:.1f} are not mapped files")


if __name__ == "__main__":
    main(*sys.argv[1:])
