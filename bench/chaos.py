"""Breaks a whole pipeline at random, then checks that nothing was lost, invented or counted twice.

python -m bench.chaos --seed 1 --faults 100
"""

import argparse
import json
import random
import signal
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path

from bench import chaos_alerts, chaos_incidents, chaos_outages, chaos_readers
from bench.simulated_cluster import SimulatedCluster
from probewatch.client import Client
from probewatch.contracts.batches import Batch, decode_input
from probewatch.contracts.times import rfc3339, to_datetime
from probewatch.core.ledger.fold import Fold
from probewatch.core.ledger.policy import Policy
from tests.model.pods import Container, Pod, Probe
from tests.model.random_pods import random_plan
from tests.model.simulation import latest
from tests.servers.alerts import Alertmanager, Receiver
from tests.servers.chat import ChatServer
from tests.servers.kafka import Kafka
from tests.servers.receivers import Receivers
from tests.servers.redis import Redis
from tests.support.commands import Services, pick
from tests.support.topics import POISON
from tests.support.waiting import until

NODES = ("node-a", "node-b")
SERVICES = ("agent", "collector", "compactor", "correlator", "view", "alerter", "publisher", "serve")
FAULTS = (
    *(f"kill {name}" for name in SERVICES),
    *("stop agent", "stop compactor", "restart kafka", "restart redis", "add worker", "remove worker"),
    *("stop alerter", "stop correlator", *chaos_alerts.FAULTS, *chaos_readers.FAULTS, *chaos_outages.FAULTS),
)
MOST_WORKERS = 3


class Chaos:
    def __init__(self, seed, kafka, redis, services, alert_servers, chats):
        self.chance = random.Random(seed)
        self.servers = {"kafka": kafka, "redis": redis}
        self.services = services
        self.topics = chaos_readers.TopicsWithArchive(kafka, partitions=4)
        self.redis = redis
        self.clusters = [SimulatedCluster(services.folder, name, NODES, seed) for name in ("east", "west")]
        self.running = defaultdict(list)
        self.frozen = {}
        common = self.topics.options | {"snapshot_interval": 3}
        east = self.clusters[0].options
        self.outages = chaos_outages.OutageChaos(self.chance, self.clusters[0], chats)
        routes = [*self.outages.routes, {"to": "webhook_0"}]
        self.alerts = chaos_alerts.AlertChaos(self.chance, self.topics, self.clusters[0], *alert_servers, routes)
        self.alerts.options |= self.outages.options
        self.readers = chaos_readers.ReaderChaos(self)
        self.add_worker()
        self.add_worker()
        for _ in range(2):
            correlator = self.topics.stage("correlator", services, snapshot_interval=3, session_timeout=4)
            self.running["correlator"].append(correlator)
        for cluster in self.clusters:
            for node in NODES:
                self.start("agent", **cluster.agent_options(node), **self.topics.options)
        self.start("view", redis=redis.url, **self.topics.options)
        of_alerters = common | {"per_pod_metrics": True}
        self.start("alerter", cluster="east", **self.alerts.options, **self.readers.listen("east"), **of_alerters)
        self.start("alerter", cluster="west", **self.readers.listen("west"), **of_alerters)
        self.start("serve", history_file=self.readers.history, **self.readers.listen("serve"), **self.topics.options)
        self.start("publisher", **east, **common)
        until(lambda: len(self.topics.changes("gap", cause="no_saved_state")) == 4, "the agents", 120, every=1)
        until(lambda: len({record.key for record in self.topics.stored("readiness")}) == 4, "their snapshots", every=1)
        self.start("collector", **east, **self.topics.options)
        for cluster, kubelet in self.kubelets():
            for index in range(6):
                cluster.call(lambda kubelet=kubelet, index=index: kubelet.add(self.pod(f"{kubelet.node}-{index}")))
        self.alerts.add_steady_pods()
        self.outages.begin()
        self.readers.break_pods()

    def kubelets(self):
        return [(cluster, node.kubelet) for cluster in self.clusters for node in cluster.nodes.values()]

    def pod(self, name):
        readiness = Probe("readiness", random_plan(random.Random(self.chance.random())))
        liveness = Probe("liveness", random_plan(random.Random(self.chance.random()), (10, 40), (1, 3)), period=2)
        return Pod(name, [Container("app", [readiness, liveness])])

    def start(self, name, **options):
        self.running[name].append(self.services.start(name, **options))

    def add_worker(self):
        self.running["compactor"].append(self.topics.compactor(self.services, snapshot_interval=3, session_timeout=4))

    def inflict(self, fault):
        verb, name = fault.split()
        workers = self.running["compactor"]
        if fault in chaos_alerts.FAULTS:
            self.alerts.inflict(fault)
        elif fault in chaos_readers.FAULTS:
            self.readers.inflict(fault)
        elif fault in chaos_outages.FAULTS:
            self.outages.replace_pods()
        elif verb == "restart":
            self.servers[name].kill()
            self.servers[name].start()
        elif (verb == "add" and len(workers) < MOST_WORKERS) or (verb == "remove" and len(workers) == 1):
            self.add_worker()
        elif name == "worker":
            leaving = workers.pop(self.chance.randrange(len(workers)))
            self.thaw(leaving)
            leaving.terminate()
        elif verb == "stop":
            victim = self.chance.choice(self.running[name])
            victim.process.send_signal(signal.SIGSTOP)
            # This outlasts a compactor's session, so that Kafka moves its partitions.
            self.frozen[victim] = time.time() + self.chance.uniform(5, 15)
        else:
            victim = self.chance.choice(self.running[name])
            victim.kill()
            victim.start()

    def thaw(self, process):
        if self.frozen.pop(process, None):
            process.process.send_signal(signal.SIGCONT)

    def pass_time(self, seconds):
        time.sleep(seconds)
        self.alerts.pass_time()
        self.readers.pass_time()
        for process in [process for process, due in self.frozen.items() if due < time.time()]:
            self.thaw(process)
        for process in (process for each in self.running.values() for process in each if not process.is_running()):
            code = process.process.returncode
            last_line = process.output().splitlines()[-1:]
            print(f"{process.log.name} exited by itself with {code}, and is restarted: {last_line}")
            process.start()

    def calm(self):
        for process in list(self.frozen):
            self.thaw(process)
        self.outages.check_and_mend(self.alerts, self.pass_time)
        for _, kubelet in self.kubelets():
            mended = (
                pod for pod in kubelet.pods.values() if pod.name not in (*self.alerts.lasting, chaos_readers.BROKEN)
            )
            for probe in (probe for pod in mended for probe in pod.containers[0].probes):
                probe.plan = iter(())
        until(lambda: self.pass_time(1) or not self.alerts.still_failing, "each lasting problem to page", 180)
        self.readers.check_agreement()
        until(
            lambda: self.pass_time(1) or self.alerts.has_paged_for(chaos_readers.BROKEN), "the broken pod to page", 60
        )
        self.alerts.check_never_resolved(chaos_readers.BROKEN)
        self.readers.mend_pods()
        pods = [(cluster.name, pod) for cluster, kubelet in self.kubelets() for pod in kubelet.pods.values()]
        pods = [(cluster, pod) for cluster, pod in pods if pod.terminating_since is None]

        def settled():
            self.pass_time(1)
            quiet = all(pod.ready and not pod.containers[0].doomed_by for _, pod in pods)
            return quiet and all(Client(self.redis.url, name).pod("default", pod.name).ready for name, pod in pods)

        until(settled, "every pod to be ready in the cluster-wide view", 180)
        try:
            until(lambda: self.pass_time(1) or self.told_flips() == self.true_flips(), "the true changes", 120)
        finally:
            self.print_differences()
        patience = max(0, self.alerts.loops_end_at() - time.time()) + 60 + self.alerts.time_for_leftovers()
        began_to_wait_at = time.time()
        try:
            until(lambda: self.pass_time(1) or self.alerts.has_settled(), "every alert to fire and resolve", patience)
        finally:
            if not self.alerts.has_settled():
                print(
                    "Due:", self.alerts.due_alerts(), self.alerts.by_alertmanager(), self.alerts.by_webhook(), sep="\n"
                )
        self.seconds_to_resolve = round(time.time() - began_to_wait_at)
        self.seconds_for_loops = round(max(0, self.alerts.loops_end_at() - began_to_wait_at))
        for agent in self.running["agent"]:  # A clean stop sends the last counts.
            assert agent.terminate() == 0
        self.running["agent"].clear()
        for cluster, kubelet in self.kubelets():
            end = Batch(
                cluster=cluster.name,
                node=kubelet.node,
                source="collector",
                epoch="end",
                sequence=1,
                watermark=0,
                end=True,
            )
            self.topics.send("transitions", end)

    def true_flips(self):
        flips = defaultdict(list)
        for cluster, kubelet in self.kubelets():
            for _, uid, _, probe, kind in kubelet.flips:
                flips[cluster.name, uid, probe].append(kind)
        return flips

    def told_flips(self):
        flips = defaultdict(list)
        for change in self.topics.changes("failed", "passed"):
            if change["node"].startswith(chaos_alerts.ODD_NODE):
                continue
            kinds = flips[change["cluster"], change["pod_uid"], change["probe"]]
            # A pod that begins while the API server hangs has no spec, so its first pass is only presumed.
            if not kinds and (change["probe"], change["kind"], change["presumed"]) == ("readiness", "failed", True):
                kinds.append("passed")
            kinds.append(change["kind"])
        return flips

    def print_differences(self):
        told = self.told_flips()
        for (cluster, uid, probe), kinds in self.true_flips().items():
            if told[cluster, uid, probe] != kinds:
                flips = (flip for _, kubelet in self.kubelets() for flip in kubelet.flips if flip[1] == uid)
                print(f"The truth of {cluster} {uid} {probe}:", *((rfc3339(to_datetime(f[0])), *f[3:]) for f in flips))
                print("Told:", *map(json.dumps, self.topics.changes(pod_uid=uid)), sep="\n")

    def outputs(self):
        return {record["id"]: record for topic in ("changes", "summaries") for record in self.topics.records(topic)}

    def pure_fold(self):
        folds = defaultdict(Fold)
        expected = {}
        for record in (each for each in self.topics.stored("transitions") if each.key != POISON):
            for output in folds[record.partition].apply(decode_input(record.value), record.time, Policy()):
                expected[output.id] = json.loads(output.encode())
        return expected

    def check(self):
        until(
            lambda: self.pass_time(1) or self.outputs() == self.pure_fold(), "the outputs to equal the pure fold", 120
        )
        outputs = list(self.outputs().values())
        told = Counter()
        true = Counter()
        for summary in latest(pick(outputs, schema="summary.v1")):
            told[summary["cluster"], summary["pod_uid"], summary["probe"]] += summary["failures"]
        for cluster, kubelet in self.kubelets():
            true.update((cluster.name, uid, probe) for _, uid, _, probe, passed in kubelet.results if not passed)
        assert +told == true, (told - true, true - told)
        assert self.told_flips() == self.true_flips()
        stored = sum(each.key != POISON for topic in ("changes", "summaries") for each in self.topics.stored(topic))
        changes = sum(map(len, self.true_flips().values()))
        return (
            {
                "records": len(outputs),
                "repeats": stored - len(outputs),
                "probe_changes": changes,
                "failures": true.total(),
                "sure_answers": self.readers.sure_answers,
                "seconds_to_resolve": self.seconds_to_resolve,
                "seconds_for_loops_to_end": self.seconds_for_loops,
            }
            | self.alerts.check()
            | chaos_incidents.check(self.topics, lambda: self.pass_time(1))
        )


def run(seed, faults):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pw-")))
        paged = stack.enter_context(Receiver())
        receivers = stack.enter_context(Receivers())
        alertmanager = stack.enter_context(Alertmanager(folder, paged.url))
        kafka, redis, services = (stack.enter_context(each(folder)) for each in (Kafka, Redis, Services))
        chats = [stack.enter_context(ChatServer()) for _ in range(len(chaos_outages.TEAMS) + 1)]
        chaos = Chaos(seed, kafka, redis, services, (alertmanager, paged, receivers), chats)
        rounds = (chaos.chance.sample(FAULTS, len(FAULTS)) for _ in range(faults // len(FAULTS) + 1))
        for fault in [fault for each in rounds for fault in each][:faults]:
            chaos.pass_time(chaos.chance.uniform(0.5, 4))
            print(rfc3339(to_datetime(time.time())), fault, flush=True)
            chaos.inflict(fault)
        chaos.calm()
        return chaos.check() | {"seed": seed, "faults": faults}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=100)
    print("It held:", json.dumps(run(**vars(parser.parse_args()))))
