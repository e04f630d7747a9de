"""A model of the kubelet's prober, with the truth kept beside what it shows: a log, counters and pod status."""

import heapq
import itertools
import json
import random
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime

_INITIAL = {"readiness": False, "liveness": True, "startup": None}
_VERDICTS = {"readiness": ("not ready", "ready"), "liveness": ("unhealthy", ""), "startup": ("unhealthy", "started")}


def stamp(at):
    return datetime.fromtimestamp(int(at), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass
class Probe:
    kind: str
    plan: object  # an iterator of results; a probe passes once it has run out
    threshold: int = 3
    success_threshold: int = 1
    period: int = 1
    result: bool | None = None  # the kubelet's, which a restart resets
    truth: bool = False  # what a kubelet that never restarted would say
    last: bool | None = None
    streak: int = 0
    on_hold: bool = False
    container_id: str | None = None
    turn: int = 0


@dataclass
class Container:
    name: str
    probes: list
    id: str | None = None
    started_at: float = 0
    running: bool = False
    restarts: int = 0
    exits: list = field(default_factory=list)
    doomed_by: str | None = None
    flicker: bool = False

    def passes(self, kind):
        return all(p.result and p.container_id == self.id for p in self.probes if p.kind == kind)

    @property
    def started(self):
        return self.running and (self.flicker or self.passes("startup"))

    @property
    def ready(self):
        return self.started and (self.flicker or self.passes("readiness"))


@dataclass
class Pod:
    name: str
    containers: list
    uid: str = ""
    created_at: float = 0
    ready: bool = False
    ready_since: float = 0
    deleted: bool = False
    address: str = ""
    reported: str = ""


class Kubelet:
    def __init__(self, now, node="node-a", verbosity=2, seed=0):
        self.now, self.node, self.verbosity, self.random = now, node, verbosity, random.Random(seed)
        self.started_at, self.is_up = now - 3600, True
        self.pods, self.counters = {}, Counter()
        self.log, self.statuses = [], []  # for the reader to drain
        self.results, self.flips, self.restarts = [], [], []  # the truth
        self._timers, self._numbers = [], itertools.count(1)

    def at(self, when, action, *arguments):
        heapq.heappush(self._timers, (when, next(self._numbers), action, arguments))

    def advance(self, to):
        while self._timers and self._timers[0][0] <= to:
            when, _, action, arguments = heapq.heappop(self._timers)
            self.now = max(self.now + 1e-5, when)
            action(*arguments)
        self.now = max(self.now, to)

    def add(self, pod):
        number = next(self._numbers)
        pod.uid, pod.created_at, pod.ready_since = f"{pod.name}-{self.random.getrandbits(32):08x}", self.now, self.now
        pod.address = f"10.1.{number // 250 % 250}.{number % 250 + 1}"
        self.pods[pod.uid] = pod
        self._say(2, "SyncLoop ADD", f'source="api" pods=["default/{pod.name}"]')
        self._sync(pod, "ADDED")
        for container in pod.containers:
            self.at(self.now + 0.5 + self.random.random(), self._start, pod, container)
            for probe in container.probes:
                self._schedule(pod, container, probe, self.random.random() * probe.period)
        return pod

    def delete(self, pod):
        pod.deleted = True
        del self.pods[pod.uid]
        self.statuses.append((self.now, "DELETED", self.pod_json(pod)))
        for key in [key for key in self.counters if key[0] == pod.uid]:
            del self.counters[key]

    def crash(self, pod, container):
        if container.running and not container.doomed_by and self.is_up:
            self._die(pod, container, "exited")

    def restart(self, down_for):
        self.is_up = False
        self.at(self.now + down_for, self._boot)

    def page(self):
        lines = [
            f'prober_probe_total{{container="{container}",namespace="default",pod="{self.pods[uid].name}",'
            f'pod_uid="{uid}",probe_type="{kind.capitalize()}",'
            f'result="{"successful" if passed else "failed"}"}} {count}'
            for (uid, container, kind, passed), count in self.counters.items()
        ]
        return "\n".join([*lines, f"process_start_time_seconds {self.started_at}", ""])

    def pod_json(self, pod):
        condition = {"status": str(pod.ready), "lastTransitionTime": stamp(pod.ready_since)}
        metadata = {
            "name": pod.name,
            "namespace": "default",
            "uid": pod.uid,
            "creationTimestamp": stamp(pod.created_at),
        }
        return {
            "metadata": metadata | {"resourceVersion": str(next(self._numbers))},
            "spec": {"nodeName": self.node, "containers": [_spec(container) for container in pod.containers]},
            "status": {
                "phase": "Running",
                "podIP": pod.address,
                "conditions": [condition | {"type": kind} for kind in ("Ready", "ContainersReady")],
                "containerStatuses": [_status(container) for container in pod.containers],
            },
        }

    def _say(self, level, message, fields=""):
        if level <= self.verbosity:
            header = datetime.fromtimestamp(self.now, UTC).strftime("I%m%d %H:%M:%S.%f")
            self.log.append((self.now, f'{header}      82 kubelet.go:1] "{message}" {fields}'))

    def _lifecycle(self, pod, container, kind):
        event = json.dumps({"ID": pod.uid, "Type": kind, "Data": container.id}, separators=(",", ":"))
        self._say(2, "SyncLoop (PLEG): event for pod", f'pod="default/{pod.name}" event={event}')

    def _boot(self):
        self.is_up, self.started_at = True, self.now
        self.counters.clear()
        self._say(0, "Kubelet version", 'kubeletVersion="v1.34.0"')
        names = json.dumps([f"default/{pod.name}" for pod in self.pods.values()], separators=(",", ":"))
        self._say(2, "SyncLoop ADD", f'source="api" pods={names}')
        for pod in self.pods.values():
            for container in pod.containers:
                container.flicker = container.running  # with no prober yet, it calls every container ready
                for probe in container.probes:
                    probe.container_id, probe.last, probe.streak = None, None, 0
                    self._schedule(pod, container, probe, 1 + self.random.random() * probe.period)
            self.at(self.now + 0.7, self._sync, pod)
            self.at(self.now + 0.9, self._end_flicker, pod)

    def _end_flicker(self, pod):
        for container in pod.containers:
            container.flicker = False
        self._sync(pod)

    def _start(self, pod, container):
        if not self.is_up:
            return self.at(self.now + 2, self._start, pod, container)
        if not pod.deleted:
            if container.id:
                container.restarts += 1
                self.restarts.append((self.now, pod.uid, container.name, container.exits[-1]["cause"]))
            container.id, container.started_at, container.running = f"c{next(self._numbers)}", self.now, True
            self._lifecycle(pod, container, "ContainerStarted")
            self._sync(pod)
        return None

    def _die(self, pod, container, cause):
        if not self.is_up:
            return self.at(self.now + 2, self._die, pod, container, cause)
        if pod.deleted:
            return None
        container.running, container.doomed_by, container.flicker = False, None, False
        times = {"startedAt": stamp(container.started_at), "finishedAt": stamp(self.now), "cause": cause}
        container.exits = [*container.exits[-1:], times | {"exitCode": 137, "containerID": f"test://{container.id}"}]
        for probe in container.probes:
            probe.truth = False
        self._lifecycle(pod, container, "ContainerDied")
        self._sync(pod)
        return self.at(self.now + 1 + 3 * self.random.random(), self._start, pod, container)

    def _sync(self, pod, kind="MODIFIED"):
        if pod.deleted or not self.is_up:
            return
        if (ready := all(container.ready for container in pod.containers)) != pod.ready:
            pod.ready, pod.ready_since = ready, self.now
        current = self.pod_json(pod)
        if (status := json.dumps(current["status"])) != pod.reported:
            pod.reported = status
            self.statuses.append((self.now, kind, current))
        for container in pod.containers:  # a sync probes each unready container at once
            for probe in container.probes:
                if probe.kind == "readiness" and container.started and not container.ready:
                    self._schedule(pod, container, probe, 0.01)

    def _schedule(self, pod, container, probe, delay):
        probe.turn += 1
        self.at(self.now + delay, self._probe, pod, container, probe, probe.turn)

    def _probe(self, pod, container, probe, turn):
        if turn != probe.turn or pod.deleted or not self.is_up:
            return
        self._schedule(pod, container, probe, probe.period + self.random.uniform(-0.02, 0.02))
        if container.id and probe.container_id != container.id:
            probe.container_id, probe.result, probe.on_hold = container.id, _INITIAL[probe.kind], False
            self._log_verdict(pod, probe)
        if (
            probe.on_hold
            or not container.running
            or container.flicker
            or container.started == (probe.kind == "startup")
        ):
            return
        passed = next(probe.plan, True)
        self.results.append((self.now, pod.uid, container.name, probe.kind, passed))
        if not passed:
            names = f'pod="default/{pod.name}" podUID="{pod.uid}" containerName="{container.name}"'
            output = 'output="HTTP probe failed with statuscode: 503"'
            self._say(1, "Probe failed", f'probeType="{probe.kind.capitalize()}" {names} {output}')
        self.counters[pod.uid, container.name, probe.kind, passed] += 1
        probe.streak, probe.last = probe.streak + 1 if probe.last == passed else 1, passed
        if probe.streak >= (probe.success_threshold if passed else probe.threshold):
            self._judge(pod, container, probe, passed)

    def _judge(self, pod, container, probe, passed):
        kills = probe.kind != "readiness" and not passed
        if kills or (probe.kind != "liveness" and probe.truth != passed):
            self.flips.append((self.now, pod.uid, container.name, probe.kind, "passed" if passed else "failed"))
        probe.truth = passed if not kills else probe.truth
        if kills or probe.kind == "startup":
            probe.on_hold, probe.streak = True, 0
        if probe.result == passed:
            return
        probe.result = passed
        self._log_verdict(pod, probe)
        if kills and not container.doomed_by:
            container.doomed_by = f"{probe.kind}_probe"
            names = f'pod="default/{pod.name}" podUID="{pod.uid}" containerName="{container.name}"'
            self._say(2, "Killing container with a grace period", names)
            self.at(self.now + 2, self._die, pod, container, container.doomed_by)
        self._sync(pod)

    def _log_verdict(self, pod, probe):
        if status := _VERDICTS[probe.kind][bool(probe.result)]:
            self._say(1, "SyncLoop (probe)", f'probe="{probe.kind}" status="{status}" pod="default/{pod.name}"')


def _spec(container):
    return {"name": container.name, "image": "shop:1"} | {
        f"{probe.kind}Probe": {
            "httpGet": {},
            "failureThreshold": probe.threshold,
            "successThreshold": probe.success_threshold,
            "periodSeconds": probe.period,
        }
        for probe in container.probes
    }


def _status(container):
    exits = list(container.exits)
    if container.running:
        state = {"running": {"startedAt": stamp(container.started_at)}}
    else:
        state = {"terminated": exits.pop()} if exits else {"waiting": {"reason": "ContainerCreating"}}
    status = {"name": container.name, "ready": container.ready, "started": container.started, "state": state}
    status |= {"restartCount": container.restarts, "lastState": {"terminated": exits[-1]} if exits else {}}
    return status | ({"containerID": f"test://{container.id}"} if container.id else {})


def plan(text):
    """`"SSFFFS"`"""
    return iter([letter == "S" for letter in text])


def random_plan(chance, good=(3, 25), bad=(1, 8), length=100_000):
    def spells():
        while True:
            yield from [True] * chance.randint(*good) + [False] * chance.randint(*bad)

    return itertools.islice(spells(), length)


def random_pod(name, chance, length=100_000):
    def own_plan(**shape):
        return random_plan(random.Random(chance.random()), length=length, **shape)

    def container(index):
        period = chance.choice([1, 2, 5])
        probes = [Probe("readiness", own_plan(), chance.choice([1, 2, 3, 5]), chance.choice([1, 1, 1, 2, 3]), period)]
        if chance.random() < 0.4:
            probes.append(Probe("liveness", own_plan(good=(10, 40), bad=(1, 4)), 3, 1, chance.choice([2, 5])))
        if chance.random() < 0.3:
            probes.append(Probe("startup", own_plan(good=(1, 1), bad=(0, 7)), 6))
        return Container(f"c{index}", probes)

    return Pod(name, [container(index) for index in range(chance.choice([1, 1, 1, 2, 3]))])
