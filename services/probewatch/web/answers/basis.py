"""Joins what the answers about several clusters rest on."""

from collections.abc import Callable

from probewatch.contracts.api import Basis
from probewatch.contracts.times import to_datetime
from probewatch.history.replies import basis_of
from probewatch.web.keeper import Keeper
from probewatch.web.present import Present

MAX_REMARKS = 50


def plain_basis(present: Present) -> Basis:
    return basis_of(present.assessment, present.assessment.reasons_to_be_unsure())


def joined_basis(keeper: Keeper, cluster: str | None, of_one: Callable[[Present], Basis] = plain_basis) -> Basis:
    presents = keeper.presents_of(cluster)
    bases = {present.cluster: of_one(present) for present in presents}
    joined = Basis(source=keeper.source, time=to_datetime(keeper.now))
    joined.unsure = [*keeper.faults, *_by_cluster({name: each.unsure for name, each in bases.items()})]
    joined.limits = _by_cluster({name: each.limits for name, each in bases.items()})
    for count in ("pods", "workloads", "nodes"):
        if counts := [getattr(each, count) for each in bases.values() if getattr(each, count) is not None]:
            setattr(joined, count, sum(counts))
    if not (presents or keeper.faults):
        joined.unsure.append(_why_nothing(keeper, cluster))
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


def _why_nothing(keeper: Keeper, cluster: str | None) -> str:
    if keeper.presents:
        return f"No record is of cluster {cluster}. Check its name."
    return "No record has come yet. Check that the agents and the compactor run, with `probewatch doctor`."
