"""The records that answer the on-call engineer: what is broken, whether it is one fault, and what to change."""

from typing import Any, Literal

from pydantic import Field

from probewatch.contracts.records import Model
from probewatch.contracts.times import Timestamp

MAX_NAMED_PODS = 20
MAX_NAMED = 1000  # An incident names at most this many workloads, and as many nodes.


class LastChange(Model):
    """The last change of a workload's pod template."""

    time: Timestamp
    revision: str | None = None
    changes: list[str] = Field(description="What differs from the revision before. No value or argument is shown.")
    rollback_command: str | None = Field(default=None, description="It is null if that revision was not well.")
    previous_was_well: bool | None = Field(default=None, description="It is null if nobody saw that revision run.")


class Problem(Model):
    """The pods of one workload that are a problem for the same reason."""

    schema_name: Literal["problem.v1"] = Field(default="problem.v1", alias="schema")
    cluster: str
    namespace: str
    workload: str | None = Field(description="It is null for a pod that has none, and then `pods` names the one pod.")
    workload_revision: str | None = Field(default=None, description="Set if only one revision is affected.")
    reason: str
    since: Timestamp = Field(description="For a problem that was found, the earliest time that is known.")
    pods_affected: int
    pods_total: int
    pods_ready: int
    pods_wanted: int | None = Field(default=None, description="By its controller. It is null if that is not known.")
    impact: str = Field(default="major", description="Of the whole workload: down, major or minor.")
    silenced_until: Timestamp | None = Field(default=None, description="Until then nobody is notified of it.")
    labels: dict[str, str] = Field(default_factory=dict, description="Those that the `labels` setting names.")
    may_be_serving: bool = Field(default=False, description="The reason does not by itself keep a pod out of service.")
    pods: list[str] = Field(description=f"At most {MAX_NAMED_PODS}. It is empty for a problem of no one pod.")
    nodes: list[str] = Field(description=f"At most {MAX_NAMED_PODS}.")
    container: str | None = None
    message: str | None = None
    presumed: bool = Field(default=False, description="The evidence also fits another reason.")
    next_command: str
    last_change: LastChange | None = Field(default=None, description="It is null if none is known.")


class Rollout(Model):
    """How far the latest revision of a Deployment, a StatefulSet or a DaemonSet has got."""

    schema_name: Literal["rollout.v1"] = Field(default="rollout.v1", alias="schema")
    cluster: str
    namespace: str
    workload: str
    workload_revision: str | None = Field(description="It is null until its controller has made the revision.")
    seen_until: Timestamp = Field(description="All that happened before this is taken into account.")
    pods_wanted: int
    pods_updated: int = Field(description="Those of this revision.")
    pods_ready: int = Field(description="Of those.")
    pods_older: int
    ready_since: Timestamp | None = Field(description="Since then it has been rolled out and ready, with no restart.")
    problems: list[Problem] = Field(description="Those of this revision.")
    last_change: LastChange | None = None


class WorkloadName(Model):
    namespace: str
    workload: str = Field(description="A pod that has no workload is named `Pod/NAME`.")


class Incident(Model):
    """Problems that share a cause. It says what failed together, and never what they depend on."""

    schema_name: Literal["incident.v1"] = Field(default="incident.v1", alias="schema")
    incident_id: str
    revision: int = Field(description="A higher one replaces a lower one.")
    cluster: str
    scope: str = Field(description="node, rollout, shared or workload")
    began: Timestamp
    ended: Timestamp | None = Field(description="It is null while the incident lasts.")
    workloads: list[WorkloadName] = Field(description=f"At most {MAX_NAMED}.")
    workloads_affected: int
    nodes: list[str] = Field(description=f"At most {MAX_NAMED}.")
    pods: list[str] = Field(description=f"At most {MAX_NAMED_PODS}, each as namespace/name.")
    pods_affected: int = Field(description="The most that were a problem at once, added up over the workloads.")
    evidence: list[str]
    presumed: bool = Field(default=False, description="Chance might also have made these fail together.")

    def key(self) -> bytes:
        return f"{self.cluster}/{self.incident_id}".encode()


class Finding(Model):
    """Something to change, drawn from what happened."""

    schema_name: Literal["finding.v1"] = Field(default="finding.v1", alias="schema")
    cluster: str
    namespace: str
    workload: str = Field(description="A pod that has no workload is named `Pod/NAME`.")
    workload_revision: str | None = None
    container: str
    probe: str
    finding: str
    summary: str = Field(description="The finding and its advice in one sentence.")
    evidence: list[str]
    patch: dict[str, Any] | None = Field(description="A strategic merge patch, or null where none is safe.")
    patch_note: str | None = Field(default=None, description="Why there is no patch, or what must follow it.")
    backtest: str = Field(description="What the patch would have changed in this history, and what cannot be known.")
