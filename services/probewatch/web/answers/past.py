"""What happened: the changes, the summaries and the incidents of a span."""

from typing import Any, TypeVar

from probewatch.contracts.answers import Incident
from probewatch.contracts.api import Basis, Reply
from probewatch.contracts.records import Change, Summary
from probewatch.core.problems.cluster import workload_name
from probewatch.core.selection import Selection
from probewatch.history import incidents, records
from probewatch.history.timelines import reading
from probewatch.history.writer import HistoryWriter
from probewatch.queries.replies import basis_of, none_found
from probewatch.web.answers.basis import joined_basis
from probewatch.web.answers.pods import live_pods
from probewatch.web.parameters import from_cursor, to_cursor

T = TypeVar("T", Change, Incident)


def changes_page(
    writer: HistoryWriter, selection: Selection, most: int, cursor: str | None, *, of_nodes: bool = False
) -> Reply[Change]:
    read = records.changes_of_nodes if of_nodes else records.changes
    found = read(writer.database, selection, most, from_cursor(cursor, records.Place))
    following = to_cursor(found.places[-1]) if found.has_more else None
    return Reply[Change](items=found.records, next=following, basis=_basis_of_records(writer, selection, found))


def summaries_page(writer: HistoryWriter, selection: Selection, most: int, cursor: str | None) -> Reply[Summary]:
    found = records.summaries(writer.database, selection, most, from_cursor(cursor, records.Place))
    following = to_cursor(found.places[-1]) if found.has_more else None
    return Reply[Summary](items=found.records, next=following, basis=_basis_of_records(writer, selection, found))


def incidents_page(writer: HistoryWriter, selection: Selection, most: int, cursor: str | None) -> Reply[Incident]:
    after = from_cursor(cursor, incidents.Place) or incidents.FIRST
    found = incidents.incidents(writer.database, selection, most + 1, after)
    following = to_cursor(incidents.place_of(found[most - 1])) if len(found) > most else None
    basis = joined_basis(writer, selection.cluster)
    basis.unsure += writer.incident_faults + writer.doubts_about_span(selection.since, selection.until)
    basis.limits += writer.remarks_on_span(selection.since)
    presents = writer.presents_of(selection.cluster)
    if selection.labels and not any(selection.scope.within(each.health).labelled for each in presents):
        basis.unsure.append(none_found(selection.scope))
    elif not found:
        doubt_the_names(writer, selection, basis)
    return Reply[Incident](items=with_the_labels(writer, selection, found[:most]), next=following, basis=basis)


def doubt_the_names(writer: HistoryWriter, selection: Selection, basis: Basis) -> None:
    """For an empty answer. A mistyped name must not look like a quiet cluster."""
    named = selection._replace(kinds=(), labels=(), since=0, until=None)
    given = {name: value for name in ("namespace", "workload", "node", "pod") if (value := getattr(named, name))}
    if given and not _is_known(writer, named):
        names = " and ".join(f"{name} {value}" for name, value in given.items())
        basis.unsure.append(f"Nothing is known of {names}. Check the name.")


def _is_known(writer: HistoryWriter, named: Selection) -> bool:
    database = writer.database
    presents = writer.presents_of(named.cluster)
    if any(next(live_pods(present, named), None) for present in presents):
        return True
    if named.pod is None and named.node is None:
        if any(named.scope.has(each.namespace, each.name) for each in reading.workloads(database, named)):
            return True
    return bool(records.changes(database, named, 1).records or records.summaries(database, named, 1).records)


def with_the_labels(writer: HistoryWriter, selection: Selection, found: list[T]) -> list[T]:
    """The history has no workload's labels, so these are the ones that it has now."""
    if not selection.labels:
        return found
    scopes = {each.cluster: selection.scope.within(each.health) for each in writer.presents_of(selection.cluster)}

    def has_them(record: T) -> bool:
        scope = scopes.get(record.cluster, selection.scope)
        if isinstance(record, Incident):
            return scope.has_incident(record)
        return scope.has(record.namespace or "", workload_name(record.workload, record.pod))

    return list(filter(has_them, found))


def _basis_of_records(writer: HistoryWriter, selection: Selection, found: records.Found[Any]) -> Basis:
    """Records say themselves when a node was silent. And a recording is whole, whatever it cannot show of pods."""
    basis = joined_basis(
        writer,
        selection.cluster,
        lambda each: basis_of(each.assessment, each.assessment.faults if writer.is_live else []),
    )
    basis.unsure += writer.doubts_about_span(selection.since, selection.until)
    basis.limits = writer.remarks_on_span(selection.since)
    if not found.records:
        doubt_the_names(writer, selection, basis)
    return basis
