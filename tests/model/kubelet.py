"""A model of the kubelet's prober. It shows a log, counters and pod status, and keeps the truth beside them.

The rules are those of the kubelet's probe worker. `detailed` adds what makes a real log harder to read: sandboxes,
verdicts that are logged a moment late or about a dead container, and containers that are replaced within one sync.
"""

import heapq
import itertools
import json
import random
from collections import Counter
from datetime import UTC, datetime

from tests.model.pods import ERROR, RESTARTING_ALL, TIMEOUT, pod_object, stamp

_INITIAL = {"readiness": False, "liveness": True, "startup": None}
_VERDICTS = {"readiness": ("not ready", "ready"), "liveness": ("unhealthy", ""), "startup": ("unhealthy", "started")}
_OUTPUTS = {False: "HTTP probe failed with statuscode: 503", TIMEOUT: "dial tcp 10.1.0.1:80: i/o timeout"}


class Kubelet:
    def __init__(self, now, node="node-a", verbosity=2, seed=0, version=34, detailed=False):
        self.now = now
        self.node = node
        self.verbosity = verbosity
        self.random = random.Random(seed)
        self.version = version
        self.detailed = detailed
        self.started_at = now - 3600
        self.is_up = True
        self.pods = {}
        self.counters = Counter()
        # The reader drains these two.
        self.log = []
        self.statuses = []
        # These five are the truth.
        self.results = []
        self.flips = []
        self.restarts = []
        self.deaths = []
        self.flips_of_the_dead = []  # A call that was under way gave the verdict. It may be told, but need not be.
        self._timers = []
        self._numbers = itertools.count(1)
        self._verdicts_logged_until = 0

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
        pod.uid = f"{pod.name}-{self.random.getrandbits(32):08x}"
        pod.created_at = self.now
        pod.ready_since = self.now
        pod.address = f"10.1.{number // 250 % 250}.{number % 250 + 1}"
        self.pods[pod.uid] = pod
        self.say(2, "SyncLoop ADD", f'source="api" pods=["default/{pod.name}"]')
        self._sync(pod, "ADDED")
        self._note_truth(pod)
        if self.detailed:
            self.at(self.now + 0.4, self._log_container, pod, f"sandbox-{pod.uid}", "ContainerStarted")
        for container in pod.containers:
            self.at(self.now + 0.5 + self.random.random(), self._start, pod, container)
            for probe in container.probes:
                self._schedule(pod, container, probe, self.random.random() * probe.period)
        return pod

    def terminate(self, pod, grace):
        """Liveness and startup probes stop at once. Readiness probes go on until the containers end."""
        pod.terminating_since = self.now
        for container in pod.containers:
            container.counts_as_started = True
            self._log_kill(pod, container)
            self.at(self.now + grace, self._die, pod, container, "deleted")
        self._drop_counters(pod, "liveness", "startup")
        self._note_truth(pod)
        self._sync(pod)
        self.at(self.now + grace + 1, self.delete, pod)

    def delete(self, pod):
        if not pod.deleted:
            pod.deleted = True
            del self.pods[pod.uid]
            self.statuses.append((self.now, "DELETED", self.pod_json(pod)))
            self._drop_counters(pod, *_INITIAL)

    def crash(self, pod, container):
        if container.running and not container.doomed_by and self.is_up:
            self._die(pod, container, "exited")

    def restart_all_containers(self, pod):
        """What a restart rule can do from 1.35 on."""
        if self.is_up and all(container.running and not container.doomed_by for container in pod.containers):
            for container in pod.containers:
                self._log_kill(pod, container)
                self._die(pod, container, "all_containers_restarted")

    def restart(self, down_for):
        self.is_up = False
        self.at(self.now + down_for, self._boot)

    def take_own_verdicts_as_truth(self):
        for pod in self.pods.values():
            for container in pod.containers:
                for probe in container.probes:
                    probe.truth &= container.passes(probe.kind)
            self._note_truth(pod)

    def page(self):
        lines = [
            f'prober_probe_total{{container="{container}",namespace="default",pod="{self.pods[uid].name}",'
            f'pod_uid="{uid}",probe_type="{kind.capitalize()}",'
            f'result="{"successful" if passed else "failed"}"}} {count}'
            for (uid, container, kind, passed), count in self.counters.items()
        ]
        return "\n".join([*lines, f"process_start_time_seconds {self.started_at}", ""])

    def pod_json(self, pod):
        return pod_object(pod, self.node, next(self._numbers))

    def say(self, level, message, fields=""):
        if level <= self.verbosity and self.is_up:
            header = datetime.fromtimestamp(self.now, UTC).strftime("I%m%d %H:%M:%S.%f")
            self.log.append((self.now, f'{header}      82 kubelet.go:1] "{message}" {fields}'))

    def _log_container(self, pod, container_id, kind):
        event = json.dumps({"ID": pod.uid, "Type": kind, "Data": container_id}, separators=(",", ":"))
        self.say(2, "SyncLoop (PLEG): event for pod", f'pod="default/{pod.name}" event={event}')

    def _log_kill(self, pod, container):
        self.say(2, "Killing container with a grace period", _names(pod, container))

    def _drop_counters(self, pod, *kinds):
        for key in [key for key in self.counters if key[0] == pod.uid and key[2] in kinds]:
            del self.counters[key]

    def _note_truth(self, pod):
        for each in (pod, *pod.containers):
            if each.noted[1] != each.truly_ready:
                each.noted = (self.now, each.truly_ready)

    def _boot(self):
        self.is_up = True
        self.started_at = self.now
        self.counters.clear()
        self.say(0, "Kubelet version", f'kubeletVersion="v1.{self.version}.0"')
        names = json.dumps([f"default/{pod.name}" for pod in self.pods.values()], separators=(",", ":"))
        self.say(2, "SyncLoop ADD", f'source="api" pods={names}')
        for pod in self.pods.values():
            for container in pod.containers:
                if self.detailed and container.running:
                    self._log_container(pod, container.id, "ContainerStarted")
                container.flicker = container.running and self.version < 35
                for probe in container.probes:
                    probe.last = None
                    probe.streak = 0
                    probe.is_cached = False
                    probe.on_hold = False
                    if self.version < 35:  # A later kubelet goes on from the verdicts in the pod's status.
                        probe.container_id = None
                    self._schedule(pod, container, probe, 1 + self.random.random() * probe.period)
            self.at(self.now + 0.7, self._sync, pod)
            self.at(self.now + 0.9, self._end_flicker, pod)

    def _end_flicker(self, pod):
        for container in pod.containers:
            container.flicker = False
        self._sync(pod)

    def _start(self, pod, container):
        sidecars = [each for each in pod.containers if each.sidecar and each is not container]
        if not self.is_up or (container.id is None and not all(each.started for each in sidecars)):
            if not pod.deleted:
                self.at(self.now + 2, self._start, pod, container)
        elif not pod.deleted and pod.terminating_since is None:
            if container.id:
                container.restarts += 1
                self.restarts.append((self.now, pod.uid, container.name, container.exits[-1]["cause"]))
            container.id = f"c{next(self._numbers)}"
            container.started_at = self.now
            container.running = True
            self._log_container(pod, container.id, "ContainerStarted")
            self._note_truth(pod)
            self._sync(pod)

    def _die(self, pod, container, cause):
        if not self.is_up:
            self.at(self.now + 2, self._die, pod, container, cause)
            return
        if pod.deleted or not container.running:
            return
        was_started = container.started
        container.running = False
        container.doomed_by = None
        container.flicker = container.counts_as_started = False
        ended = {"startedAt": stamp(container.started_at), "finishedAt": stamp(self.now)}
        ended["containerID"] = f"test://{container.id}"
        if cause == "all_containers_restarted":  # The kubelet makes this record up, and gives it no times.
            ended = {"reason": RESTARTING_ALL}
        container.exits = [*container.exits[-1:], ended | {"exitCode": 137, "cause": cause}]
        for probe in container.probes:
            probe.truth = False
        self.deaths.append((self.now, pod.uid, container.name))
        self._log_container(pod, container.id, "ContainerDied")
        self._note_truth(pod)
        if self.detailed and cause.endswith("_probe") and pod.terminating_since is None and self.random.random() < 0.5:
            # Status never shows it stopped. From 1.35, the replacement then inherits `started`.
            has_startup_probe = any(probe.kind == "startup" for probe in container.probes)
            container.counts_as_started = self.version >= 35 and was_started and has_startup_probe
            self._start(pod, container)
        else:
            self._sync(pod)
            self.at(self.now + 1 + 3 * self.random.random(), self._start, pod, container)

    def _sync(self, pod, kind="MODIFIED"):
        if pod.deleted or not self.is_up:
            return
        if (ready := all(container.ready for container in pod.containers)) != pod.ready:
            pod.ready = ready
            pod.ready_since = self.now
        status = repr([pod.terminating_since, *((c.id, c.running, c.started, c.ready) for c in pod.containers)])
        if status != pod.reported:
            pod.reported = status
            self.statuses.append((self.now, kind, self.pod_json(pod)))
        for container in pod.containers:  # A sync probes each unready container at once.
            for probe in container.probes:
                if probe.kind == "readiness" and container.started and not container.ready:
                    self._schedule(pod, container, probe, 0.01)

    def _schedule(self, pod, container, probe, delay):
        probe.turn += 1
        self.at(self.now + delay, self._take_turn, pod, container, probe, probe.turn)

    def _take_turn(self, pod, container, probe, turn):
        has_stopped = pod.deleted or (pod.terminating_since is not None and probe.kind != "readiness")
        if turn != probe.turn or has_stopped or not self.is_up:
            return
        if self.now < probe.busy_until:
            self.at(probe.busy_until + 0.001, self._take_turn, pod, container, probe, turn)
            return
        self._schedule(pod, container, probe, probe.period + self.random.uniform(-0.02, 0.02))
        was_started = container.started
        if container.id and probe.container_id != container.id:
            probe.container_id = container.id
            probe.on_hold = False
            probe.is_cached = False
            if probe.kind == "startup" and container.counts_as_started:
                container.counts_as_started = False
                self.at(self.now + 0.01, self._sync, pod)
            else:
                was_started = None
            self._set_result(pod, probe, _INITIAL[probe.kind])
        if self.detailed and container.id and not container.running and not probe.on_hold:
            self._set_result(pod, probe, False)
        is_started = container.started if was_started is None else was_started
        if probe.on_hold or not container.running or container.flicker or is_started == (probe.kind == "startup"):
            return
        if self.now - container.started_at >= probe.initial_delay:
            self._call(pod, container, probe)

    def _call(self, pod, container, probe):
        outcome = next(probe.plan, True)
        call = (pod, container, probe, outcome, container.id, self.started_at)
        if outcome == TIMEOUT or probe.slowness:
            share = 1 if outcome == TIMEOUT else probe.slowness * self.random.random()
            probe.busy_until = self.now + share * probe.timeout
            self.at(probe.busy_until, self._finish_call, *call)
        else:
            self._finish_call(*call)

    def _finish_call(self, pod, container, probe, outcome, container_id, kubelet_started_at):
        has_stopped = pod.deleted or (pod.terminating_since is not None and probe.kind != "readiness")
        if has_stopped or not self.is_up or kubelet_started_at != self.started_at:
            return
        is_alive = container.running and container.id == container_id
        names = f'probeType="{probe.kind.capitalize()}" {_names(pod, container)}'
        if outcome == ERROR:
            self.say(0, "Probe errored", f'err="exec: no such file" {names}')
            return
        passed = outcome is True and is_alive
        self.results.append((self.now, pod.uid, container.name, probe.kind, passed))
        if passed:
            self.say(3, "Probe succeeded", names)
        else:
            output = _OUTPUTS[outcome] if is_alive else "read tcp 10.1.0.1:80: connection reset by peer"
            self.say(1, "Probe failed", f'{names} output="{output}"')
        self.counters[pod.uid, container.name, probe.kind, passed] += 1
        probe.streak = probe.streak + 1 if probe.last == passed else 1
        probe.last = passed
        if probe.streak >= (probe.success_threshold if passed else probe.threshold):
            self._judge(pod, container, probe, passed, is_alive)

    def _judge(self, pod, container, probe, passed, is_alive):
        kills = probe.kind != "readiness" and not passed
        flip = (self.now, pod.uid, container.name, probe.kind, "passed" if passed else "failed")
        if is_alive:
            if kills or (probe.kind != "liveness" and probe.truth != passed):
                self.flips.append(flip)
            probe.truth = passed
        elif kills or probe.result:
            self.flips_of_the_dead.append(flip)
        if kills or probe.kind == "startup":
            probe.on_hold = True
            probe.streak = 0
        self._note_truth(pod)
        if not self._set_result(pod, probe, passed):
            return
        if kills and is_alive and not container.doomed_by:
            container.doomed_by = f"{probe.kind}_probe"
            self._after_verdicts(self._log_kill, pod, container)
            self.at(self.now + 2, self._die, pod, container, container.doomed_by)
        self._after_verdicts(self._sync, pod)

    def _set_result(self, pod, probe, result):
        """Returns whether it is news to the kubelet."""
        if probe.is_cached and probe.result == result:
            return False
        probe.result = result
        probe.is_cached = True
        status = "" if self.detailed and result is None else _VERDICTS[probe.kind][bool(result)]
        if status or probe.kind == "startup":
            if self.detailed:  # One loop logs all verdicts, in order, and it can be busy.
                delay = 0.4 * self.random.random() if self.random.random() < 0.05 else 0.001
                self._verdicts_logged_until = max(self._verdicts_logged_until, self.now + delay)
            fields = f'probe="{probe.kind}" status="{status}" pod="default/{pod.name}"'
            self._after_verdicts(self.say, 1, "SyncLoop (probe)", fields)
        return True

    def _after_verdicts(self, action, *arguments):
        if self.detailed:
            self.at(self._verdicts_logged_until, action, *arguments)
        else:
            action(*arguments)


def _names(pod, container):
    return f'pod="default/{pod.name}" podUID="{pod.uid}" containerName="{container.name}"'
