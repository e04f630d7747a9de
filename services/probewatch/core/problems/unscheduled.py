"""Follows the pods that no node takes. They have no node, so their transitions go to the ledger of the node "".

A pod that leaves is never reported as gone, because it may have left for a node.
"""

from collections import Counter

from probewatch.contracts.batches import Blockage, Transition
from probewatch.core.event_batches import EventBatcher
from probewatch.core.pods import PodView

MAX_PODS = 10_000  # The ledger of one node holds little more.
RESTATE_EVERY = 3600.0


class UnscheduledPods:
    def __init__(self, batcher: EventBatcher) -> None:
        self._batcher = batcher
        self._pods: dict[str, PodView] = {}
        self._restated_at = 0.0
        self.dropped = Counter[str]()

    def listed(self, views: list[PodView], at: float) -> None:
        self._pods = {}
        self._restated_at = at
        for view in views:
            self.seen(view, at, deleted=False, is_found=True)
        self._batcher.add_transition("", Transition(kind="listed", time=at))

    def seen(self, view: PodView, at: float, *, deleted: bool, is_found: bool = False) -> None:
        is_known = view.uid in self._pods
        if deleted or view.node or not view.unschedulable or view.deleted_at is not None:
            if is_known:
                del self._pods[view.uid]
                self._report(view, at, None)
        elif not is_known and len(self._pods) >= MAX_PODS:
            self.dropped["unschedulable_pod"] += 1
        else:
            self._pods[view.uid] = view
            if not is_known:
                waited = max(0, at - (view.since("PodScheduled") or at)) if is_found else None
                self._report(
                    view, at, Blockage(reason="unschedulable", message=view.unschedulable, duration_seconds=waited)
                )

    def restate_if_due(self, now: float) -> None:
        """The ledger forgets a pod of which it hears nothing for two days."""
        if self._pods and now - self._restated_at >= RESTATE_EVERY:
            self.listed(list(self._pods.values()), now)

    def _report(self, view: PodView, at: float, blockage: Blockage | None) -> None:
        found = Transition(kind="found", time=at, pod_uid=view.uid, routine=True, blockage=blockage)
        self._batcher.add_transition("", found, view.identity)
