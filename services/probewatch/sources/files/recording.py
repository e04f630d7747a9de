"""Reads a recording's files as one stream, in the order of time."""

import heapq
import json
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta, timezone, tzinfo
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

from probewatch.contracts.wording import some_of
from probewatch.core.observations import Observation, PodSeen, PodsListed, Scrape
from probewatch.errors import ProbewatchError
from probewatch.sources.api_server.events import PodEvent
from probewatch.sources.api_server.nodes import nodes_seen
from probewatch.sources.api_server.watch_lines import EventsSeen, events_seen, pod_observation
from probewatch.sources.api_server.workloads import workloads_seen
from probewatch.sources.files.reading import Skipped, open_text
from probewatch.sources.files.saved_log import SavedLog, log_by_itself
from probewatch.sources.inputs import Input
from probewatch.sources.kubelet_log.klog import zone_offset
from probewatch.sources.kubelet_metrics.counters import parse_scrape
from probewatch.sources.kubelet_metrics.slow_calls import Pace, parse_latencies, parse_throttling
from probewatch.sources.values import MALFORMED, Json, OnBad, describe, name, natural, text, unix_time

PODS = "pods.jsonl"
EVENTS = "events.jsonl"
PROBES = "probes.jsonl"
LOG = "kubelet.log"
ABOUT = "recording.json"
NODES = "nodes.jsonl"
CADVISOR = "cadvisor.jsonl"
WORKLOADS = "workloads.jsonl"
ZONE_FIT = 120.0

T = TypeVar("T")


def files_of(folder: Path) -> dict[str, Path]:
    """A recording's files by their kind. It is empty if the folder is no recording."""
    kinds = (PODS, EVENTS, PROBES, LOG, NODES, CADVISOR, WORKLOADS)
    candidates = ((kind, folder / f"{kind}{suffix}") for suffix in (".gz", "") for kind in kinds)
    files = {kind: path for kind, path in candidates if path.is_file()}
    return files if files.keys() - {NODES, CADVISOR, WORKLOADS} else {}


class Recording:
    """`zone` is that of a text log."""

    def __init__(
        self, folder: Path, skipped: Skipped, progress: Callable[[int], None], zone: tzinfo | None = None
    ) -> None:
        self.files = files_of(folder)
        self._skipped = skipped
        self._progress = progress
        self.node, recorded_zone = _about(folder / ABOUT)
        self._log: SavedLog | None = None
        self._log_offset = 0
        if LOG in self.files:
            began_at = next(self._times(), None)
            with open_text(self.files[LOG], skipped, progress) as file:
                if began_at is None:
                    self._log = log_by_itself(file, self.files[LOG], skipped, zone or recorded_zone)
                else:
                    self._log = SavedLog(file, skipped, began_at, zone or recorded_zone)
                    self._log_offset = self._guess_offset(self._log, began_at)
        if left_out := sorted({path.name for path in {*folder.iterdir()} - {*self.files.values()}} - {ABOUT}):
            skipped.remarks.append(f"not read: {some_of(left_out)}")

    def read(self, label_keys: Sequence[str] = ()) -> Iterator[Input]:
        return self._read(label_keys, self._skipped, self._progress)

    def close(self) -> None:
        if self._log:
            self._log.close()

    def kubelet_node(self) -> str | None:
        """The node whose log and counters these are: the one that the pods in them are on."""
        if self.node or not self.files.keys() & {PROBES, LOG}:
            return self.node
        nodes: dict[str, str] = {}
        for index, item in enumerate(self._read((), _unreported(), lambda _: None)):
            if isinstance(item, PodsListed | PodSeen):
                nodes |= {pod.uid: pod.node for pod in (item.pods if isinstance(item, PodsListed) else [item.pod])}
            elif isinstance(item, EventsSeen):
                nodes |= {event.report.pod_uid: event.node for event in item.events if isinstance(event, PodEvent)}
            uids = [uid for uid, _container, _probe in getattr(item, "series", ())] or [getattr(item, "uid", "")]
            if node := next(filter(None, map(nodes.get, uids)), None):
                return node
            if index > 20_000:
                break
        return next(filter(None, nodes.values()), "")

    def _read(self, label_keys: Sequence[str], skipped: Skipped, progress: Callable[[int], None]) -> Iterator[Input]:
        def lines(kind: str, parse: Callable[[Json, OnBad], T]) -> Iterator[T]:
            if kind in self.files:
                yield from _lines(self.files[kind], parse, skipped, progress)

        latencies = Pace()
        streams: list[Iterator[Input]] = [
            self._log.read(skipped, self._log_offset) if self._log else iter(()),
            lines(WORKLOADS, lambda line, on_bad: workloads_seen(line, label_keys, on_bad)),
            lines(PODS, lambda line, on_bad: pod_observation(line, label_keys, on_bad)),
            chain.from_iterable(lines(PROBES, lambda line, _: _scrape(line, latencies))),
            lines(EVENTS, events_seen),
            lines(NODES, nodes_seen),
            lines(CADVISOR, lambda line, _: parse_throttling(unix_time(line["at"]), text(line.get("body") or ""))),
        ]
        for item in heapq.merge(*streams, key=lambda item: item.at):
            if isinstance(item, Scrape | EventsSeen):
                skipped.shown_by.add("counters" if isinstance(item, Scrape) else "Events")
            yield item

    def _times(self) -> Iterator[float]:
        """The kubelet's text log has no year and no zone, so they are taken from another file's times."""
        for kind in [kind for kind in (PROBES, PODS, EVENTS) if kind in self.files][:1]:
            yield from _lines(self.files[kind], lambda line, _: unix_time(line["at"]), _unreported(), lambda _: None)

    def _guess_offset(self, log: SavedLog, began_at: float) -> int:
        """Zero, unless the log both begins and ends a whole time zone away from the other files."""
        first, last = log.span() or (began_at, began_at)
        offset = zone_offset(first - began_at)
        if not offset or abs(first - began_at - offset) > ZONE_FIT:
            return 0
        if abs(last - max(self._times()) - offset) > ZONE_FIT:
            return 0
        zone = timezone(timedelta(seconds=offset))
        self._skipped.report(f"{LOG} seems to be in {zone}, and is read so. Give --log-timezone if it is not.")
        return offset


def _unreported() -> Skipped:
    """For a look ahead, which must not report or count lines a second time."""
    return Skipped(lambda _: None)


def _lines(
    path: Path, parse: Callable[[Json, OnBad], T], skipped: Skipped, progress: Callable[[int], None]
) -> Iterator[T]:
    tally = skipped.tally(path.name, "line")

    def skip(number: int, reason: str) -> None:
        skipped.add(f"{path.name} line {number}", reason)

    def skip_line(number: int, reason: str) -> None:
        tally[False] += 1
        skip(number, reason)

    with open_text(path, skipped, progress) as file:
        for number, line in file.lines(skip_line):
            try:
                if line.strip():
                    parsed = parse(json.loads(line), partial(skip, number))
                    tally[True] += 1
                    yield parsed
            except MALFORMED as error:
                skip_line(number, describe(error))


def _scrape(line: Json, latencies: Pace) -> list[Observation]:
    asked_at = unix_time(line["asked_at"]) if "asked_at" in line else None
    at = unix_time(line["at"])
    body = text(line.get("body") or "")
    scrape = parse_scrape(at, natural(line["status"]), body, asked_at)
    if "probe_duration" in body and latencies.is_due(at):
        return [scrape, parse_latencies(at, body)]
    return [scrape]


def _about(path: Path) -> tuple[str | None, tzinfo | None]:
    if not path.is_file():
        return None, None
    try:
        about = json.loads(path.read_bytes())
        return name(about.get("node") or "") or None, timezone(timedelta(seconds=about.get("log_utc_offset", 0)))
    except (OSError, *MALFORMED) as error:
        raise ProbewatchError(f"cannot read {path}: {describe(error)}. Fix it or delete it.") from error
