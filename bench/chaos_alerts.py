"""The part of chaos that concerns alerts: faults of receivers, clocks and records, and who must have been paged."""

import itertools
import json
import time
from datetime import datetime

from bench.chaos_outages import TEAMS
from probewatch.alerter.receivers.leftovers import FORGOTTEN_AFTER
from probewatch.contracts.batches import Batch, PodName, Transition
from probewatch.core.problems.blockage import FIRST_MINUTE, LIVES_TO_RECOVER, STABLE_LIFE
from tests.model.pods import Container, Pod, Probe
from tests.support.records import change
from tests.support.topics import POISON

FAULTS = ("slow webhook", "refusing webhook", "wrong clock", "poison record", "lasting problem")
KILLED = "KilledByLivenessProbe"
UNREADY = "PodUnready"
UNREADY_FOR = 20
RULES = {UNREADY: {"for": UNREADY_FOR}, KILLED: {"hold": 30}, "PodNeverReady": {"workloads": "StatefulSet/*"}}
RULES |= {"ReadinessFlapping": {"enabled": False}}  # It takes ten minutes to settle.
ODD_NODE = "wrong-clock"


class AlertChaos:
    """`paged` is behind a real Alertmanager, and `receivers` has the webhook."""

    def __init__(self, chance, topics, cluster, alertmanager, paged, receivers, routes):
        self.chance = chance
        self.topics = topics
        self.cluster = cluster
        self.paged = paged
        self.receivers = receivers
        self.kubelets = [node.kubelet for node in cluster.nodes.values()]
        config = cluster.folder / "rules.yaml"
        config.write_text(json.dumps({"rules": RULES, "routes": routes, "flap_seconds": 20}))
        self.options = {"config": config, "alertmanagers": alertmanager.url, "webhooks": receivers.webhook}
        self.numbers = itertools.count(1)
        self.odd_kills = []
        self.lasting = []
        self.still_failing = []
        self.webhook_mended_at = 0

    def add_pod(self, name, kubelet):
        pod = Pod(name, [Container("app", [Probe("readiness", iter(()))])])
        return self.cluster.call(lambda: kubelet.add(pod))

    def add_steady_pods(self):
        for kubelet in self.kubelets:
            self.add_pod(f"steady-{kubelet.node}", kubelet)

    def inflict(self, fault):
        if fault == "slow webhook":
            self.receivers.delay = 4
            self.webhook_mended_at = time.time() + 15
        elif fault == "refusing webhook":
            status = self.chance.choice([400, 429, 500, 503])
            self.webhook_mended_at = time.time() + 10
            self.receivers.status_for = lambda path, body: status
        elif fault == "wrong clock":
            self.send_kill_with_wrong_time(self.chance.choice([-1800, -360, 360, 86400]))
        elif fault == "poison record":
            self.send_poison()
        else:
            pod = self.add_pod(f"lasting-{next(self.numbers)}", self.chance.choice(self.kubelets))
            pod.containers[0].probes[0].plan = itertools.chain([True] * 3, itertools.repeat(False))
            self.lasting.append(pod.name)
            self.still_failing.append(pod)

    def send_kill_with_wrong_time(self, error):
        number = next(self.numbers)
        at = time.time() + error
        name = f"odd-{number}"
        kill = Transition(kind="failed", time=at, pod_uid=name, container="app", probe="liveness")
        back = Transition(kind="pod_ready", time=at, pod_uid=name)
        sender = {"cluster": self.cluster.name, "node": f"{ODD_NODE}-{number}", "source": "collector"}
        sender |= {"epoch": name, "sequence": 1}
        pods = {name: PodName(namespace="default", name=name)}
        self.topics.send("transitions", Batch(**sender, watermark=at, pods=pods, transitions=[kill, back]))
        self.odd_kills.append(name)

    def send_poison(self):
        year_one = json.loads(change("failed", cluster=self.cluster.name).encode()) | {
            "time": "0001-01-01T00:00:00+01:00"
        }
        sender = {"schema": "batch.v1", "cluster": "c", "node": "n", "source": "agent", "epoch": "e", "watermark": 1}
        too_many = sender | {"sequence": 1, "transitions": [{"kind": "failed", "time": 1, "failures": 2**64}]}
        topic, record = self.chance.choice([("changes", year_one), ("transitions", too_many)])
        self.topics.send(topic, self.chance.choice([json.dumps(record).encode(), b"\xff"]), key=POISON)

    def pass_time(self):
        """A lasting problem ends only once Alertmanager has paged for it."""
        if time.time() > self.webhook_mended_at:
            self.receivers.delay = 0
            self.receivers.status_for = lambda path, body: 200
        paged = self.by_alertmanager()
        for pod in [pod for pod in self.still_failing if (UNREADY, pod.name) in paged]:
            pod.containers[0].probes[0].plan = iter(())
            self.still_failing.remove(pod)

    def by_alertmanager(self):
        """The latest state of each alert that has been notified."""
        alerts = (alert for body in self.paged.bodies("/") for alert in body["alerts"])
        return {_identity(alert): alert["status"] for alert in alerts}

    def by_webhook(self):
        return {_identity(alert): alert["status"] for alert in list(self.receivers.hooked)}

    def true_kills(self):
        """The time of each pod's last one."""
        flips = ((kubelet, flip) for kubelet in self.kubelets for flip in kubelet.flips)
        return {kubelet.pods[flip[1]].name: flip[0] for kubelet, flip in flips if flip[3:] == ("liveness", "failed")}

    def due_alerts(self):
        kills = {(KILLED, name) for name in (*self.true_kills(), *self.odd_kills)}
        return kills | {(UNREADY, name) for name in self.lasting}

    def has_paged_for(self, name):
        return all(name in {about for _, about in told} for told in (self.by_alertmanager(), self.by_webhook()))

    def check_never_resolved(self, name):
        told = [*self.receivers.hooked, *(alert for body in self.paged.bodies("/") for alert in body["alerts"])]
        assert {alert["status"] for alert in told if _identity(alert)[1] == name} == {"firing"}

    def loops_end_at(self):
        """A loop of kills holds its alert until the container has lived twice as long as it did the last time.

        That is why the last alert can take up to `STABLE_LIFE` to resolve, and the longer the rarer the kills were.
        """
        containers = (pod.containers[0] for kubelet in self.kubelets for pod in kubelet.pods.values())
        ends = [0]
        for container in (each for each in containers if each.restarts >= 2):
            last = container.exits[-1]
            lived = (datetime.fromisoformat(last["finishedAt"]) - datetime.fromisoformat(last["startedAt"])).seconds
            if lived < STABLE_LIFE:
                ends.append(container.started_at + min(max(FIRST_MINUTE, LIVES_TO_RECOVER * lived), STABLE_LIFE))
        return max(ends)

    def time_for_leftovers(self):
        """An alerter that crashed before it saved an alert finds it in Alertmanager only after this long."""
        return FORGOTTEN_AFTER + 120

    def has_settled(self):
        told = (self.by_alertmanager(), self.by_webhook())
        return all(self.due_alerts() <= each.keys() and set(each.values()) <= {"resolved"} for each in told)

    def check(self):
        unready_pods = {
            kubelet.pods[uid].name
            for kubelet in self.kubelets
            for _, uid, _, _, kind in kubelet.flips
            if kind == "failed" and uid in kubelet.pods  # Pods that were replaced have alerts of their workloads.
        }
        possible = self.due_alerts() | {(UNREADY, name) for name in unready_pods} | {("ProbewatchBlind", None)}
        possible |= {(alert, f"StatefulSet/{team}") for alert in (UNREADY, "PodNeverReady") for team in TEAMS}
        for told in (self.by_alertmanager(), self.by_webhook()):
            assert self.due_alerts() <= told.keys() <= possible, told.keys() ^ self.due_alerts()
        last_ends = {_identity(alert): alert["endsAt"] for alert in self.receivers.hooked}
        for name, killed_at in self.true_kills().items():
            assert datetime.fromisoformat(last_ends[KILLED, name]).timestamp() > killed_at, name
        letters = {(each["topic"], each["partition"], each["offset"]) for each in self.topics.records("dead-letters")}
        poison = {
            (self.topics.settings.topic(topic), each.partition, each.offset)
            for topic in ("changes", "transitions")
            for each in self.topics.stored(topic)
            if each.key == POISON
        }
        cut = {(self.topics.settings.topic("changes"), each.partition, each.offset) for each in self.topics.cut}
        assert poison - cut <= letters <= poison
        firings = [_identity(alert) for alert in self.receivers.hooked if alert["status"] == "firing"]
        return {
            "pages": len(firings),
            "pages_for_short_problems": sum(each not in self.due_alerts() for each in firings),
        }


def _identity(alert):
    return alert["labels"]["alertname"], alert["labels"].get("pod") or alert["labels"].get("workload")
