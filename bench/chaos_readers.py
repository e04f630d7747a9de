"""The part of chaos that concerns the present: lost topics, a hung API server, and readers that forget all.

Each cluster has a pod that is broken from the start until the readers have been compared. No sure answer may leave it
out, and in the end every reader must name just the pods that the model has unready.
"""

import itertools
import json
import re
import time
from contextlib import suppress
from urllib.request import urlopen

from bench import chaos_incidents
from tests.model.pods import Container, Pod, Probe
from tests.servers.programs import free_port
from tests.support.commands import probewatch
from tests.support.topics import Topics
from tests.support.waiting import until

FAULTS = (
    *("cut changes", "cut states", "recreate states", "hang api"),
    *("forget alerter", "forget correlator", "forget serve"),
)
BROKEN = "broken"
READERS = ("alerter", "correlator", "publisher", "serve")


class TopicsWithArchive(Topics):
    """It remembers what it has cut from `changes`, so that the judge still sees everything."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.cut = []

    def stored(self, topic):
        return (self.cut if topic == "changes" else []) + super().stored(topic)

    def cut_changes(self):
        records = super().stored("changes")
        self.expire("changes", {each.partition: each.offset + 1 for each in records})
        self.cut += records

    def forget(self, topic, prefix):
        """Deletes a service's snapshots."""
        for partition, key in {(each.partition, each.key) for each in self.stored(topic)}:
            if key.startswith(prefix):
                self.send(topic, None, key=key, partition=partition)


class ReaderChaos:
    """The alerter of the second cluster is the one that forgets, since a receiver could then miss an alert's end."""

    def __init__(self, chaos):
        self.chaos = chaos
        self.topics = chaos.topics
        self.history = chaos.services.folder / "history.sqlite"
        self.ports = {name: free_port() for name in ("serve", *(cluster.name for cluster in chaos.clusters))}
        self.broken = []
        self.sure_answers = 0
        self.is_judging = False

    def listen(self, name):
        return {"listen": f"127.0.0.1:{self.ports[name]}"}

    def break_pods(self):
        for cluster in self.chaos.clusters:
            plan = itertools.chain([True] * 3, itertools.repeat(False))
            pod = Pod(BROKEN, [Container("app", [Probe("readiness", plan)])])
            kubelet = next(iter(cluster.nodes.values())).kubelet
            self.broken.append(cluster.call(lambda kubelet=kubelet, pod=pod: kubelet.add(pod)))
        until(
            lambda: all(BROKEN in self.by_server(each)[0] for each in self.chaos.clusters), "the broken pods", every=1
        )
        self.is_judging = True

    def mend_pods(self):
        self.is_judging = False
        for pod in self.broken:
            pod.containers[0].probes[0].plan = iter(())

    def inflict(self, fault):
        chaos = self.chaos
        if fault == "cut changes":
            self._while_down([process for name in READERS for process in chaos.running[name]], self._cut_unread)
        elif fault == "cut states":
            self.topics.expire("states")
        elif fault == "recreate states":
            self.topics.recreate("states")
        elif fault == "hang api":
            chaos.clusters[0].hangs_until = time.time() + chaos.chance.uniform(5, 35)
        elif fault == "forget alerter":
            self._while_down(chaos.running["alerter"][1:], lambda: self.topics.forget("service-state", b"alerter:west"))
        elif fault == "forget correlator":
            self._while_down(chaos.running["correlator"], lambda: self.topics.forget("correlator-state", b"fold"))
        else:
            files = self.history.parent.glob(f"{self.history.name}*")
            self._while_down(chaos.running["serve"], lambda: [each.unlink() for each in files])

    def _cut_unread(self):
        time.sleep(3)  # Pods go on changing, and nobody reads of it.
        self.topics.cut_changes()

    def _while_down(self, processes, action):
        for process in processes:
            self.chaos.thaw(process)
            process.kill()
        action()
        for process in processes:
            process.start()

    def pass_time(self):
        for cluster in self.chaos.clusters if self.is_judging else ():
            pods, is_sure = self.by_server(cluster)
            assert BROKEN in pods or not is_sure, f"serve is sure that {cluster.name} has only {pods}"
            assert not any(name.startswith("steady") for name in pods), pods
            self.sure_answers += is_sure

    def _get(self, name, path):
        with suppress(OSError), urlopen(f"http://127.0.0.1:{self.ports[name]}{path}", timeout=5) as reply:
            return reply.read().decode()
        return ""

    def by_server(self, cluster):
        reply = json.loads(self._get("serve", f"/api/v1/problems?cluster={cluster.name}") or "null")
        return (_unready(reply["items"]), not reply["basis"]["unsure"]) if reply else (set(), False)

    def _views_of(self, cluster):
        status = probewatch("status", cluster=cluster.name, output="json", **self.topics.options)
        series = r'^probewatch_open_problems\{.*condition="unready".*pod="([^"]*)"'
        of_correlator = chaos_incidents.problems(self.topics, cluster.name, time.time())
        pods, is_sure = self.by_server(cluster)
        return {
            "status": _unready(map(json.loads, status.stdout.splitlines())),
            "serve": pods if is_sure else None,
            "alerter": set(re.findall(series, self._get(cluster.name, "/metrics"), re.MULTILINE)),
            "correlator": _unready(each.model_dump() for each in of_correlator),
        }

    def check_agreement(self):
        """Call it when the model has only the broken pods unready."""
        views = {}

        def agree():
            self.chaos.pass_time(1)
            views.update({cluster.name: self._views_of(cluster) for cluster in self.chaos.clusters})
            return all(pods == {BROKEN} for of_cluster in views.values() for pods in of_cluster.values())

        try:
            until(agree, "every reader to agree with the model", 120)
        except BaseException:
            print("The readers have:", views)
            raise


def _unready(problems):
    """A loop of kills and flapping stay problems for a while after the pod is ready."""
    return {pod for each in problems if each["reason"] == "readiness_probe" for pod in each["pods"]}
