"""The records of `transitions`. Their times are Unix seconds."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, TypeAdapter, model_validator

from probewatch.contracts.records import ContainerSettings, Details, Latency, Model, Share
from probewatch.contracts.times import LATEST_TIME, Seconds

MAX_BATCH_BYTES = 4 * 1024 * 1024
MAX_CHANGES = 8  # So many differences between two revisions are told.
MAX_CHANGE_LENGTH = 300
MAX_TEMPLATE_LENGTH = 6000
SETUP_STEPS = ("volume", "sandbox", "pulling")  # The first two have failed. The last shows that both are done.

Natural = Annotated[int, Field(ge=0, lt=2**32)]  # A sum of many still fits the 64 bits that a snapshot has for it.
SecondsOfAnHour = Annotated[float, Field(ge=0, le=1e9)]  # An hour takes over what comes too late for earlier ones.
Name = Annotated[str, Field(max_length=2048)]  # Every output repeats its names, so a long one would be multiplied.
Annotations = Annotated[dict[Name, Name], Field(max_length=16, description="Only those that begin with probewatch/.")]


@dataclass(slots=True, kw_only=True)
class PodName:
    namespace: Name
    name: Name
    workload: Name | None = None
    labels: Annotated[dict[Name, Name], Field(max_length=128)] | None = None
    revision: Name | None = None
    annotations: Annotations | None = None


class Blockage(Details):
    """What keeps a pod from running, or from ever being ready. The ledger announces it if it is news."""

    reason: str
    container: str | None = None
    probe: str | None = None
    life_began_at: Seconds | None = Field(default=None, description="Of the instance that ended last, in a loop.")


class Transition(Details):
    """Has the kinds of a change, and those that only the compactor reads, such as `found` and `listed`."""

    kind: str
    time: Seconds
    pod_uid: str | None = None
    container: str | None = None
    probe: str | None = None
    routine: bool = Field(default=False, description="The first pass of a pod's probe, or a `found` that is repeated.")
    ready: bool | None = Field(default=None, description="Of a pod that was `found` when watching began.")
    run_began_at: Seconds | None = Field(default=None, description="An Event from this time on is of the same run.")
    wants_evidence: bool = Field(default=False, description="An Event may still correct this restart's cause.")
    blockage: Blockage | None = Field(default=None, description="Of a pod that is `found`.")
    is_being_set_up: bool = Field(default=False, description="Of a pod that is `found`: it has no sandbox yet.")
    annotations: Annotations | None = None  # A Node's come with its condition.


class Timing(ContainerSettings):
    """Why a probe's calls may be slow, for one hour. Only a probe that fails or is slow has it."""

    latency: Latency | None = None
    throttled_share: Share | None = None
    is_slow: bool = Field(default=False, description="Its passes take over half of its timeout.")


# Most of the compactor's input is counts and names, and a dataclass costs less than a model.
@dataclass(slots=True, kw_only=True)
class Count:
    """One probe's totals for one hour of one epoch. A later one replaces an earlier one."""

    pod_uid: str
    container: str
    probe: str
    hour: Annotated[int, Field(ge=0, le=int(LATEST_TIME), multiple_of=3600)]
    failures: Natural = 0
    successes: Natural = 0
    errors: Natural = 0
    flakes: Natural = 0
    exact: bool = True
    complete: Annotated[bool, Field(description="The hour or the pod has ended, so nothing more will come.")] = False
    unready_seconds: SecondsOfAnHour = 0
    observed_seconds: SecondsOfAnHour = 0
    state: str = "passing"
    classes: dict[str, Natural] | None = None
    counted_since: Seconds | None = None
    timing: Annotated[Timing | None, Field(description="With failures and none, the last one still holds.")] = None


class EventReport(Model):
    """A kubelet's Event, reduced to what it says about probes, restarts or the setting up of a pod."""

    name: str
    what: str = Field(description="failed, errored, warning, the cause of a kill, or one of `SETUP_STEPS`")
    pod_uid: str
    container: str | None = None
    probe: str | None = None
    count: Natural = 1
    first: Seconds
    last: Seconds
    message: str = ""
    listed: bool = Field(default=False, description="It comes from a list, so it may be old news.")


class WorkloadTrouble(Model):
    reason: Name
    since: Seconds
    message: str | None = None


class ReportedChange(Model):
    """It has the fields of a state's `RevisionChange`."""

    at: Seconds
    revision: Name | None = None
    changes: tuple[Annotated[str, Field(max_length=MAX_CHANGE_LENGTH)], ...] = Field(default=(), max_length=MAX_CHANGES)
    rollback_command: Name | None = None
    previous_revision: Name | None = None
    previous_was_well: bool | None = None
    previous_number: Natural | None = None


class WorkloadReport(Model):
    """All that the collector knows of one workload. It replaces the last."""

    namespace: Name
    workload: Name | None = Field(default=None, description="It is null for a Namespace's own annotations and labels.")
    gone: bool = False
    wanted: Natural | None = None
    ready: Natural | None = None
    held_back: Natural = 0
    short_since: Seconds | None = None
    annotations: Annotations | None = None
    labels: Annotated[dict[Name, Name], Field(max_length=128)] | None = None
    revision: Name | None = None
    updated: Natural | None = None
    is_rolled_out: bool = False
    last_change: ReportedChange | None = None
    template: Annotated[str, Field(max_length=MAX_TEMPLATE_LENGTH)] | None = None
    troubles: list[WorkloadTrouble] = Field(default_factory=list, max_length=8)


class Batch(Model):
    schema_name: Literal["batch.v1"] = Field(default="batch.v1", alias="schema")
    cluster: Name
    node: Name
    source: str = Field(description="agent, or collector")
    epoch: str = Field(description="Changes when the sender loses its state.")
    sequence: Annotated[int, Field(ge=0, lt=2**53)]
    watermark: Seconds = Field(description="The sender has reported what it knows up to here.")
    seen_until: Seconds | None = Field(
        default=None,
        description="Its sources have shown nothing since. An agent that sees leaves it out, and the collector sets it "
        "only in its heartbeat, which has no node.",
    )
    obstacle: Name | None = Field(default=None, description="Why its sources show nothing, if that is known.")
    limit: Name | None = Field(default=None, description="What its sources can never show, in a heartbeat.")
    counts_failures: bool = Field(default=False, description="The sender has had the log or the counters.")
    replay: str | None = Field(default=None, description="Names the recording. The live clock does not apply to it.")
    end: bool = Field(default=False, description="The recording ends here.")
    pods: dict[str, PodName] = Field(default_factory=dict, description="By UID, every pod that the batch mentions.")
    transitions: list[Transition] = Field(default_factory=list)
    counts: list[Count] = Field(default_factory=list)
    events: list[EventReport] = Field(default_factory=list)
    # These say why a pod cannot be set up, while `events` are about its probes and kills.
    setup_events: list[EventReport] = Field(default_factory=list)
    workloads: list[WorkloadReport] = Field(default_factory=list)

    @model_validator(mode="after")
    def _names_its_pods(self) -> Self:
        for items in (self.transitions, self.counts, self.events, self.setup_events):
            for item in items:
                if item.pod_uid is not None and item.pod_uid not in self.pods:
                    raise ValueError(f"pod {item.pod_uid[:64]} is mentioned but not named in `pods`")
        return self

    def key(self) -> bytes:
        return f"{self.cluster}/{self.node}".encode()

    def encode(self) -> bytes:
        return b'{"schema":"batch.v1",' + self.__pydantic_serializer__.to_json(self, exclude_defaults=True)[1:]


class Tick(Model):
    """Moves one partition's clock to this record's broker time, so that silent nodes' hours close."""

    schema_name: Literal["tick.v1"] = Field(default="tick.v1", alias="schema")


_INPUT: TypeAdapter[Batch | Tick] = TypeAdapter(
    Annotated[Batch | Tick, Field(discriminator="schema_name")], config=ConfigDict(defer_build=True)
)


def decode_input(value: bytes) -> Batch | Tick:
    return _INPUT.validate_json(value)
