"""Reads files of saved Events and objects, and gives the Events back in the order of their times."""

import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

from probewatch.contracts.batches import EventReport, PodName
from probewatch.errors import ProbewatchError
from probewatch.sources.api_server.events import PodEvent, parse_event
from probewatch.sources.files.documents import read_entries
from probewatch.sources.files.envelopes import MENTION, NoEventError, events_in
from probewatch.sources.files.objects import objects_in
from probewatch.sources.files.reading import Skipped, Text
from probewatch.sources.files.saved_cluster import SavedCluster
from probewatch.sources.values import MALFORMED, describe

_TABLE = re.compile(
    r"^(?:(?:NAMESPACE|EVENT) +)*LAST ?SEEN\s+\w|^(?:NAMESPACE +)?NAME +READY "
    r"|^Events:[ \t]*$|^\S+ +(?:Warning|Normal) +\w+ +\w+/",
    re.M,
)
REMEDY = "save them with `kubectl get pods,events -o json` (or `-o yaml`)"


class NoEventsError(ProbewatchError):
    pass


def in_order(events: Iterable[PodEvent]) -> Iterator[PodEvent]:
    # They are sorted in a temporary database, because a file can be larger than memory.
    with closing(sqlite3.connect("")) as sorter:
        sorter.execute("CREATE TABLE events (last, count, node, namespace, pod, report)")
        rows = (
            (report.last, report.count, node, pod.namespace, pod.name, report.model_dump_json())
            for node, pod, report in events
        )
        sorter.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", rows)
        ordered = sorter.execute("SELECT node, namespace, pod, report FROM events ORDER BY last, count, rowid")
        for node, namespace, pod, report in ordered:
            yield PodEvent(node, PodName(namespace=namespace, name=pod), EventReport.model_validate_json(report))


def read_saved_events(file: Text, skipped: Skipped, counted_as: str, cluster: SavedCluster) -> Iterator[PodEvent]:
    """`cluster` is given every Event and object. Raises `NoEventsError` for a file that holds something else."""
    tally = skipped.tally(counted_as, "item")
    understood = tally[True]
    others = tally[False]

    def on_bad(line: int, reason: str) -> None:
        tally[False] += 1
        skipped.add(f"{file.label} line {line}", reason)

    def add_objects(line: int, entry: object) -> bool:
        change = entry if isinstance(entry, dict) and "type" in entry and "object" in entry else {"object": entry}
        has_objects = False
        for item in objects_in(change["object"]):
            has_objects = True
            try:
                tally[cluster.add_object(item, is_deleted=change.get("type") == "DELETED")] += 1
            except MALFORMED as error:
                on_bad(line, describe(error))
        return has_objects

    for line, entry in _entries(file, on_bad):
        has_objects = add_objects(line, entry)
        try:
            for event in events_in(entry):
                try:
                    parsed = parse_event(event)
                    cluster.add_event(event)
                except MALFORMED as error:
                    on_bad(line, describe(error))
                    continue
                tally[True] += 1
                if isinstance(parsed, PodEvent):
                    yield parsed
        except NoEventError:
            tally[False] += not has_objects
        except MALFORMED as error:
            on_bad(line, describe(error))
    if tally[False] > others and tally[True] == understood:
        raise no_events_in(file.label)


def no_events_in(label: str) -> NoEventsError:
    return NoEventsError(f"{label} holds no pods and no Events that can be read: {REMEDY}")


def _entries(file: Text, on_bad: Callable[[int, str], None]) -> Iterator[tuple[int, object]]:
    if not file.start.strip():
        raise NoEventsError(f"{file.label} is empty: {REMEDY}")
    if _TABLE.search(file.start) and not MENTION.search(file.start) and not file.start.lstrip().startswith(("{", "[")):
        raise NoEventsError(f"{file.label} is kubectl's table, which leaves out counts and containers: {REMEDY}")
    entries = read_entries(file, on_bad)
    if entries is None:
        advice = f"If it is a kubelet's log, name it kubelet.log. If it has pods or Events, {REMEDY}"
        raise NoEventsError(f"{file.label} begins as neither JSON, YAML nor a kubelet's log. {advice}")
    return entries
