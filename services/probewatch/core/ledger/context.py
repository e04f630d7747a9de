"""What every step of the ledger works on: a node's state, the policy, and the records produced so far.

Every change is made here, so each carries the identity of its node and pod, and each moves their state.
"""

from typing import Any, cast

from probewatch.contracts.batches import Transition
from probewatch.contracts.records import Change, Details
from probewatch.contracts.states import StateKey
from probewatch.contracts.times import rfc3339, to_datetime
from probewatch.contracts.vocabulary import ChangeKind
from probewatch.core.ledger.drafts import BLANK_CHANGE, ChangeDraft, Draft
from probewatch.core.ledger.policy import Policy
from probewatch.core.ledger.state.node import LedgerState
from probewatch.core.ledger.state.pods import PodIdentity, PodState, ProbeState
from probewatch.core.problems import conditions, troubles

_DETAILS = frozenset(Details.model_fields) | {"kind", "pod_uid", "container", "probe"}
MAX_PROBES_PER_POD = 512


class Ledger:
    def __init__(
        self, state: LedgerState, policy: Policy, outputs: list[Draft], touched: dict[StateKey, None], now: float
    ) -> None:
        self.state = state
        self.policy = policy
        self.outputs = outputs
        self._touched = touched
        # A state is dated by the broker's clock. A batch sets the last two from what is known of its sender's.
        self._learnt_at = now
        self.known_until = now
        self.clock_lead = 0.0

    def touch(self, pod_uid: str | None) -> None:
        """Notes that the state of a pod, or of the node, may have changed."""
        self._touched[self.state.key_of(pod_uid)] = None

    def touch_workload(self, key: str) -> None:
        self._touched[self.state.key_of_workload(key)] = None

    def set_message(self, pod_uid: str, kind: str, container: str | None, message: str | None) -> None:
        """Better words for a trouble are no change, but its state has them."""
        status = self.state.pods[pod_uid].status
        if status and message:
            troubles.set_message(status, kind, container, message)
            self.touch(pod_uid)

    def when(self, time: float) -> troubles.When:
        at = max(0, min(time - self.clock_lead, self.known_until))
        return troubles.When(round(at, 3), self.known_until, round(self._learnt_at, 3))

    def identity(self, name: PodIdentity | None) -> dict[str, Any]:
        fields: dict[str, Any] = {"cluster": self.state.cluster, "node": self.state.node or None}
        if name:
            fields.update(namespace=name.namespace, pod=name.name, workload=name.workload, labels=name.labels or {})
            fields["workload_revision"] = name.revision
        return fields

    def announce(self, kind: ChangeKind, time: float, pod_uid: str | None = None, **details: Any) -> None:
        self._append(details | {"kind": kind, "pod_uid": pod_uid}, time)

    def pass_on(self, transition: Transition, *, kind: ChangeKind | None = None, **changed: Any) -> None:
        """Announces a transition as it is, except for the fields that are given."""
        details = _details_of(transition)
        if kind is not None:
            details["kind"] = kind
        self._append(details | changed, transition.time)

    def as_change(self, transition: Transition) -> Change:
        """For a transition that is not announced, but that moves its pod's state."""
        return _view_of(self._fields_of(_details_of(transition)))

    def remove_status(self, pod_uid: str, pod: PodState) -> None:
        # A pod without a node has only left the queue, and may be listed in it again.
        pod.has_departed = bool(self.state.node)
        if pod.status:
            pod.status = None
            self.touch(pod_uid)

    def _fields_of(self, details: dict[str, Any]) -> dict[str, Any]:
        pod = self.state.pods.get(details.get("pod_uid") or "")
        fields = BLANK_CHANGE | details
        fields |= self.identity(pod.name if pod else None)
        return fields

    def _append(self, details: dict[str, Any], time: float) -> None:
        fields = self._fields_of(details)
        fields["time"] = rfc3339(to_datetime(time))
        fields["replayed"] = self.state.replay
        self.outputs.append(ChangeDraft(fields))
        self._move_state(_view_of(fields), time)

    def _move_state(self, change: Change, time: float) -> None:
        state = self.state
        uid = change.pod_uid
        if uid is None:
            if change.kind in ("node_silent", "node_back"):  # The ledger itself dates these, by the broker's clock.
                when = troubles.When(round(time, 3), self._learnt_at, round(self._learnt_at, 3))
            else:
                when = self.when(time)
            state.troubles = troubles.apply_to_node(state.troubles, change, when)
            self.touch(None)
        elif pod := state.pods.get(uid):
            if conditions.shows_departure(change):
                if change.kind == "gone" or not is_stuck_leaving(pod):
                    self.remove_status(uid, pod)
            elif change.kind == "unblocked" and pod.has_departed:
                self.remove_status(uid, pod)
            elif not pod.has_departed or (change.kind == "blocked" and change.cause == "stuck"):
                pod.status = troubles.apply(pod.status, change, self.when(time))
                self.touch(uid)


def is_stuck_leaving(pod: PodState) -> bool:
    """A pod that has departed has a state again only if it does not go."""
    return pod.has_departed and pod.status is not None


def _details_of(transition: Transition) -> dict[str, Any]:
    values = transition.__dict__
    details = {name: values[name] for name in transition.__pydantic_fields_set__ & _DETAILS}
    if transition.probes:
        details["probes"] = {probe: settings.__dict__ for probe, settings in transition.probes.items()}
    if transition.declared:
        details["declared"] = transition.declared.__dict__
    return details


def _view_of(fields: dict[str, Any]) -> Change:
    """It has a change's attributes, apart from its time. A model for each change would slow the fold."""
    view = _View()
    view.__dict__ = fields
    return cast(Change, view)


class _View:
    pass


def probe_state(pod: PodState, container: str | None, probe: str | None) -> ProbeState:
    """Finds or adds a probe's state. Past the limit, the state that is returned is not remembered."""
    key = f"{container or ''}/{probe or ''}"
    state = pod.probes.get(key)
    if state is None:
        state = ProbeState()
        if len(pod.probes) < MAX_PROBES_PER_POD:
            pod.probes[key] = state
    return state


def container_and_probe(key: str) -> dict[str, Any]:
    """Turns a key of `PodState.probes` into the fields of a change."""
    container, _, probe = key.partition("/")
    return {"container": container or None, "probe": probe or None}
