"""What is broken now."""

import asyncio
import secrets
import time
from itertools import chain
from typing import NamedTuple

from probewatch.contracts.answers import Problem
from probewatch.contracts.api import Basis, Reply
from probewatch.core.problems.report import Rank
from probewatch.core.selection import Selection
from probewatch.history.current_health import CurrentHealth
from probewatch.history.writer import HistoryWriter
from probewatch.queries.replies import basis_of_problems, unsure_if_empty
from probewatch.web.answers.basis import joined_basis
from probewatch.web.answers.pods import live_pods
from probewatch.web.parameters import ParameterError, from_cursor, to_cursor

TIME_PER_REQUEST = 0.03
TIME_PER_TURN = 0.01
REST = 0.1
MAX_LISTINGS = 16
UNRANKED = "Pods are changing faster than their problems are ranked, so some of the latest are missing."


class _Place(NamedTuple):
    listing: str
    skipped: int


class Problems:
    def __init__(self, writer: HistoryWriter) -> None:
        self._writer = writer
        # Problems change their order all the time. So the pages of one answer all come from its first listing.
        self._listings: dict[str, list[Rank]] = {}

    async def keep_ranking(self) -> None:
        while True:
            self._rank(None, TIME_PER_TURN)
            await asyncio.sleep(REST)

    def _rank(self, cluster: str | None, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for present in self._writer.presents_of(cluster):
            present.rank(deadline)

    def ranks(self, selection: Selection) -> list[Rank]:
        if not _names_a_subject(selection):
            self._rank(selection.cluster, TIME_PER_REQUEST)
        lists = [_ranks_of(present, selection) for present in self._writer.presents_of(selection.cluster)]
        return lists[0] if len(lists) == 1 else sorted(chain(*lists))

    def listing(self, selection: Selection) -> tuple[list[Rank], Basis]:
        scope = selection.scope
        ranks = self.ranks(selection)
        basis = joined_basis(
            self._writer, selection.cluster, lambda each: basis_of_problems(each.assessment, scope, each.remarks)
        )
        is_all_ranked = all(present.is_ranked for present in self._writer.presents_of(selection.cluster))
        if not (is_all_ranked or _names_a_subject(selection)):
            basis.unsure.append(UNRANKED)
        return ranks, unsure_if_empty(basis, scope)

    def of(self, ranks: list[Rank]) -> list[Problem]:
        return list(filter(None, (self._writer.presents[rank.cluster].problem(rank) for rank in ranks)))

    def page(self, selection: Selection, most: int, cursor: str | None) -> Reply[Problem]:
        ranks, basis = self.listing(selection)
        place = from_cursor(cursor, _Place)
        if place is None:
            place = _Place(secrets.token_hex(8), 0)
        elif place.listing in self._listings and place.skipped >= 0:
            ranks = self._listings.pop(place.listing)
        else:
            raise ParameterError("cursor", "its listing is no longer kept. Ask for the first page again")
        end = place.skipped + most
        following = None
        if end < len(ranks):
            self._listings[place.listing] = ranks
            following = to_cursor(place._replace(skipped=end))
            if len(self._listings) > MAX_LISTINGS:
                del self._listings[next(iter(self._listings))]
        return Reply[Problem](items=self.of(ranks[place.skipped : end]), next=following, basis=basis)


def _names_a_subject(selection: Selection) -> bool:
    """A workload, a pod or a node has few problems, so they can always be ranked at once."""
    return any(name is not None for name in (selection.workload, selection.pod, selection.node))


def _ranks_of(present: CurrentHealth, selection: Selection) -> list[Rank]:
    scope = selection.scope.within(present.health)
    if selection.node is not None or selection.pod is not None:
        own = {(each.namespace, each.workload, each.reason) for each in live_pods(present, selection)}
        ranks = present.ranks_of({f"{namespace}/{workload}" for namespace, workload, _ in own})
        ranks = [rank for rank in ranks if (rank.namespace, rank.workload, rank.reason) in own]
    elif selection.workload is not None:
        ranks = present.ranks_of(set(scope.workloads_of(present.health)))
    else:
        ranks = list(present.ranks)
    if scope.namespace is not None:
        ranks = [rank for rank in ranks if rank.namespace == scope.namespace]
    if scope.labels:
        ranks = [rank for rank in ranks if scope.has(rank.namespace, rank.workload)]
    if selection.until is not None:
        ranks = [rank for rank in ranks if rank.since < selection.until]
    return ranks
