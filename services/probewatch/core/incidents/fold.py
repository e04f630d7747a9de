"""The fold of one partition of `cluster-changes`: the same records always give the same incidents.

It listens to one forwarder at a time, and takes that one's bundles once and in order. If one is missing, or another
forwarder has come between, it refuses the rest. Their sender sees that, and begins again with all the states.
"""

from collections.abc import Callable, Iterator

from msgspec import Struct

from probewatch.contracts.answers import Incident
from probewatch.contracts.bundles import StateBundle
from probewatch.contracts.states import StateKey, Update
from probewatch.core.incidents.correlation import Correlation
from probewatch.core.incidents.state import CorrelationState
from probewatch.errors import ProbewatchError

MAX_CLUSTERS = 1000


class FoldState(Struct):
    clusters: dict[str, CorrelationState] = {}
    sender: str | None = None
    sequence: int = 0
    known_until: float = 0


class IncidentFold:
    def __init__(self, state: FoldState) -> None:
        self.state = state
        self._clusters = {name: Correlation(each) for name, each in state.clusters.items()}

    def apply(self, bundle: StateBundle, broker_time: float, on_error: Callable[[Exception], None]) -> list[Incident]:
        """The fold is pure, so a retry would fail again. An error is reported, and costs no other state anything."""
        if not self._accept(bundle):
            return []
        for each in bundle.states:
            try:
                key = StateKey.decode(each.key.encode())
                self._correlation_of(key.cluster).health.update(Update(key, each.record, each.at))
            except Exception as error:
                on_error(error)
        if bundle.known_until is None:
            return []
        self.state.known_until = min(bundle.known_until, broker_time)
        incidents = []
        for name in list(self._clusters):
            try:
                incidents += self._advance(name, self.state.known_until)
            except Exception as error:
                on_error(error)
        return incidents

    def _accept(self, bundle: StateBundle) -> bool:
        state = self.state
        if bundle.sequence == 0 and bundle.sender != state.sender:
            state.sender = bundle.sender
            state.sequence = 0
        if bundle.sender != state.sender or bundle.sequence <= state.sequence:
            return False
        if bundle.sequence > state.sequence + 1:
            self.lose_input()
            return False
        state.sequence = bundle.sequence
        return True

    def lose_input(self) -> None:
        self.state.sender = None

    def keys(self) -> Iterator[StateKey]:
        """Those of the states that it holds."""
        for name, correlation in self._clusters.items():
            yield from correlation.health.keys(name)

    def take_dropped(self) -> int:
        """How many states of pods have been left out since the last call, because their cluster has too many."""
        return sum(each.health.take_dropped() for each in self._clusters.values())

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
