"""Joins what the answers about several clusters rest on."""

from collections.abc import Callable

from probewatch.contracts.api import Basis
from probewatch.contracts.times import to_datetime
from probewatch.history.current_health import CurrentHealth
from probewatch.history.writer import HistoryWriter
from probewatch.queries.replies import basis_of

MAX_REMARKS = 50


def plain_basis(present: CurrentHealth) -> Basis:
    return basis_of(present.assessment, present.assessment.reasons_to_be_unsure())


def joined_basis(
    writer: HistoryWriter, cluster: str | None, of_one: Callable[[CurrentHealth], Basis] = plain_basis
) -> Basis:
    writer.refresh()
    presents = writer.presents_of(cluster)
    bases = {present.cluster: of_one(present) for present in presents}
    as_of = min((present.assessment.now for present in presents), default=writer.now)
    joined = Basis(source=writer.source, time=to_datetime(as_of))
    joined.unsure = [*writer.faults, *_by_cluster({name: each.unsure for name, each in bases.items()})]
    joined.limits = _by_cluster({name: each.limits for name, each in bases.items()})
    for count in ("pods", "workloads", "nodes"):
        if counts := [getattr(each, count) for each in bases.values() if getattr(each, count) is not None]:
            setattr(joined, count, sum(counts))
    if not (presents or writer.faults):
        joined.unsure.append(_why_nothing(writer, cluster))
    return joined


def _by_cluster(remarks: dict[str, list[str]]) -> list[str]:
    """A remark that holds for every cluster is given once, and any other says which it is about."""
    found: dict[str, None] = {}
    for cluster, own in remarks.items():
        for remark in own:
            found[remark if all(remark in each for each in remarks.values()) else f"{cluster}: {remark}"] = None
    if len(found) > MAX_REMARKS:
        return [*list(found)[:MAX_REMARKS], f"There are {len(found) - MAX_REMARKS} more. Choose a cluster."]
    return list(found)


def _why_nothing(writer: HistoryWriter, cluster: str | None) -> str:
    if writer.presents:
        return f"No record is of cluster {cluster}. Check its name."
    return "No record has come yet. Check that the agents and the compactor run, with `probewatch doctor`."
