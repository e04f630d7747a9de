"""The fold of one partition of `cluster-changes`: the same records always give the same incidents.

A change can come twice in two ways. It can be forwarded twice, which its offset shows. Or the compactor can have
written it twice, which its id shows.
"""

from collections.abc import Callable

from msgspec import Struct

from probewatch.contracts.answers import Incident
from probewatch.contracts.bundles import Bundle, ForwardedChange
from probewatch.contracts.records import digest
from probewatch.contracts.times import HOUR
from probewatch.core.incidents.correlation import Correlation
from probewatch.core.incidents.state import CorrelationState
from probewatch.errors import ProbewatchError

MAX_CLUSTERS = 1000
# A compactor that crashes repeats what it wrote since its last snapshot. At least the fewest ids are remembered, and
# those of the last hour up to the most.
FEWEST_IDS = 10_000
MOST_IDS = 300_000


class Position(Struct, gc=False):
    offset: int
    latest_time: float


class FoldState(Struct):
    clusters: dict[str, CorrelationState] = {}
    positions: dict[int, Position] = {}  # The key is the partition of `changes`.
    epoch: int = 0
    newer_ids: set[int] = set()
    older_ids: set[int] = set()
    newer_ids_since: float = 0


class IncidentFold:
    def __init__(self, state: FoldState) -> None:
        self.state = state
        self._clusters = {name: Correlation(each) for name, each in state.clusters.items()}

    def apply(self, bundle: Bundle, broker_time: float, on_error: Callable[[Exception], None]) -> list[Incident]:
        """The fold is pure, so a retry would fail again. An error is reported, and costs no other change anything."""
        if bundle.epoch != self.state.epoch:
            return []
        incidents = []
        for each in bundle.changes:
            try:
                if self.take_once(each):
                    correlation = self._correlation_of(each.change.cluster)
                    incidents += correlation.advance(min(each.stored_at, broker_time))
                    correlation.apply(each.change)
            except Exception as error:
                on_error(error)
        for partition, position in bundle.positions.items():
            if self._is_beyond(partition, position.offset, position.latest_time):
                self._move_to(partition, position.offset, position.latest_time)
        if bundle.known_until is not None:
            for name in list(self._clusters):
                try:
                    incidents += self._advance(name, min(bundle.known_until, broker_time))
                except Exception as error:
                    on_error(error)
        return incidents

    def lose_input(self) -> None:
        """Later bundles would leave a hole. They are ignored until forwarding has begun again from `positions`."""
        self.state.epoch += 1

    def take_dropped(self) -> int:
        """How many pods have been left out since the last call, because their cluster has too many."""
        return sum(each.health.take_dropped() for each in self._clusters.values())

    def take_once(self, forwarded: ForwardedChange) -> bool:
        """Returns whether the change is new."""
        if not self._is_beyond(forwarded.partition, forwarded.offset + 1, forwarded.stored_at):
            return False
        self._move_to(forwarded.partition, forwarded.offset + 1, forwarded.stored_at)
        return not forwarded.change.id or self._remember_id(forwarded.change.id, forwarded.stored_at)

    def _is_beyond(self, partition: int, offset: int, time: float) -> bool:
        """An old offset with a new time is of a topic that has been created anew."""
        known = self.state.positions.get(partition)
        return known is None or offset > known.offset or time > known.latest_time

    def _move_to(self, partition: int, offset: int, time: float) -> None:
        known = self.state.positions.get(partition)
        self.state.positions[partition] = Position(offset, max(time, known.latest_time if known else 0))

    def _remember_id(self, change_id: str, now: float) -> bool:
        state = self.state
        short = int(digest(change_id)[:15], 16)
        if short in state.newer_ids or short in state.older_ids:
            return False
        if len(state.newer_ids) >= (FEWEST_IDS if now - state.newer_ids_since > HOUR else MOST_IDS):
            state.older_ids = state.newer_ids
            state.newer_ids = set()
            state.newer_ids_since = now
        state.newer_ids.add(short)
        return True

    def _correlation_of(self, cluster: str) -> Correlation:
        if cluster not in self._clusters:
            if len(self._clusters) >= MAX_CLUSTERS:
                raise ProbewatchError(f"there are more than {MAX_CLUSTERS} clusters in one partition")
            self.state.clusters[cluster] = CorrelationState(cluster)
            self._clusters[cluster] = Correlation(self.state.clusters[cluster])
        return self._clusters[cluster]

    def _advance(self, cluster: str, now: float) -> list[Incident]:
        correlation = self._clusters[cluster]
        incidents = correlation.advance(now)
        if not (correlation.health.workloads or correlation.health.nodes or correlation.state.incidents):
            del self._clusters[cluster], self.state.clusters[cluster]
        return incidents
