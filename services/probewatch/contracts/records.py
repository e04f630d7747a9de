"""The public records: `changes`, `summaries` and `dead-letters`."""

from hashlib import blake2b
from typing import Annotated, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from probewatch.contracts.times import LATEST_TIME, Timestamp
from probewatch.contracts.vocabulary import ChangeKind

KINDS: tuple[str, ...] = get_args(ChangeKind)


# Every reader can add such numbers up, store them, and add such a duration to a time.
Whole = Annotated[int, Field(gt=-(2**32), lt=2**32)]
Total = Annotated[int, Field(ge=0, lt=2**63)]
Duration = Annotated[float, Field(ge=-LATEST_TIME, le=LATEST_TIME)]
Share = Annotated[float, Field(ge=0, le=1)]


def digest(*parts: object) -> str:
    return blake2b("\0".join(map(str, parts)).encode(), digest_size=12).hexdigest()


def with_id(encoded: bytes) -> tuple[str, bytes]:
    """Fills in a record's empty id. Hashing the content keeps one id from having two."""
    record_id = blake2b(encoded, digest_size=16).hexdigest()
    return record_id, encoded.replace(b'"id":""', f'"id":"{record_id}"'.encode(), 1)


def key_of(cluster: str, namespace: str | None, name: str | None) -> bytes:
    return f"{cluster}/{namespace or ''}/{name or ''}".encode()


class Model(BaseModel):
    """Unknown fields are ignored, so a writer can be upgraded before its readers."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True, defer_build=True, allow_inf_nan=False)

    def encode(self) -> bytes:
        return self.__pydantic_serializer__.to_json(self)

    def encode_briefly(self, without: set[str] | None = None) -> bytes:
        """Leaves out the fields that have their defaults, for a service that keeps many records."""
        return self.__pydantic_serializer__.to_json(self, exclude=without, exclude_defaults=True)


class Record(Model):
    schema_name: str = Field(alias="schema")
    id: str = Field(default="", description="A hash of the rest of the record. Drop repeats by it.")
    cluster: str
    node: str | None = None
    namespace: str | None = None
    pod: str | None = None
    pod_uid: str | None = None
    workload: str | None = None
    workload_revision: str | None = Field(default=None, description="The hash of the pod's template.")
    container: str | None = None
    probe: str | None = Field(default=None, description="startup, readiness or liveness")
    labels: dict[str, str] = Field(default_factory=dict)

    def seal(self) -> bytes:
        """Sets the id, and returns the record encoded."""
        self.__dict__["id"], encoded = with_id(self.encode())
        return encoded

    def sealed(self) -> Self:
        self.seal()
        return self

    def key(self) -> bytes:
        return key_of(self.cluster, self.namespace, self.pod or self.node)


class ProbeSettings(Model):
    """A probe as the pod's spec has it. A command or a header may be secret, so neither is here."""

    # A batch leaves defaults out, so each must be written like a value that was given. Else a change's id would differ.
    period_seconds: Duration = 10.0
    timeout_seconds: Duration = 1.0
    initial_delay_seconds: Duration = 0.0
    failure_threshold: Whole = 3
    success_threshold: Whole = 1
    handler: str | None = Field(default=None, description="httpGet, tcpSocket, grpc or exec")
    port: Whole | str | None = None
    path: str | None = None
    scheme: str | None = None
    handler_is_complete: bool = Field(default=False, description="It has no more than `port`, `path` and `scheme`.")


class Declared(Model):
    """What else the pod's spec says that advice on the container's probes depends on."""

    ports: dict[str, Whole] = Field(
        default_factory=dict, description="Its TCP ports, by name or else by their number as text."
    )
    other_ports: tuple[Whole, ...] = Field(default=(), description="Those of the pod's other containers.")
    probes_with_host: tuple[str, ...] = Field(default=(), description="These call another address than the pod's.")
    cpu_request: str | None = None
    altered_by: str | None = Field(default=None, description="What seems to have made or rewritten the pod.")


class ContainerSettings(Model):
    """They are on the records that show trouble. Where `probes` is null, the others say nothing."""

    probes: dict[str, ProbeSettings] | None = Field(default=None, description="The container's, by kind.")
    cpu_limit: str | None = None
    sidecar: bool = False
    declared: Declared | None = None


class Latency(Model):
    """How long the calls that passed took. The kubelet does not time a call that fails."""

    calls: Total
    seconds: Duration = Field(description="Of all of them together.")
    at_most: dict[str, Total] = Field(description="For each bound in seconds, the calls that took no longer.")


class Details(ContainerSettings):
    """What a transition knows, and its change repeats."""

    episode_id: str | None = Field(default=None, description="Shared by a run's records and the restart it causes.")
    failures: Whole | None = Field(default=None, description="In the run so far.")
    exact: bool = Field(default=True, description="False: `failures` is a lower bound, or the change is inferred.")
    message: str | None = None
    failure_class: str | None = None
    threshold: Whole | None = None
    duration_seconds: Duration | None = Field(default=None, description="Of the state that ends, or of a gap.")
    terminating: bool = False
    cause: str | None = None
    evidence: tuple[str, ...] = ()
    container_id: str | None = None
    image: str | None = None
    time_error_seconds: Duration | None = Field(
        default=None, description="How far `time` may be off, if it is estimated."
    )
    container_guessed: bool = Field(
        default=False, description="The log names only the pod, and nothing proved that this container was meant."
    )
    presumed: bool = Field(
        default=False, description="The evidence also fits something else, such as a restart that no source saw."
    )
    restart_count: Whole | None = None
    exit_code: Whole | None = None
    during_initialization: bool | None = Field(default=None, description="Set on a sidecar's restart.")
    resize: str | None = Field(default=None, description="pending, deferred, infeasible or in_progress")
    running_seconds: Duration | None = Field(default=None, description="How long the container had been running.")
    probed: bool | None = Field(default=None, description="Of a pod that is found: it has a readiness probe.")
    throttled_share: Share | None = Field(default=None, description="Of the CPU periods around its failed calls.")


class Change(Details, Record):
    """One thing that happened. It is never rewritten."""

    schema_name: Literal["change.v1"] = Field(default="change.v1", alias="schema")
    time: Timestamp = Field(description="When it happened, not when it was learnt.")
    kind: str = Field(description="Readers must accept kinds that they do not know.", examples=list(KINDS))
    replayed: bool = Field(default=False, description="It comes from a recording, not from a live node.")


class Hourly(Record):
    hour: Timestamp
    revision: int = Field(description="A higher one replaces a lower one. Additions have 0.")
    final: bool = Field(description="The hour is closed.")
    addition: bool = Field(default=False, description="Came too late for a revision: add it to the hour's figures.")


class Summary(ContainerSettings, Hourly):
    """One probe in one UTC hour."""

    schema_name: Literal["summary.v1"] = Field(default="summary.v1", alias="schema")
    failures: Total
    successes: Total
    errors: Total
    exact: bool = Field(description="False: `failures` is a lower bound.")
    flakes: Total
    changes: Total
    restarts: Total
    unready_seconds: Duration
    observed_seconds: Duration
    state: str
    classes: dict[str, int] = Field(default_factory=dict, description="The commonest classes of failure.")
    counted_since: Timestamp | None = Field(
        default=None, description="Set when some of `failures` may have happened before the hour, back to this time."
    )
    latency: Latency | None = None
    throttled_share: Share | None = Field(default=None, description="Of the CPU periods around its failed calls.")


class WorkloadTotals(Model):
    namespace: str
    workload: str | None
    probes: int = 0
    successes: int = 0
    restarts: int = 0


class NodeSummary(Hourly):
    """The probes of one node that had nothing to report in one hour."""

    schema_name: Literal["node-summary.v1"] = Field(default="node-summary.v1", alias="schema")
    probes: int
    successes: int
    exact: bool = Field(description="False: some of these probes may have failed unseen.")
    workloads: list[WorkloadTotals]


class DeadLetter(Model):
    """An input that could not be used, kept so that it can be fed back."""

    schema_name: Literal["dead-letter.v1"] = Field(default="dead-letter.v1", alias="schema")
    id: str
    topic: str
    partition: int
    offset: int
    reason: str
    key_base64: str | None
    value_base64: str


Output = Change | Summary | NodeSummary
_OUTPUT: TypeAdapter[Output] = TypeAdapter(
    Annotated[Output, Field(discriminator="schema_name")], config=ConfigDict(defer_build=True)
)


def decode_record(value: bytes | str) -> Output:
    """Reads a record of `changes` or `summaries`. Raises `pydantic.ValidationError`."""
    return _OUTPUT.validate_json(value)
