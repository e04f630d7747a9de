"""Collects the changes and summaries of one pod or workload, each once, and keeps their number bounded."""

from collections import deque
from collections.abc import Sequence

from probewatch.contracts.answers import Finding
from probewatch.contracts.records import Change, Output, Summary
from probewatch.contracts.times import hour_of
from probewatch.core.problems.cluster import workload_name
from probewatch.core.problems.conditions import shows_departure, sort_of
from probewatch.core.selection import Selection

MAX_RECORDS = 50_000


class History:
    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        self.remarks: list[str] = []  # These tell the reader what may be missing.
        self.findings: list[Finding] = []
        self.until: float | None = None  # The history reaches to here, which may be past its last record.
        self._changes: dict[str, Change] = {}
        self._node_changes: deque[Change] = deque(maxlen=MAX_RECORDS)
        self._summaries: dict[tuple[object, ...], Summary] = {}
        self._earlier: dict[tuple[object, ...], Change] = {}

    def add(self, record: Output) -> None:
        selection = self.selection
        if isinstance(record, Change) and record.replayed:
            self.until = max(self.until or 0, record.time.timestamp())
        if isinstance(record, Change) and record.pod is None:
            if record.cluster == selection.cluster and selection.is_in_time(record):
                self._node_changes.append(record)
        elif isinstance(record, Change) and selection.has(record):
            self._changes[record.id] = record
        elif isinstance(record, Change) and self._is_earlier(record):
            self.add_earlier(record)
        elif isinstance(record, Summary) and selection.has(record):
            key = (record.hour, record.pod_uid, record.container, record.probe, record.addition and record.id)
            if key not in self._summaries or record.revision > self._summaries[key].revision:
                self._summaries[key] = record
        for table in (self._changes, self._summaries):
            if len(table) > MAX_RECORDS:
                del table[next(iter(table))]  # type: ignore[arg-type]
                self.remark(f"Only the last {MAX_RECORDS} records are shown. Narrow it with --since.")

    def _is_earlier(self, change: Change) -> bool:
        selection = self.selection
        return bool(selection.since) and selection._replace(since=None, until=selection.since).has(change)

    def add_earlier(self, change: Change) -> None:
        """It keeps only what tells how things were when the span began."""
        is_of_this_hour = change.time.timestamp() >= hour_of(self.selection.since or 0)
        run = change.episode_id if is_of_this_hour else None  # The hour's runs tell which of its flakes are known.
        key = (change.pod_uid, change.node, *sort_of(change), run)
        if key not in self._earlier or self._earlier[key].time <= change.time:
            self._earlier.pop(key, None)
            self._earlier[key] = change
        if len(self._earlier) > MAX_RECORDS:
            del self._earlier[next(iter(self._earlier))]

    @property
    def earlier(self) -> list[Change]:
        """It leaves out the pods that had gone by then."""
        changes = sorted(self._earlier.values(), key=lambda change: change.time)
        gone = {(each.pod_uid, each.node) for each in changes if each.pod_uid and shows_departure(each)}
        return [each for each in changes if (each.pod_uid, each.node) not in gone]

    def add_newest_first(self, records: Sequence[Output]) -> None:
        for record in reversed(records):
            self.add(record)

    def remark(self, text: str) -> None:
        if text not in self.remarks:
            self.remarks.append(text)

    @property
    def has_records(self) -> bool:
        return bool(self._changes or self._summaries)

    @property
    def may_have_findings(self) -> bool:
        kinds = ("failing", "failed", "never_ready", "flapping", "throttled")
        return bool(self._summaries) or any(change.kind in kinds for change in self._changes.values())

    def add_findings(self, findings: list[Finding]) -> None:
        """Keeps those about the workloads of the selected pods."""
        records: list[Output] = [*self._changes.values(), *self._summaries.values()]
        workloads = {(each.namespace, workload_name(each.workload, each.pod)) for each in records}
        self.findings = [each for each in findings if (each.namespace, each.workload) in workloads]

    @property
    def nodes(self) -> set[str]:
        names = {change.node for change in self._changes.values()} | {each.node for each in self._summaries.values()}
        names |= {change.node for change in self.earlier}
        return {name for name in (*names, self.selection.node) if name}

    @property
    def changes(self) -> list[Change]:
        """The selected changes, with those of their nodes, which show when the pods could not be seen."""
        nodes = self.nodes
        around = {c.id: c for c in self._node_changes if c.node in nodes and (c.kind != "gap" or c.duration_seconds)}
        return sorted((self._changes | around).values(), key=lambda change: change.time)

    @property
    def summaries(self) -> list[Summary]:
        return sorted(self._summaries.values(), key=lambda s: (s.hour, s.pod or "", s.container or "", s.probe or ""))


def first_with_records(histories: list[History]) -> History:
    """If none has any, it is the last."""
    return next((each for each in histories if each.has_records), histories[-1])
