"""Storms, bad receivers, wrong clocks and outages for the alerter and the publisher, as processes on a real broker.

What happens goes through stand-in agents and a real compactor. Each case takes its size.
The tests run them small, and `bench.storms` at the size of a whole cluster.
"""

import json
import re
import signal
import time
from urllib.request import urlopen

from probewatch.contracts.times import to_datetime
from tests.servers.programs import free_port
from tests.servers.receivers import workload_of
from tests.support.records import change
from tests.support.waiting import throughout, until

PATIENCE = 180
PODS_PER_NODE = 100


def pod_change(kind, workload, *, number=0, age=0, **fields):
    place = {"pod": f"{workload}-{number}", "workload": f"Deployment/{workload}"}
    return change(kind, time=to_datetime(time.time() - age), **place | fields)


def kill(workload, **fields):
    return pod_change("failed", workload, container="app", probe="liveness", failures=3, **fields)


def unready_pods(pods, workloads, kind="pod_unready", **fields):
    facts = {"cause": "readiness_probe", "message": "HTTP probe failed with statuscode: 503", "failures": 3}
    facts |= {"evidence": ("container app is not passing its readiness probe",), "episode_id": "0" * 24}
    places = ({"number": number, "node": f"node-{number // PODS_PER_NODE}"} for number in range(pods))
    return [pod_change(kind, f"w{place['number'] % workloads}", **place | facts | fields) for place in places]


class Storm:
    def __init__(self, kafka, topics, agents, services, receivers):
        self.kafka = kafka
        self.agents = agents
        self.topics = topics
        self.services = services
        self.receivers = receivers
        self._ports = {}

    def start(self, name, **options):
        self._ports[name] = free_port()
        return self.services.start(name, listen=f"127.0.0.1:{self._ports[name]}", **self.topics.options | options)

    def alerter(self, unready_for="0s", **options):
        rules = self.services.folder / "rules.yaml"
        rules.write_text(json.dumps({"rules": {"PodUnready": {"for": unready_for}}}))
        started = self.start("alerter", alertmanagers=self.receivers.url, config=rules, **options)
        self.page("first")
        return started

    def publisher(self, **options):
        started = self.start("publisher", api_server=self.receivers.url, **options)
        self.write_event("first")
        return started

    def send(self, *changes):
        self.agents.report(*changes)

    def page(self, workload, **fields):
        """Returns the seconds from a kill until Alertmanager has its alert."""
        sent_at = time.time()
        self.send(kill(workload, **fields))
        return until(lambda: self.receivers.fired_at.get(workload), f"the page of {workload}", PATIENCE) - sent_at

    def write_event(self, workload, **fields):
        """Returns the seconds from a kill until the API server has its Event."""
        sent_at = time.time()
        self.send(kill(workload, **fields))
        return (
            until(lambda: self.events_of(f"{workload}-0"), f"an Event of {workload}", PATIENCE)[0]["received_at"]
            - sent_at
        )

    def events_of(self, pod):
        return [event for event in self.receivers.events if event["regarding"]["name"] == pod]

    def wait_until_firing(self, count):
        """The first kill's alert is left out."""
        until(lambda: len(self.receivers.firing - {"first"}) == count, f"{count} alerts to be firing", PATIENCE)

    def metric(self, service, series):
        with urlopen(f"http://127.0.0.1:{self._ports[service]}/metrics") as reply:
            found = re.search(rf"^{re.escape(series)} (\S+)", reply.read().decode(), re.MULTILINE)
        return found and float(found[1])


def a_kill_pages_after_a_storm_has_resolved(storm, size):
    storm.alerter()
    storm.send(*unready_pods(size, size))
    storm.wait_until_firing(size)
    storm.send(*unready_pods(size, size, "pod_ready"))
    storm.wait_until_firing(0)
    return {"seconds to page": storm.page("payments")}


def a_slow_alertmanager_gets_every_alert_and_a_kill_first(storm, size, delay=4):
    storm.alerter()
    storm.receivers.delay = delay
    began = time.time()
    storm.send(*unready_pods(size, size))
    seconds = storm.page("payments")
    storm.wait_until_firing(size + 1)
    figures = {"seconds to page": seconds, "seconds for all": time.time() - began}
    published_at = min(each.time for each in storm.topics.stored("states") if b"payments" in (each.value or b""))
    return figures | {"seconds to page from its state": storm.receivers.fired_at["payments"] - published_at}


def a_webhook_that_refuses_some_alerts_gets_the_others_and_shows_as_unhealthy(storm, size):
    receivers = storm.receivers
    refused = {"w0": 500, "w1": 400}
    receivers.status_for = lambda path, body: refused.get(workload_of(body), 200) if path == "/hook" else 200
    storm.alerter(webhooks=receivers.webhook)
    storm.send(*unready_pods(size, size))
    until(lambda: len(receivers.hooked) == 1 + size - len(refused), "all the other alerts", PATIENCE)
    health = 'probewatch_dependency_up{dependency="webhook_0"}'
    until(lambda: receivers.refusals >= len(refused), "the refusals")
    throughout(lambda: storm.metric("alerter", health) == 0, "the webhook is unhealthy", 1, every=0.5)
    refused.clear()
    until(lambda: storm.metric("alerter", health) == 1, "the webhook to be healthy", PATIENCE)
    assert sorted(map(workload_of, receivers.hooked)) == sorted(["first", *(f"w{number}" for number in range(size))])


def a_pod_that_recovers_while_kafka_is_away_pages_nobody(storm, seconds_away):
    storm.alerter(unready_for=f"{seconds_away - 2}s")
    storm.send(pod_change("pod_unready", "recovers", node="slow"), pod_change("pod_unready", "stays"))
    storm.page("marker")
    storm.agents.silent.add("slow")
    storm.kafka.process.send_signal(signal.SIGSTOP)
    try:
        throughout(lambda: storm.receivers.firing == {"first", "marker"}, "nothing new fires", seconds_away)
    finally:
        storm.kafka.process.send_signal(signal.SIGCONT)
    storm.page("after")  # The recovery comes only after this, as it would from an agent that has to reconnect.
    storm.send(pod_change("pod_ready", "recovers", node="slow", age=seconds_away))
    storm.agents.silent.clear()
    until(lambda: "stays" in storm.receivers.firing, "the page of the pod that is still unready", PATIENCE)
    assert "recovers" not in storm.receivers.fired_at


def changes_that_cannot_be_used_go_to_dead_letters_and_stop_nothing(storm):
    sound = json.loads(kill("odd").encode())
    odd = [{"time": "0001-01-01T00:00:00+01:00"}, {"time": "9999-12-31T23:59:59-01:00"}, {"duration_seconds": 1e308}]
    storm.topics.send("changes", *(json.dumps(sound | fields).encode() for fields in odd), b"\xff")
    services = [storm.alerter(), storm.publisher()]
    until(lambda: len(storm.topics.records("dead-letters")) == len(odd) + 1, "the dead letters")
    assert all(service.is_running() for service in services)


def a_kill_pages_whatever_the_nodes_clock_says(storm):
    storm.alerter()
    return {f"seconds to page, {name}": storm.page(name, age=age) for name, age in (("slow", 360), ("fast", -360))}


def a_namespace_that_refuses_events_holds_up_no_other(storm, size):
    receivers = storm.receivers
    statuses = {"locked": 403, "broken": 500, "busy": 429}
    receivers.status_for = lambda path, body: statuses.get(body["regarding"]["namespace"], 201)
    storm.send(*(kill(namespace, namespace=namespace) for namespace in statuses))
    storm.publisher(event_rate=100)
    storm.send(*(kill(f"w{number}") for number in range(size)))
    until(lambda: len(receivers.events) == size + 1, "the other Events", PATIENCE)
    del statuses["broken"], statuses["busy"]
    until(lambda: storm.events_of("broken-0") and storm.events_of("busy-0"), "the Events that had failed", PATIENCE)
    assert storm.metric("publisher", 'probewatch_dependency_up{dependency="api_server_namespaces"}') == 0


def a_kill_overtakes_a_whole_cluster_of_unready_pods_in_the_alerter(storm, size):
    workloads = max(1, size // 300)
    alerter = storm.alerter()
    storm.send(*unready_pods(size, workloads))
    storm.wait_until_firing(workloads)
    for topic in ("states", "changes"):
        consumed = f'probewatch_consumed_records_total{{topic="{topic}"}}'
        until(lambda series=consumed: storm.metric("alerter", series) > size, "the storm to be read", PATIENCE, every=1)
    return {"seconds to page": max(storm.page(f"kill-{number}") for number in range(5)), "service": alerter}


def a_kill_overtakes_a_whole_cluster_of_unready_pods_in_the_publisher(storm, size):
    publisher = storm.publisher(snapshot_interval=15)
    storm.send(*unready_pods(size, max(1, size // 300), "failed", container="app", probe="readiness", cause=None))
    consumed = 'probewatch_consumed_records_total{topic="changes"}'
    until(lambda: storm.metric("publisher", consumed) > size, "the storm to be read", PATIENCE, every=1)
    seconds = max(storm.write_event(f"kill-{number}") for number in range(5))
    assert len(storm.receivers.events) < size
    return {"seconds to write": seconds, "service": publisher}


def a_webhook_that_was_down_is_told_what_it_missed_and_a_new_one_is_not(storm):
    receivers = storm.receivers
    receivers.status_for = lambda path, body: 503 if path == "/hook" else 200
    alerter = storm.alerter(webhooks=receivers.webhook)
    for kind, firing in (("pod_unready", 1), ("pod_ready", 0)):
        storm.send(pod_change(kind, "over"))
        storm.wait_until_firing(firing)
    assert alerter.terminate() == 0
    receivers.status_for = lambda path, body: 200
    storm.alerter(webhooks=f"{receivers.webhook},{receivers.webhook}?new")
    until(lambda: len(receivers.hooked) >= 4, "both webhooks")
    storm.page("last")
    until(lambda: sum(workload_of(alert) == "last" for alert in receivers.hooked) == 2, "both webhooks")
    assert [alert["status"] for alert in receivers.hooked if workload_of(alert) == "over"] == ["firing", "resolved"]


def a_topic_that_is_created_anew_is_read_from_its_start(storm, topic):
    alerter = storm.alerter()
    storm.send(*unready_pods(50, 1))
    storm.wait_until_firing(1)
    storm.topics.recreate(topic)
    storm.page("while-it-runs")
    until(lambda: storm.metric("alerter", 'probewatch_dropped_total{what="replaced_input"}') >= 1, "the count")
    read = 'probewatch_changes_total{cause="",kind="failed",namespace="shop",workload="Deployment/while-it-runs"}'
    until(lambda: storm.metric("alerter", read), "the change to be read")
    assert alerter.terminate() == 0
    storm.topics.recreate(topic)
    storm.send(kill("while-it-is-down"), *unready_pods(100, 1))
    alerter.start()
    until(lambda: "while-it-is-down" in storm.receivers.firing, "the page")
    assert "w0" in storm.receivers.firing
    if topic == "changes":  # It has no saved place in the states.
        until(lambda: storm.metric("alerter", 'probewatch_dropped_total{what="replaced_input"}') >= 1, "the count")
