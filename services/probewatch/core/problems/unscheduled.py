"""Follows the pods that no node takes. They have no node, so their transitions go to the ledger of the node "".

A pod that leaves is never reported as gone, because it may have left for a node.
"""

import math
import re
from collections import Counter, OrderedDict

from probewatch.contracts.batches import Blockage, Transition
from probewatch.core.event_batches import EventBatcher
from probewatch.core.pods import PodView
from probewatch.core.schedule import Schedule
from probewatch.core.workloads.views import ClaimEvent

MAX_PODS = 10_000  # The ledger of one node holds little more.
MAX_CLAIMS = 10_000
RESTATE_EVERY = 3600.0
SCHEDULER_NEEDS = 20.0  # A scheduler that runs has given its verdict well before this.
NOT_LOOKED_AT = "no scheduler has given a verdict. It is down, or the schedulerName is wrong, or it waits for a volume"
_LACK_OF_ROOM = re.compile(r"Insufficient |Too many pods")
_ABOUT_VOLUMES = re.compile(r"volume", re.IGNORECASE)


class UnscheduledPods:
    def __init__(self, batcher: EventBatcher) -> None:
        self._batcher = batcher
        self._pods: dict[str, PodView] = {}
        self._reported: dict[str, str] = {}  # This has the message of each that is a problem.
        self._claims = OrderedDict[tuple[str, str], ClaimEvent]()
        self._reviews = Schedule()
        self._restated_at = 0.0
        self.dropped = Counter[str]()

    def listed(self, views: list[PodView], at: float) -> None:
        self._pods = {}
        self._reported = {}
        self._reviews = Schedule()
        self._restated_at = at
        for view in views:
            self.seen(view, at, deleted=False, is_found=True)
        self._batcher.add_transition("", Transition(kind="listed", time=at))

    def seen(self, view: PodView, at: float, *, deleted: bool, is_found: bool = False) -> None:
        waits = not (deleted or view.node or view.finished or view.is_gated or view.deleted_at is not None)
        if not waits:
            self._reviews.set(view.uid, math.inf)
            if self._pods.pop(view.uid, None):
                self._report(view, at, None)
        elif view.uid not in self._pods and len(self._pods) >= MAX_PODS:
            self.dropped["unschedulable_pod"] += 1
        else:
            self._pods[view.uid] = view
            self._report(view, at, self._obstacle_of(view, at), is_found=is_found)

    def claim_failed(self, event: ClaimEvent, at: float) -> None:
        key = (event.namespace, event.name)
        if key in self._claims and self._claims[key].last > event.last:
            return
        self._claims[key] = event
        if len(self._claims) > MAX_CLAIMS:
            self._claims.popitem(last=False)
        for view in self._pods.values():
            if event.name in view.claims and view.namespace == event.namespace:
                self._report(view, at, self._obstacle_of(view, at))

    def review(self, now: float) -> None:
        while (uid := self._reviews.take_due(now)) is not None:
            self._report(self._pods[uid], now, self._obstacle_of(self._pods[uid], now), is_found=True)
        # The ledger forgets a pod of which it hears nothing for two days.
        if self._pods and now - self._restated_at >= RESTATE_EVERY:
            self.listed(list(self._pods.values()), now)

    def _obstacle_of(self, view: PodView, at: float) -> str | None:
        said = view.unschedulable
        if said is None and at < view.created_at + SCHEDULER_NEEDS:
            self._reviews.set(view.uid, view.created_at + SCHEDULER_NEEDS)
            return None
        if said and view.runs_once and _LACK_OF_ROOM.search(said):
            return None  # It waits its turn.
        said = said or NOT_LOOKED_AT
        claims = filter(None, (self._claims.get((view.namespace, name)) for name in view.claims))
        claim = next(claims, None) if _ABOUT_VOLUMES.search(said) else None
        # It comes first, because the scheduler's words are long and say less.
        return f"claim {claim.name}: {claim.message.rstrip('.')}. {said}" if claim else said

    def _report(self, view: PodView, at: float, message: str | None, *, is_found: bool = False) -> None:
        is_news = message != self._reported.pop(view.uid, None)
        blockage = None
        if message:
            self._reported[view.uid] = message
            waited = max(0, at - (view.since("PodScheduled") or view.created_at or at)) if is_found else None
            blockage = Blockage(reason="unschedulable", message=message, duration_seconds=waited)
        if is_news:
            found = Transition(kind="found", time=at, pod_uid=view.uid, routine=True, blockage=blockage)
            self._batcher.add_transition("", found, view.identity)
