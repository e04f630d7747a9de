"""What every step of the ledger works on: a node's state, the policy, and the records produced so far.

Every change is made here, so each carries the identity of its node and pod.
"""

from typing import Any, NamedTuple

from probewatch.contracts.batches import Transition
from probewatch.contracts.records import Details
from probewatch.contracts.times import HOUR, rfc3339, to_datetime
from probewatch.contracts.vocabulary import ChangeKind
from probewatch.core.ledger.drafts import BLANK_CHANGE, ChangeDraft, Draft
from probewatch.core.ledger.state.node import LedgerState
from probewatch.core.ledger.state.pods import PodIdentity, PodState, ProbeState

_DETAILS = frozenset(Details.model_fields) | {"kind", "pod_uid", "container", "probe"}
MAX_PROBES_PER_POD = 512


class Policy(NamedTuple):
    """The ledger's thresholds. All but the first are in seconds."""

    flap_changes: int = 6
    flap_seconds: float = 600
    silent_seconds: float = 180
    close_after: float = 300  # An hour waits this long after its end for the last counts.
    revise_for: float = 6 * HOUR  # A closed hour can be revised for this long.
    evidence_wait: float = 30  # A restart waits this long for an Event that gives its cause.


class Ledger:
    def __init__(self, state: LedgerState, policy: Policy, outputs: list[Draft]) -> None:
        self.state = state
        self.policy = policy
        self.outputs = outputs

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
        values = transition.__dict__
        details = {name: values[name] for name in transition.__pydantic_fields_set__ & _DETAILS}
        if transition.probes:
            details["probes"] = {probe: settings.__dict__ for probe, settings in transition.probes.items()}
        if kind is not None:
            details["kind"] = kind
        self._append(details | changed, transition.time)

    def _append(self, fields: dict[str, Any], time: float) -> None:
        pod = self.state.pods.get(fields.get("pod_uid") or "")
        fields = BLANK_CHANGE | fields
        fields |= self.identity(pod.name if pod else None)
        fields["time"] = rfc3339(to_datetime(time))
        fields["replayed"] = self.state.replay
        self.outputs.append(ChangeDraft(fields))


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
