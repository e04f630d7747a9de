"""The fold of one partition of `transitions`: the same records always give the same outputs.

An error in one node's ledger is reported to the caller, and costs no other node anything.
"""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from probewatch.contracts.batches import Batch, Tick
from probewatch.contracts.records import Output
from probewatch.core.ledger import machine, presence
from probewatch.core.ledger.context import Ledger, Policy
from probewatch.core.ledger.drafts import Draft
from probewatch.core.ledger.state.node import LedgerState
from probewatch.errors import ProbewatchError

MAX_NODES = 20_000
_LOSSES = {
    "retention": "Kafka deleted transitions before the compactor had read them",
    "topic_replaced": "the topic of transitions was created anew or cut, so some may be lost",
}


def _raise(error: Exception) -> None:
    raise error


class Fold(Struct):
    ledgers: dict[str, LedgerState] = {}

    def apply(self, record: Batch | Tick, broker_time: float, policy: Policy) -> list[Output]:
        return [output.sealed() for output in self.draft(record, broker_time, policy)]

    def draft(
        self, record: Batch | Tick, broker_time: float, policy: Policy, on_error: Callable[[Exception], None] = _raise
    ) -> list[Draft]:
        """Does the work of `apply` without building models. The outputs from before an error are still returned."""
        outputs: list[Draft] = []
        if isinstance(record, Batch):
            try:
                state = self._state_for(record, broker_time, policy, outputs)
                machine.apply_batch(Ledger(state, policy, outputs), record, broker_time)
            except Exception as error:  # The fold is pure, so a retry would fail again and block the partition.
                on_error(error)
            return outputs
        for key, state in list(self.ledgers.items()):
            ledger = Ledger(state, policy, outputs)
            try:
                machine.apply_tick(ledger, broker_time)
            except Exception as error:
                on_error(ProbewatchError(f"the open hours of node {state.node} were given up: {error}"))
                _give_up_hours(ledger, broker_time)
            if machine.is_expired(ledger, broker_time):
                del self.ledgers[key]
        return outputs

    def lose_input(self, until: float, policy: Policy, cause: Literal["retention", "topic_replaced"]) -> list[Draft]:
        """Announces a gap for every live node."""
        outputs: list[Draft] = []
        for state in self.ledgers.values():
            if not state.replay:
                lasted = round(max(0, until - state.heard_at), 3)
                ledger = Ledger(state, policy, outputs)
                ledger.announce("gap", state.heard_at, duration_seconds=lasted, cause=cause, message=_LOSSES[cause])
        return outputs

    def note_downtime(self, since: float, until: float, policy: Policy) -> list[Output]:
        """For a process that both watches and folds. While it was down, it saw no node."""
        outputs: list[Draft] = []
        lasted = round(max(0, until - since), 3)
        message = "probewatch was not running"
        for state in self.ledgers.values():
            if state.node and state.deleted_at is None:
                ledger = Ledger(state, policy, outputs)
                ledger.announce("gap", since, duration_seconds=lasted, cause="not_running", message=message)
        return [output.sealed() for output in outputs]

    def _state_for(self, batch: Batch, broker_time: float, policy: Policy, outputs: list[Draft]) -> LedgerState:
        # A recording gets a ledger of its own, so that it cannot disturb a live node of the same name.
        key = f"{batch.cluster}\0{batch.node}\0{batch.replay or ''}"
        if key not in self.ledgers:
            if len(self.ledgers) >= MAX_NODES:
                self._forget_longest_silent(broker_time, policy, outputs)
            self.ledgers[key] = LedgerState(batch.cluster, batch.node, bool(batch.replay))
        return self.ledgers[key]

    def _forget_longest_silent(self, now: float, policy: Policy, outputs: list[Draft]) -> None:
        key = min(self.ledgers, key=lambda key: self.ledgers[key].heard_at)
        if now - self.ledgers[key].heard_at <= machine.UNHEARD_NODE_LIFE:
            raise ProbewatchError(f"there are more than {MAX_NODES} nodes in one partition")
        presence.give_up_node(Ledger(self.ledgers.pop(key), policy, outputs), now)


def _give_up_hours(ledger: Ledger, now: float) -> None:
    """They hold something that cannot be summed up, such as a figure that an earlier release let in."""
    state = ledger.state
    since = min((now, *state.hours))
    state.hours = {}
    state.waiting_restarts = []
    message = "the compactor could not sum up this node's counts; see `probewatch dead-letters list`"
    ledger.announce("gap", since, duration_seconds=round(now - since, 3), cause="unusable_counts", message=message)
