"""The ledger's thresholds, and the timing of ticks, snapshots and rebalances."""

from pydantic import PositiveFloat

from probewatch.core.ledger.policy import Policy
from probewatch.settings.fields import Concern, setting

LONGEST_TICK_INTERVAL = 5.0  # Ticks are the readers' proof that the compactor works, and answers go stale without them.


class CompactorSettings(Concern):
    flap_changes: int = setting(6, "Readiness changes that make `flapping`.", ge=2, le=100)
    flap_seconds: PositiveFloat = setting(600.0, "The span for those changes, and the quiet that makes `settled`.")
    silent_seconds: float = setting(180.0, "Silence of an agent that makes `node_silent`.", ge=90)
    tick_interval: PositiveFloat = setting(5.0, "Seconds between the compactor's clock ticks. Over 5 counts as 5.")
    snapshot_interval: PositiveFloat = setting(120.0, "Seconds between snapshots of a service's state.")
    session_timeout: float = setting(15.0, "Seconds before a dead compactor's partitions move.", ge=1, le=60)

    @property
    def tick_seconds(self) -> float:
        return min(self.tick_interval, LONGEST_TICK_INTERVAL)

    @property
    def policy(self) -> Policy:
        return Policy(self.flap_changes, self.flap_seconds, self.silent_seconds)
