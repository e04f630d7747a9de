"""What the alerter saves. Other releases read it too, so a field keeps its saved name and a new one has a default."""

from typing import NamedTuple

from msgspec import Struct, field, json

from probewatch.contracts.records import Change, digest
from probewatch.contracts.vocabulary import Scope

INCIDENT_LABEL = "probewatch_incident"


class Subject(NamedTuple):
    """The fields of a change that decide which alerts it belongs to. The pods of a workload have equal ones."""

    cluster: str
    namespace: str | None
    workload: str | None
    pod: str | None  # It is set only for a pod with no workload.
    node: str | None  # It is set only for a problem of the node itself.
    container: str | None
    probe: str | None
    labels: tuple[tuple[str, str], ...]


class Place(Struct, gc=False):
    """Where a change happened. It is quicker to decode than a whole change."""

    cluster: str
    namespace: str | None = None
    workload: str | None = None
    pod: str | None = None
    node: str | None = None
    container: str | None = None
    probe: str | None = None
    labels: dict[str, str] = {}
    replayed: bool = False

    @property
    def subject(self) -> Subject:
        pod = None if self.workload else self.pod
        node = None if self.pod else self.node
        labels = tuple(self.labels.items())
        return Subject(self.cluster, self.namespace, self.workload, pod, node, self.container, self.probe, labels)


_PLACE = json.Decoder(Place)


class Problem(Struct, gc=False, omit_defaults=True):
    """One thing that is wrong with one pod or node. All its times but `received_at` are by that node's clock."""

    condition: str
    encoded: bytes  # This is the change that describes it. Decoded, it would take far more memory.
    began_at: float
    latest_at: float
    received_at: float
    ended_at: float | None = None
    pod_left: bool = False
    clock_lead: float = 0  # The node's clock is at least this far ahead of Kafka's.
    held_from: float = 0  # A rule's `hold` counts from here, if that is later than `latest_at`.

    @property
    def change(self) -> Change:
        return Change.model_validate_json(self.encoded)

    @property
    def place(self) -> Place:
        return _PLACE.decode(self.encoded)


class Alert(Struct):
    labels: dict[str, str]
    annotations: dict[str, str]
    starts_at: float
    ends_at: float | None = None
    # For each webhook, this says whether it was last sent `firing` or `resolved`.
    sent_as_firing: dict[str, bool] = field(default_factory=dict, name="told")
    webhooks: list[str] = []  # These were configured while it fired.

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


class NoticeState(Struct):
    gathering: dict[str, Notice] = {}  # These wait for more alerts, the oldest first. The key is the id.
    overflow: Notice | None = None  # This one is gathering too.
    announced: dict[str, Notice] = {}
    announced_at: list[float] = []  # These are the times that count against the bound on messages.


class AlertState(Struct):
    problems: dict[str, list[Problem]] = {}  # The key is the owner: a pod's UID, or a node.
    alerts: dict[str, Alert] = {}
    cluster_view: bytes = b""
    notices: NoticeState = field(default_factory=NoticeState)
