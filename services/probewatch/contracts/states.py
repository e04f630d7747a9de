"""The records of `states`, which say how things are now.

Their times are Unix seconds by Kafka's clock, whatever a node's own clock says. A field that has its default is left
out. They are msgspec structs, because a reader decodes one for every pod of a cluster each time that it starts.
"""

from hashlib import blake2b
from typing import Annotated, NamedTuple
from urllib.parse import unquote

from msgspec import Meta, Struct, json

from probewatch.contracts.text import percent_encoded
from probewatch.contracts.times import LATEST_TIME

Time = Annotated[float, Meta(ge=0, le=LATEST_TIME)]
Annotations = Annotated[dict[str, str] | None, Meta(description="Those that begin with probewatch/, as they are.")]
KINDS = ("pod", "node", "workload")
PROGRESS_PREFIX = b"progress-"


class Trouble(Struct, gc=False, omit_defaults=True):
    """One thing that is wrong with a pod or a node, or that was a short while ago."""

    kind: Annotated[str, Meta(description="The condition. Readers must accept kinds that they do not know.")]
    since: Time
    changed_at: Annotated[Time, Meta(description="When the latest change that began it happened.")]
    learnt_at: Annotated[Time, Meta(description="When the report of that change reached Kafka.")]
    reason: Annotated[str | None, Meta(description="Without one, it does not make the pod a problem.")] = None
    due_at: Annotated[Time, Meta(description="Before this it is only part of a start.")] = 0
    ended_at: Time | None = None
    verdict_at: Annotated[Time | None, Meta(description="A rule's `for` runs from here, instead of `since`.")] = None
    container: str | None = None
    probe: str | None = None
    presumed: bool = False
    cordoned: Annotated[bool, Meta(description="The node had been cordoned when it stopped being ready.")] = False
    message: Annotated[str | None, Meta(description="The probe's or Kubernetes' own words.")] = None
    evidence: str | None = None
    description: Annotated[str | None, Meta(description="The change in words, unless `evidence` says it.")] = None
    failures: int | None = None
    exact: Annotated[bool, Meta(description="False: `failures` is a lower bound.")] = True
    episode_id: Annotated[str | None, Meta(description="Only a kill has it.")] = None


class Failure(Struct, gc=False, omit_defaults=True):
    """A readiness probe's present run of failures. It may be below the probe's threshold."""

    began_at: Time
    container: str | None = None
    failure_class: Annotated[str | None, Meta(description="The first that was known.")] = None
    message: Annotated[str | None, Meta(description="The latest.")] = None
    failures: Annotated[int | None, Meta(description="There have been at least so many.")] = None


class PodStatus(Struct, gc=False, omit_defaults=True, kw_only=True):
    ready: Annotated[bool | None, Meta(description="It is null while only Events have named the pod.")]
    changed_at: Annotated[Time, Meta(description="When `ready` last changed.")]
    first_seen_at: Time
    has_been_ready: bool = False
    probed: Annotated[bool, Meta(description="It has a readiness probe.")] = False
    is_starting: Annotated[bool, Meta(description="It waits for a startup probe.")] = False
    recovered_at: Annotated[Time, Meta(description="When it last got over a trouble.")] = 0
    restarted_at: Annotated[Time, Meta(description="When one of its containers was last seen to restart.")] = 0
    failure: Failure | None = None
    troubles: tuple[Trouble, ...] = ()


class PodRecord(PodStatus, tag_field="schema", tag="pod-state.v1", kw_only=True):
    """A pod that is meant to run. One that terminates or finishes gets a tombstone."""

    cluster: str
    node: Annotated[str | None, Meta(description="It is null for a pod that no node takes.")]
    namespace: str
    pod: str
    pod_uid: str
    workload: str | None = None
    workload_revision: str | None = None
    labels: dict[str, str] | None = None
    annotations: Annotations = None
    replayed: Annotated[bool, Meta(description="It comes from a recording, not from a live node.")] = False


class NodeRecord(Struct, gc=False, omit_defaults=True, kw_only=True, tag_field="schema", tag="node-state.v1"):
    """A node, and whether its pods are being seen."""

    cluster: str
    node: Annotated[str | None, Meta(description="It is null in the record of the collector itself.")]
    source: Annotated[str | None, Meta(description="Who follows its pods: agent or collector.")] = None
    unseen_since: Annotated[Time | None, Meta(description="Its pods may have changed since, unreported.")] = None
    unseen_because: str | None = None
    limit: Annotated[str | None, Meta(description="What the collector may not read.")] = None
    annotations: Annotations = None
    troubles: tuple[Trouble, ...] = ()
    replayed: bool = False


class RevisionChange(Struct, gc=False, omit_defaults=True, kw_only=True):
    """The last change of a workload's pod template."""

    at: Time
    revision: Annotated[str | None, Meta(description="Its pods have this as their `workload_revision`.")] = None
    changes: Annotated[tuple[str, ...], Meta(description="What differs from the revision before, in words.")] = ()
    rollback_command: Annotated[str | None, Meta(description="It is set only if that revision was well.")] = None
    previous_revision: str | None = None
    previous_was_well: Annotated[bool | None, Meta(description="It is null if nobody saw that revision run.")] = None
    previous_number: Annotated[int | None, Meta(description="For `--to-revision`. It is null if that has gone.")] = None


class WorkloadRecord(Struct, gc=False, omit_defaults=True, kw_only=True, tag_field="schema", tag="workload-state.v1"):
    """What a workload's controller says. A Job, or an unknown kind of owner, has one only with something to say."""

    cluster: str
    namespace: str
    workload: Annotated[str | None, Meta(description="It is null in the record of a Namespace.")]
    wanted: Annotated[int | None, Meta(description="It is null if it wants no steady number, or that is unknown.")] = (
        None
    )
    ready: Annotated[int | None, Meta(description="By the controller's count, which trails the pods' own.")] = None
    held_back: Annotated[int, Meta(description="So many wait for a scheduling gate, or for a pause to end.")] = 0
    short_since: Annotated[Time | None, Meta(description="Since then fewer have been ready than it wants.")] = None
    annotations: Annotations = None
    labels: dict[str, str] | None = None
    revision: Annotated[str | None, Meta(description="That of its template, once its controller has made it.")] = None
    updated: Annotated[int | None, Meta(description="Its pods of that revision, once its controller has seen it.")] = (
        None
    )
    is_rolled_out: Annotated[bool, Meta(description="Its controller has no pod left to replace or to make.")] = False
    last_change: RevisionChange | None = None
    template: Annotated[str | None, Meta(description="What advice needs of it. The format may change.")] = None
    troubles: tuple[Trouble, ...] = ()
    replayed: bool = False


class ClusterProgress(Struct):
    digest: Annotated[str, Meta(description="The XOR of the hashes of the cluster's records in this partition.")]
    seen_until: Annotated[Time, Meta(description="Each sender that is not unseen has reported all up to here.")]


class Progress(Struct, tag_field="schema", tag="progress.v1"):
    """It vouches for the records before it in its partition."""

    partitions: Annotated[int, Meta(ge=1, description="So many partitions have such a record.")]
    folded_until: Annotated[Time, Meta(description="All that had reached Kafka by then is taken into account.")]
    clusters: dict[str, ClusterProgress]


StateRecord = PodRecord | NodeRecord | WorkloadRecord
decode_state = json.Decoder(StateRecord).decode
decode_progress = json.Decoder(Progress).decode


class StateKey(NamedTuple):
    """A key names the node as well as the pod, so that no key has two writers."""

    cluster: str
    kind: str
    node: str  # For a workload, this is its namespace.
    uid: str = ""  # For a workload, this is its name.
    replay: str = ""

    def encode(self) -> bytes:
        return "/".join(map(percent_encoded, self)).rstrip("/").encode()

    @classmethod
    def decode(cls, key: bytes) -> "StateKey":
        text = key.decode(errors="replace")
        parts = [*text.split("/"), "", "", "", ""][: len(cls._fields)]
        return cls(*map(unquote, parts)) if "%" in text else cls(*parts)


class Update(NamedTuple):
    key: StateKey
    record: StateRecord | None  # It is None when the pod or the node has gone.
    at: float


def hash_of(key: bytes, value: bytes) -> int:
    return int.from_bytes(blake2b(key + value, digest_size=7).digest())


def cluster_of(key: bytes) -> str:
    return unquote(key.partition(b"/")[0].decode(errors="replace"))
