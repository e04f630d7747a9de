"""Writes a large cluster's history straight into Kafka, stamped with the times that it is about."""

import itertools
import random
import time
from collections import defaultdict

from aiokafka import AIOKafkaProducer
from msgspec import json

from probewatch.adapters.kafka.producer import Message, partition_of
from probewatch.contracts.records import Change, Latency, ProbeSettings, Summary, key_of, with_id
from probewatch.contracts.states import PROGRESS_PREFIX, ClusterProgress, Progress, StateKey, WorkloadRecord, hash_of
from probewatch.contracts.times import hour_of, rfc3339, to_datetime
from probewatch.core.problems.retelling import Retelling

PODS_PER_NODE = 30
PODS_PER_WORKLOAD = 10
WORKLOADS_PER_NAMESPACE = 50
CHANGES_PER_DAY_AND_POD = 5.1  # So 150,000 pods make 10 million changes in 13 days, which is within the retention.
OUTAGES_PER_EPISODE = 0.005
EPISODE = (0, 20, 20.001, 50, 50.001)  # These are the seconds at which the changes of FAILS and RECOVERS come.
PROBES = {"readiness": ProbeSettings(handler="httpGet", port=8080, path="/ready")}
MESSAGE = 'Get "http://10.0.0.7:8080/ready": context deadline exceeded (Client.Timeout exceeded while awaiting headers)'


def _fields(model, **given):
    return json.decode(model(cluster="default", **given).encode())


def _change(kind, **given):
    return _fields(Change, kind=kind, time=to_datetime(0), **given)


_PROBE = {"container": "app", "probe": "readiness"}
_FAILURE = _PROBE | {"message": MESSAGE, "failure_class": "timeout", "probes": PROBES, "threshold": 3}
FOUND = [_change("found_ready", probed=True, duration_seconds=3600)]
FAILS = [
    _change("failing", failures=1, **_FAILURE),
    _change("failed", failures=3, **_FAILURE),
    _change("pod_unready", cause="readiness_probe", evidence=("container app is not passing its readiness probe",)),
]
RECOVERS = [_change("passed", failures=5, duration_seconds=30, **_PROBE), _change("pod_ready", duration_seconds=30)]
SUMMARY = _fields(
    Summary,
    hour=to_datetime(0),
    revision=1,
    final=True,
    container="app",
    probe="readiness",
    exact=True,
    failures=5,
    successes=355,
    errors=0,
    flakes=0,
    changes=2,
    restarts=0,
    state="passing",
    unready_seconds=30,
    observed_seconds=3600,
    classes={"timeout": 5},
    probes=PROBES,
    latency=Latency(calls=355, seconds=71, at_most={"0.25": 300, "0.5": 355}),
)


class Cluster:
    """A workload's pods are on different nodes."""

    def __init__(self, pods):
        self.pods = pods
        self.outages = []  # These are of the last `past`, each as one of its pods and its beginning.
        self._nodes = pods // PODS_PER_NODE
        self._workloads = pods // PODS_PER_WORKLOAD

    def place(self, pod):
        workload = pod % self._workloads
        return {
            "node": f"node-{pod // PODS_PER_NODE}",
            "namespace": f"team-{workload // WORKLOADS_PER_NAMESPACE}",
            "workload": f"Deployment/app-{workload}",
            "workload_revision": "5d8f7c9b6d",
            "pod": f"app-{workload}-5d8f7c9b6d-{pod // self._workloads}x2k4",
            "pod_uid": f"{pod:08x}-7c1e-4b6a-9f3d-0123456789ab",
        }

    def changes(self, pod, templates, at, offsets):
        place = self.place(pod)
        for template, offset in zip(templates, offsets, strict=False):
            when = at + offset
            place["episode_id"] = f"{pod:08x}{int(at):016x}" if template["probe"] else None
            yield "changes", when, template | place | {"time": rfc3339(to_datetime(when))}

    def past(self, changes, until, days=None):
        """Every pod is found, and then pods that are drawn at random fail for half a minute, one episode at a time.

        Now and then all pods of a workload fail together.
        """
        seconds = 86400 * (days or changes / self.pods / CHANGES_PER_DAY_AND_POD)
        start = until - 60 - seconds
        episodes = (changes - self.pods) // 5
        draw = random.Random(1)
        for pod in range(self.pods):
            yield from self.changes(pod, FOUND, start, [0])
        busy_until = [start] * self.pods
        episode = 0
        self.outages = []
        while episode < episodes:
            at = start + 1 + seconds * episode / episodes
            first = draw.randrange(self.pods)
            is_outage = draw.random() < OUTAGES_PER_EPISODE
            if is_outage:
                self.outages.append((first, at + EPISODE[2]))
            for pod in range(first % self._workloads, self.pods, self._workloads) if is_outage else [first]:
                episode += 1
                if busy_until[pod] < at:
                    busy_until[pod] = at + EPISODE[-1]
                    yield from self.changes(pod, FAILS + RECOVERS, at, EPISODE)
                    yield "summaries", at, SUMMARY | self.place(pod) | {"hour": rfc3339(to_datetime(hour_of(at)))}

    def controllers(self):
        for workload in range(self._workloads):
            place = self.place(workload)
            names = {"cluster": "default", "namespace": place["namespace"], "workload": place["workload"]}
            key = StateKey("default", "workload", place["namespace"], place["workload"])
            yield key, WorkloadRecord(**names, wanted=PODS_PER_WORKLOAD, ready=PODS_PER_WORKLOAD)

    def storm(self, templates, at):
        """Every pod, node by node. Their probes' calls are spread over one period of 10 s."""
        for pod in range(self.pods):
            yield from self.changes(pod, templates, at + 10 * pod / self.pods, (0, 0.001, 0.002))


def states_of(retelling, changes):
    """The states that the compactor would have published after these changes of `Cluster`."""
    updates = (retelling.apply(Change.model_validate(fields)) for _, _, fields in changes)
    return {key: record for key, record, _ in updates}.items()


class StatesWriter:
    """Stands in for the compactor's side of `states`, with one partition."""

    def __init__(self, topics):
        self._topics = topics
        self._retelling = Retelling()
        self._hashes = {}
        self._digest = 0

    def write(self, changes):
        changes = iter(changes)
        while some := list(itertools.islice(changes, 3000)):
            self.publish(states_of(self._retelling, some))

    def publish(self, states=()):
        """With no states, it only keeps them fresh."""
        messages = []
        for key, record in states:
            message = Message("states", key.encode(), json.encode(record), 0)
            self._digest ^= self._hashes.get(key, 0)
            self._hashes[key] = hash_of(message.key, message.value)
            self._digest ^= self._hashes[key]
            messages.append(message)
        progress = Progress(1, time.time(), {"default": ClusterProgress(f"{self._digest:x}", time.time())})
        self._topics.send_messages([*messages, Message("states", PROGRESS_PREFIX + b"0", json.encode(progress), 0)])


async def write(settings, partitions, records):
    """Returns how many it has written."""
    count = 0
    records = iter(records)
    async with AIOKafkaProducer(
        bootstrap_servers=settings.kafka, compression_type="zstd", max_batch_size=900_000
    ) as out:
        while some := list(itertools.islice(records, 3000)):
            batches = defaultdict(out.create_batch)
            count = count + len(some)
            for topic, at, fields in some:
                key = key_of(fields["cluster"], fields["namespace"], fields["pod"])
                batch = batches[topic, partition_of(key, partitions)]
                assert batch.append(key=key, value=with_id(json.encode(fields))[1], timestamp=int(at * 1000))
            sent = [await out.send_batch(each, settings.topic(to[0]), partition=to[1]) for to, each in batches.items()]
            for each in sent:
                await each
    return count
