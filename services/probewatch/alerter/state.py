"""What the alerter saves. A field keeps its saved name, and a new one has a default."""

from typing import Any, NamedTuple

from msgspec import UNSET, Struct, UnsetType, field, msgpack

from probewatch.contracts.records import digest
from probewatch.contracts.vocabulary import Scope
from probewatch.core.problems.cluster import workload_key

INCIDENT_LABEL = "probewatch_incident"
WIDE_SCOPES = ("node", "shared")  # An incident of these can span workloads.


class Subject(NamedTuple):
    """What decides which alerts a problem belongs to. The pods of a workload have equal ones."""

    cluster: str
    namespace: str | None = None
    workload: str | None = None
    pod: str | None = None  # It is set only for a pod with no workload.
    node: str | None = None  # It is set only for a problem of the node itself.
    container: str | None = None
    probe: str | None = None
    labels: tuple[tuple[str, str], ...] = ()

    @property
    def workload_key(self) -> str | None:
        return workload_key(self.namespace, self.workload, self.pod) if self.namespace else None

    @property
    def name(self) -> str:
        """What a person is told that it is about."""
        if self.namespace:
            return f"{self.namespace}/{self.workload or self.pod}"
        return f"Node {self.node}" if self.node else "probewatch"

    def with_labels(self, others: tuple[tuple[str, str], ...]) -> "Subject":
        """Its own stand over the others."""
        return self._replace(labels=tuple((dict(others) | dict(self.labels)).items())) if others else self


class SavedProblem(Struct, gc=False):
    """A problem as 0.1.0 and 0.2.0 saved it. All its times but `received_at` are by its node's clock."""

    condition: str
    encoded: bytes  # This is the change that describes it.
    began_at: float
    latest_at: float
    received_at: float
    ended_at: float | None = None
    pod_left: bool = False
    clock_lead: float = 0
    held_from: float = 0


class Alert(Struct):
    labels: dict[str, str]
    annotations: dict[str, str]
    starts_at: float
    ends_at: float | None = None
    # For each webhook, this says whether it was last sent `firing` or `resolved`.
    sent_as_firing: dict[str, bool] = field(default_factory=dict, name="told")
    webhooks: list[str] = []  # These were configured while it fired.
    subject: Subject | None = None
    condition: str = ""  # This is of the problem that joined it last.
    impact: str = "major"
    since: float | None = None  # Its first problem began then.
    well_since: float | None = None  # It has no problem left, and waits to see whether that lasts.
    calm_since: float | None = None  # Since then its workload has had no problem, but has had pods that are starting.
    replaced_by: float = 0  # A pod has gone, and any replacement shows by then.
    flaps: bool = False  # It began soon after it had resolved.
    is_silenced: bool = False  # That is why it ended.

    def __post_init__(self) -> None:
        """Its labels tell all but the Kubernetes labels, whose names they have changed."""
        if self.subject is None:
            names: dict[str, Any] = {name: self.labels.get(name) for name in Subject._fields if name != "labels"}
            self.subject = Subject(**names)

    @property
    def about(self) -> Subject:
        assert self.subject is not None
        return self.subject

    @property
    def firing(self) -> bool:
        return self.ends_at is None

    @property
    def key(self) -> str:
        return alert_key(self.labels)


def alert_key(labels: dict[str, str]) -> str:
    """An alert stays the same alert whichever incident it is part of."""
    return digest(*sorted(item for item in labels.items() if item[0] != INCIDENT_LABEL))


class IncidentFacts(Struct):
    """What a chat message says about an incident."""

    id: str
    scope: Scope
    names: str  # These are the first few of its nodes or, for any other scope, of its workloads.
    workloads: int
    pods: int
    evidence: str
    presumed: bool = False


class Mention(NamedTuple):
    """A workload or a node that a message names. They sort with the worst first."""

    is_mild: bool
    impact: int
    name: str


class Notice(Struct):
    """Alerts that share one chat message when they begin and one when they have all resolved."""

    id: str
    opened_at: float
    lead: Alert  # The messages describe this one.
    incident: IncidentFacts | None = None
    is_overflow: bool = False  # It stands for alerts that came too fast to get messages of their own.
    firing: set[str] = set()  # These are the keys of its alerts that still fire.
    counts: dict[str, int] = {}  # For each rule, this is how many alerts have joined.
    ended_at: float | None = None
    sent: dict[str, int] = {}  # For each receiver, this is how many of the two messages it has taken.
    began_at: float | None = None  # Its first problem began then.
    recovered_at: float = 0
    mentions: dict[str, Mention] = {}  # These are what its message names. The key is the name.
    unmentioned: dict[str, Mention] = {}  # These have joined, and no message has named them yet.
    mentioned: set[str] = set()
    mentioned_at: float = 0
    follows: str | None = None  # It only says that the notice with this id has grown, and has no message for its end.
    is_silenced: bool = False

    @property
    def spans_workloads(self) -> bool:
        return self.incident is not None and self.incident.scope in WIDE_SCOPES


class NoticeState(Struct):
    gathering: dict[str, Notice] = {}  # These wait for more alerts, the oldest first. The key is the id.
    overflow: Notice | None = None  # This one is gathering too.
    announced: dict[str, Notice] = {}
    announced_at: list[float] = []  # These are the times that count against the bound on messages.


class AlertState(Struct):
    problems: dict[str, list[SavedProblem]] = {}  # Only an earlier release's has any. They come from `states`.
    alerts: dict[str, Alert] = {}
    cluster_view: bytes = field(default=b"", name="view")
    cluster_view_of_0_2: bytes = field(default=b"", name="cluster_view")  # It holds the pods too.
    notices_of_0_2: NoticeState | UnsetType = field(default=UNSET, name="notices")  # All receivers shared these.
    channels: dict[str, NoticeState] = {}  # The key is a chat receiver's id.
    read_until: float | None = None  # It had seen all that reached Kafka before this.

    def keep(self, newer: "AlertState") -> None:
        """Takes over the alerts and notices of a run that began before this state could be loaded."""
        self.alerts |= newer.alerts
        for receiver, notices in newer.channels.items():
            saved = self.channel_of(receiver)
            for own, more in ((saved.gathering, notices.gathering), (saved.announced, notices.announced)):
                for notice in [each for each in own.values() if each.firing and each.firing <= newer.alerts.keys()]:
                    del own[notice.id]
                own.update(more)

    def channel_of(self, receiver: str) -> NoticeState:
        if receiver not in self.channels:
            shared = self.notices_of_0_2 or NoticeState()
            self.channels[receiver] = msgpack.decode(msgpack.encode(shared), type=NoticeState)
        return self.channels[receiver]
