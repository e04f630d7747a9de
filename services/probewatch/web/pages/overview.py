"""What Now shows: a few totals, and what is broken. An outage is there once, as a problem or as an incident."""

from collections.abc import Callable
from typing import Any, NamedTuple

from probewatch.contracts.answers import Incident, Problem
from probewatch.contracts.api import Basis
from probewatch.contracts.records import KINDS
from probewatch.core.problems.report import IMPACTS, Rank
from probewatch.history import incidents, records
from probewatch.history.database import HistoryError, TooSlowError
from probewatch.history.writer import HistoryWriter
from probewatch.queries.replies import none_found
from probewatch.web.answers import past
from probewatch.web.answers.as_of import as_of
from probewatch.web.answers.availability import Meter
from probewatch.web.answers.basis import joined_basis
from probewatch.web.answers.problems import Problems
from probewatch.web.pages.asking import Asking
from probewatch.web.pages.workloads import Workloads

PAGE_SIZE = 50
MOST_LASTING = 30
MOST_MEMBERS = 5
MOST_LATEST = 15
_NEWS = tuple(kind for kind in KINDS if kind != "found_ready")


class UnseenNode(NamedTuple):
    is_ready: bool
    since: float
    cluster: str
    node: str
    pods: int
    message: str | None


class Outage(NamedTuple):
    """One problem with its own incident if it has one, or an incident of several workloads with their problems."""

    incident: Incident | None
    problems: list[Problem]
    problem_count: int


class _Group(NamedTuple):
    incident: Incident
    ranks: list[Rank]


def unseen_nodes(writer: HistoryWriter, cluster: str | None) -> list[UnseenNode]:
    """Those that are not ready come first, and then those whose agent is silent."""
    found = []
    for present in writer.presents_of(cluster):
        health = present.health
        troubled = (name for name, node in health.nodes.items() if node.troubles)
        for name in troubled:
            not_ready = health.node_trouble(name, "node_not_ready")
            if trouble := not_ready or health.node_trouble(name, "node_silent"):
                pods = len(list(health.uids_on(name)))
                found.append(UnseenNode(not_ready is None, trouble.since, present.cluster, name, pods, trouble.message))
    return sorted(found, key=lambda each: each[:4])


def overview(
    writer: HistoryWriter, problems: Problems, workloads: Workloads, asking: Asking
) -> tuple[Basis, dict[str, Any]]:
    selection = asking.selection
    database = writer.database
    context: dict[str, Any] = {"table": None, "latest": [], "unseen_nodes": [], "meter": None}
    problems_of: Callable[[list[Rank]], list[Problem]] = problems.of
    lasting = []
    if asking.is_past:
        basis = joined_basis(writer, selection.cluster)
        with database.time_limit():
            meter = Meter(writer, selection)
            moment = as_of(database, meter, meter.workloads())
        ranks = list(moment.problems)
        problems_of = lambda some: [moment.problems[each] for each in some]  # noqa: E731
        basis.workloads = moment.conditions.total()
        basis.pods = moment.pods
        # What makes the present unsure says nothing about that moment.
        basis.unsure = moment.doubts or ([] if basis.workloads else [none_found(selection.scope)])
        context |= {"down": moment.conditions["down"], "degraded": moment.conditions["degraded"]}
    else:
        ranks, basis = problems.listing(selection._replace(until=None))
        impacts = {
            f"{each.cluster}/{each.namespace}/{each.workload}": each.impact for each in ranks if not each.is_warning
        }
        down = sum(IMPACTS[each] == "down" for each in impacts.values())
        context |= {"down": down, "degraded": len(impacts) - down}
        context["unseen_nodes"] = unseen_nodes(writer, selection.cluster)
    basis.limits += writer.incident_faults
    at = selection.until if asking.is_past else None
    try:
        with database.time_limit():
            lasting = incidents.lasting(database, selection, MOST_LASTING + 1, at)
            news = selection._replace(kinds=_NEWS, until=at or writer.retention.far_ahead)
            context["latest"] = past.with_the_labels(
                writer, selection, records.latest_changes(database, news, MOST_LATEST)
            )
            meter = context["meter"] = Meter(writer, selection)
            context["table"] = workloads.table(asking, meter)
        basis.unsure += writer.doubts_about_span(at or writer.now, at)
    except (HistoryError, TooSlowError) as error:  # The problems come from memory, and are still worth showing.
        basis.unsure.append(f"Incidents, availability or the latest changes may be missing: {error}")
    groups = _grouped(ranks, past.with_the_labels(writer, selection, lasting[:MOST_LASTING]))
    page = groups[asking.filters.skip : asking.filters.skip + PAGE_SIZE]
    shown = [each if isinstance(each, _Group) else (None, [each]) for each in page]
    outages = [Outage(incident, problems_of(own[:MOST_MEMBERS]), len(own)) for incident, own in shown]
    return basis, context | {
        "outages": outages,
        "outage_count": len(groups),
        "problem_count": len(ranks),
        "page_size": PAGE_SIZE,
        "has_more_incidents": len(lasting) > MOST_LASTING,
    }


def _grouped(ranks: list[Rank], lasting: list[Incident]) -> list[_Group | Rank]:
    """An incident takes the place of its worst problem. One whose problems have all ended comes last.

    A problem that is in no incident stands for itself, since a storm has too many to make a group of each.
    """
    incidents_of: dict[tuple[str, str, str], list[int]] = {}
    for number, incident in enumerate(lasting):
        for each in incident.workloads:
            incidents_of.setdefault((incident.cluster, each.namespace, each.workload), []).append(number)
    # An incident cannot hold the problems of the workloads that it does not name, and must not be lost among them.
    widest: list[_Group | Rank] = []
    others: list[_Group | Rank] = []
    groups: dict[int, _Group] = {}
    for rank in ranks:
        numbers = incidents_of.get((rank.cluster, rank.namespace, rank.workload))
        if not numbers or rank.is_warning:
            others.append(rank)
            continue
        # Where a workload is in two incidents, its node's takes the problem that the node causes.
        number = min(numbers, key=lambda each: (lasting[each].scope == "node") != (rank.reason == "node"))
        if number not in groups:
            incident = lasting[number]
            groups[number] = _Group(incident, [])
            names_only_some = incident.workloads_affected > len(incident.workloads)
            (widest if names_only_some else others).append(groups[number])
        groups[number].ranks.append(rank)
    return widest + others + [_Group(each, []) for number, each in enumerate(lasting) if number not in groups]
