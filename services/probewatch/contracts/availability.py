"""The record that answers "how long were we down?"."""

from typing import Literal

from pydantic import Field

from probewatch.contracts.records import Model
from probewatch.contracts.times import Timestamp

MAX_REVISIONS = 10


class Downtime(Model):
    since: Timestamp
    until: Timestamp
    seconds_down: float = Field(description="It wanted a pod, and none was ready.")
    seconds_degraded: float = Field(description="Some pods were ready, but fewer than it wanted.")
    seconds_unknown: float = Field(description="It was not seen.")
    seconds_absent: float = Field(default=0, description="It did not exist, or was new and still starting.")
    outages: int = Field(description="The stretches of time down that reach into the span.")
    availability: float | None = Field(
        description="Of the time that is neither unknown nor absent, the share in which it was not down."
    )


class RevisionDowntime(Downtime):
    """From the beginning of one revision's rollout to that of the next."""

    revision: str | None = Field(description="It is null if it is not known.")
    changes: list[str] = Field(default=[], description="What differs from the revision before, in words.")


class Availability(Downtime):
    """One workload in one span."""

    schema_name: Literal["availability.v1"] = Field(default="availability.v1", alias="schema")
    cluster: str
    namespace: str
    workload: str = Field(description="A pod that has no workload is named `Pod/NAME`.")
    revisions: list[RevisionDowntime] = Field(
        default=[], description=f"The last {MAX_REVISIONS} in order. It is empty if the span has no rollout."
    )
