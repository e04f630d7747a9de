"""Runs the compactor's ledgers, and what reads them, in one process. Whoever feeds it also gives it the time.

Recordings, one look at a cluster, `watch`, `serve` and `alerter --dry-run` all go through it, so they cannot differ.
"""

from collections.abc import Callable, Iterable, Iterator

from probewatch.contracts.answers import Incident
from probewatch.contracts.batches import Batch, Tick
from probewatch.contracts.records import Output
from probewatch.contracts.states import Update
from probewatch.core.assessment import Assessment
from probewatch.core.ledger.fold import Fold
from probewatch.core.problems.freshness import Freshness
from probewatch.errors import ProbewatchError
from probewatch.settings import Settings

MAX_NODES = 100_000

# It is given the outputs and the changed states of one step, and the step's time.
Listener = Callable[[list[Output], list[Update], float], None]


class Pipeline:
    """With an assessment, it keeps that one's health and evidence, and advances it."""

    def __init__(self, settings: Settings, assessment: Assessment | None = None, fold: Fold | None = None) -> None:
        self.fold = fold or Fold()
        self.assessment = assessment
        self.listeners: list[Listener] = []
        self._cluster = settings.cluster
        # One watch shows all pods, so a node that has none is not unseen.
        self.policy = settings.policy._replace(most_nodes=MAX_NODES + 1, awaits_every_node=False)

    def feed(self, record: Batch | Tick, now: float) -> list[Output]:
        if len(self.fold.ledgers) > MAX_NODES:
            raise ProbewatchError(f"the input has more than {MAX_NODES} nodes. Split it, and replay each part.")
        outputs = self.fold.apply(record, now, self.policy)
        self.pass_on(outputs, now)
        return outputs

    def pass_on(self, outputs: list[Output], now: float) -> None:
        """Gives the readers these outputs, and every state that has changed."""
        # A recording has this process to itself, so its states need not be kept apart from live ones.
        updates = [each._replace(key=each.key._replace(replay="")) for each in self.fold.take_updates(now)]
        if self.assessment:
            for update in updates:
                self.assessment.health.update(update)
            for output in outputs:
                self.assessment.add_evidence(output)
        for listener in self.listeners:
            listener(outputs, updates, now)

    def advance(self, now: float) -> list[Incident]:
        """Returns the incidents that have changed."""
        return self.assessment.advance(now) if self.assessment else []

    def freshness(self) -> Freshness:
        fold = self.fold
        return Freshness(fold.ticked_at, fold.seen_until.get(self._cluster, fold.ticked_at))

    def replay(self, batches: Iterable[Batch]) -> Iterator[Output]:
        """For an input that has an end, and whose batches are its clock."""
        for batch in batches:
            self.advance(batch.watermark)
            yield from self.feed(batch, batch.watermark)
        if self.assessment:
            self.assessment.review()

    def run(self, batches: Iterable[Batch], show: Callable[[Output], None] | None = None) -> None:
        for output in self.replay(batches):
            if show:
                show(output)
