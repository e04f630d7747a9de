"""Lists ReplicaSets or ControllerRevisions, and keeps of each workload's old ones only the latest.

A Deployment keeps ten of them, so a list that kept them all would take ten times the memory.
"""

from typing import NamedTuple

from probewatch.sources.api_server.pods import controller_of
from probewatch.sources.api_server.watching import Listing, Reduce
from probewatch.sources.api_server.workloads import revision_rank
from probewatch.sources.values import Json

# The present revision's ReplicaSet has pods, and is listed anyway. No ControllerRevision has any.
KEPT_WITHOUT_PODS = {"ReplicaSet": 1, "ControllerRevision": 2}


class _Ranked(NamedTuple):
    rank: tuple[int, float]
    item: Json | None
    is_reduced: bool


class RevisionListing(Listing):
    def __init__(self, kind: str, reduce: Reduce) -> None:
        super().__init__(reduce)
        self._most = KEPT_WITHOUT_PODS[kind]
        self._latest: dict[str, list[_Ranked]] = {}  # The key names the owner.

    def add_page(self, page: list[Json]) -> None:
        """A template is costly to reduce, so that waits until the page has shown which are kept."""
        super().add_page([item for item in page if _has_or_wants_pods(item)])
        owners = set()
        for item in page:
            if not _has_or_wants_pods(item) and (owner := controller_of(item["metadata"])):
                key = f"{item['metadata']['namespace']}/{owner['kind']}/{owner['name']}"
                known = [*self._latest.get(key, ()), _Ranked(revision_rank(item), item, is_reduced=False)]
                self._latest[key] = sorted(known, key=lambda each: each.rank)[-self._most :]
                owners.add(key)
        for key in owners:
            self._latest[key] = [self._reduced(each) for each in self._latest[key]]

    def _reduced(self, ranked: _Ranked) -> _Ranked:
        if ranked.is_reduced or ranked.item is None:
            return ranked
        return _Ranked(ranked.rank, self._reduce(ranked.item), is_reduced=True)

    def items(self) -> list[Json]:
        return super().items() + [each.item for latest in self._latest.values() for each in latest if each.item]


def _has_or_wants_pods(item: Json) -> bool:
    return "spec" in item and bool(item["spec"].get("replicas") != 0 or (item.get("status") or {}).get("replicas"))
