"""What the alerter saves. A field keeps its saved name, and a new one has a default."""

from typing import NamedTuple

from msgspec import Struct, field

from probewatch.contracts.records import digest
from probewatch.contracts.vocabulary import Scope

INCIDENT_LABEL = "probewatch_incident"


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
    problems: dict[str, list[SavedProblem]] = {}  # Only an earlier release's has any. They come from `states`.
    alerts: dict[str, Alert] = {}
    cluster_view: bytes = b""
    notices: NoticeState = field(default_factory=NoticeState)
    read_until: float | None = None  # It had seen all that reached Kafka before this.

    def keep(self, newer: "AlertState") -> None:
        """Takes over the alerts and notices of a run that began before this state could be loaded."""
        self.alerts |= newer.alerts
        for own, more in (
            (self.notices.gathering, newer.notices.gathering),
            (self.notices.announced, newer.notices.announced),
        ):
            for notice in [each for each in own.values() if each.firing and each.firing <= newer.alerts.keys()]:
                del own[notice.id]
            own.update(more)
