"""The fold of one partition of `transitions`: the same records always give the same outputs.

An error in one node's ledger is reported to the caller, and costs no other node anything.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Literal

from msgspec import Struct

from probewatch.contracts.batches import Batch, Tick
from probewatch.contracts.records import Output
from probewatch.contracts.states import StateKey, StateRecord, Update
from probewatch.core.ledger import machine, presence, present, sight, states_for_0_2
from probewatch.core.ledger.context import Ledger
from probewatch.core.ledger.drafts import Draft
from probewatch.core.ledger.policy import Policy
from probewatch.core.ledger.state.node import LedgerState
from probewatch.core.problems.state import HealthState
from probewatch.errors import ProbewatchError

_LOSSES = {
    "retention": "Kafka deleted transitions before the compactor had read them",
    "topic_replaced": "the topic of transitions was created anew or cut, so some may be lost",
}


def _raise(error: Exception) -> None:
    raise error


class Fold(Struct, dict=True):
    ledgers: dict[str, LedgerState] = {}
    ticked_at: float = 0
    seen_until: dict[str, float] = {}  # As of that tick, each cluster's senders had reported all up to here.
    has_states: bool = False  # It is false in what 0.2.0 saved, and in a fold that has had no record.

    @cached_property
    def _touched(self) -> dict[StateKey, None]:
        """These states may have changed since `take_updates`. It is not saved."""
        return {}

    def ledger(self, state: LedgerState, policy: Policy, outputs: list[Draft], now: float) -> Ledger:
        return Ledger(state, policy, outputs, self._touched, now)

    def take_updates(self, at: float) -> list[Update]:
        """The states that may have changed since the last call."""
        updates = [Update(key, self.record_of(key), at) for key in self._touched]
        self.forget_touched()
        return updates

    def forget_touched(self) -> None:
        self._touched.clear()

    def record_of(self, key: StateKey) -> StateRecord | None:
        node = "" if key.kind == "workload" else key.node
        state = self.ledgers.get(_key_of_ledger(key.cluster, node, key.replay))
        return present.record_of(state, key) if state else None

    def touch(self, keys: Iterator[StateKey]) -> None:
        self._touched.update(dict.fromkeys(keys))

    def touch_all(self) -> None:
        for state in self.ledgers.values():
            self.touch(present.keys_of(state))

    @property
    def lacks_states(self) -> bool:
        return bool(self.ledgers) and not self.has_states

    def recall(self, batch: Batch, broker_time: float, policy: Policy) -> None:
        """For a fold that lacks states. Give it the recent batches that it has had, and then call `complete_states`."""
        state = self.ledgers.get(_key_of_ledger(batch.cluster, batch.node, ""))
        if state and not batch.replay:
            states_for_0_2.recall(self.ledger(state, policy, [], broker_time), batch)

    def take_states_from(self, health: HealthState, policy: Policy) -> None:
        """For a fold that lacks states, and that was saved together with its cluster's health."""
        states_for_0_2.take_from(health, self.ledgers.values())
        self.complete_states(policy)

    def complete_states(self, policy: Policy) -> None:
        for key, state in self.ledgers.items():
            state.replay_name = key.rpartition("\0")[2]
            if not state.replay and state.deleted_at is None:
                states_for_0_2.complete(self.ledger(state, policy, [], state.heard_at))
        self.has_states = True

    def apply(self, record: Batch | Tick, broker_time: float, policy: Policy) -> list[Output]:
        return [output.sealed() for output in self.draft(record, broker_time, policy)]

    def draft(
        self, record: Batch | Tick, broker_time: float, policy: Policy, on_error: Callable[[Exception], None] = _raise
    ) -> list[Draft]:
        """Does the work of `apply` without building models. The outputs from before an error are still returned."""
        outputs: list[Draft] = []
        if not self.has_states:
            self.complete_states(policy)
        if isinstance(record, Batch):
            try:
                state = self._state_for(record, broker_time, policy, outputs)
                machine.apply_batch(self.ledger(state, policy, outputs, broker_time), record, broker_time)
            except Exception as error:  # The fold is pure, so a retry would fail again and block the partition.
                on_error(error)
            return outputs
        self.ticked_at = broker_time
        self.seen_until = {}
        for key, state in list(self.ledgers.items()):
            ledger = self.ledger(state, policy, outputs, broker_time)
            try:
                machine.apply_tick(ledger, broker_time)
            except Exception as error:
                on_error(ProbewatchError(f"the open hours of node {state.node} were given up: {error}"))
                _give_up_hours(ledger, broker_time)
            if machine.is_expired(ledger, broker_time):
                self.touch(present.keys_of(self.ledgers.pop(key)))
            elif (awaited_since := sight.awaited_since(state)) is not None:
                self.seen_until[state.cluster] = min(awaited_since, self.seen_until.get(state.cluster, broker_time))
        return outputs

    def lose_input(self, until: float, policy: Policy, cause: Literal["retention", "topic_replaced"]) -> list[Draft]:
        """Announces a gap for every live node."""
        outputs: list[Draft] = []
        for state in self.ledgers.values():
            if not state.replay:
                lasted = round(max(0, until - state.heard_at), 3)
                ledger = self.ledger(state, policy, outputs, until)
                ledger.announce("gap", state.heard_at, duration_seconds=lasted, cause=cause, message=_LOSSES[cause])
        return outputs

    def note_downtime(self, since: float, until: float, policy: Policy) -> list[Output]:
        """For a process that both watches and folds. While it was down, it saw no node."""
        outputs: list[Draft] = []
        lasted = round(max(0, until - since), 3)
        message = "probewatch was not running"
        for state in self.ledgers.values():
            if state.node and state.deleted_at is None:
                ledger = self.ledger(state, policy, outputs, until)
                ledger.announce("gap", since, duration_seconds=lasted, cause="not_running", message=message)
        return [output.sealed() for output in outputs]

    def _state_for(self, batch: Batch, broker_time: float, policy: Policy, outputs: list[Draft]) -> LedgerState:
        replay = batch.replay or ""
        key = _key_of_ledger(batch.cluster, batch.node, replay)
        if key not in self.ledgers:
            if len(self.ledgers) >= policy.most_nodes:
                self._forget_longest_silent(broker_time, policy, outputs)
            self.ledgers[key] = LedgerState(batch.cluster, batch.node, bool(replay), replay_name=replay)
        return self.ledgers[key]

    def _forget_longest_silent(self, now: float, policy: Policy, outputs: list[Draft]) -> None:
        key = min(self.ledgers, key=lambda key: self.ledgers[key].heard_at)
        if now - self.ledgers[key].heard_at <= machine.UNHEARD_NODE_LIFE:
            raise ProbewatchError(f"there are more than {policy.most_nodes} nodes in one partition")
        state = self.ledgers.pop(key)
        self.touch(present.keys_of(state))
        presence.give_up_node(self.ledger(state, policy, outputs, now), now)


def _key_of_ledger(cluster: str, node: str, replay: str) -> str:
    """A recording gets a ledger of its own, so that it cannot disturb a live node of the same name."""
    return f"{cluster}\0{node}\0{replay}"


def _give_up_hours(ledger: Ledger, now: float) -> None:
    """They hold something that cannot be summed up, such as a figure that an earlier release let in."""
    state = ledger.state
    since = min((now, *state.hours))
    state.hours = {}
    state.waiting_restarts = []
    message = "the compactor could not sum up this node's counts; see `probewatch dead-letters list`"
    ledger.announce("gap", since, duration_seconds=round(now - since, 3), cause="unusable_counts", message=message)
