"""Opens what a user gives to `replay`: a recording, a bundle's folder, a kubelet's log or saved Events."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import tzinfo
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

from probewatch.contracts.wording import some_of
from probewatch.errors import ProbewatchError
from probewatch.sources.api_server.events import PodEvent
from probewatch.sources.api_server.watch_lines import EventsSeen
from probewatch.sources.files.bundle import Bundle
from probewatch.sources.files.reading import MAX_REPORTED, Skipped, open_text
from probewatch.sources.files.recording import EVENTS, LOG, PODS, PROBES, Input, Recording, files_of
from probewatch.sources.files.saved_events import NoEventsError, in_order, read_saved_events
from probewatch.sources.files.saved_log import is_kubelet_log, log_by_itself

EVENTS_AT_ONCE = 500


class Inputs(NamedTuple):
    items: Iterator[Input]
    files: list[Path]
    kubelet_node: str | None  # It is None if there is no log and no scrape, and empty if its name is not known.
    are_saved_events: bool = False


@contextmanager
def open_inputs(
    path: Path, label_keys: Sequence[str], skipped: Skipped, progress: Callable[[int], None], zone: tzinfo | None
) -> Iterator[Inputs]:
    if files_of(path):
        with closing(Recording(path, skipped, progress, zone)) as recording:
            yield Inputs(recording.read(label_keys), sorted(recording.files.values()), recording.kubelet_node())
        return
    if path.is_dir():
        bundle = _bundle(path, skipped)
        if bundle.events:
            yield Inputs(_seen(_bundled_events(path, bundle, skipped, progress)), bundle.events, None, True)
            return
        path = bundle.logs[0]
    with open_text(path, skipped, progress) as file:
        if is_kubelet_log(file):
            with closing(log_by_itself(file, path, skipped, zone)) as log:
                yield Inputs(log.read(skipped), [path], "")
        else:
            yield Inputs(_seen(read_saved_events(file, skipped, file.label)), [path], None, True)


def _bundle(folder: Path, skipped: Skipped) -> Bundle:
    """It has Events, or one log. A log is of one node, and nothing in a bundle says of which."""
    bundle = Bundle(folder)
    logs = [str(log) for log in bundle.logs]
    if not bundle.events and not logs:
        expected = f"none of {PODS}, {EVENTS}, {PROBES} and {LOG}, no saved Events and no kubelet's log"
        raise ProbewatchError("; ".join([f"{folder} is not a recording: it has {expected}", *bundle.unreadable[:1]]))
    if not bundle.events and len(logs) > 1:
        raise ProbewatchError(f"{folder} has several kubelet logs. Give one of them: {some_of(logs)}")
    if bundle.events and logs:
        skipped.report(f"only the Events are read. For exact counts, give a kubelet's log by itself: {some_of(logs)}")
    for problem in bundle.unreadable[:MAX_REPORTED]:
        skipped.report(problem)
    if others := bundle.others + len(bundle.unreadable):
        skipped.remarks.append(f"other files, not read: {others:,}")
    return bundle


def _bundled_events(
    folder: Path, bundle: Bundle, skipped: Skipped, progress: Callable[[int], None]
) -> Iterator[PodEvent]:
    refusals = []
    for path in bundle.events:
        with open_text(path, skipped, progress) as file:
            named = file._replace(label=str(path.relative_to(folder)))
            try:
                yield from read_saved_events(named, skipped, f"the Events in {folder}")
            except NoEventsError as error:
                refusals.append((named.label, error))
    if len(refusals) == len(bundle.events):
        raise refusals[0][1]
    if refusals:
        skipped.remarks.append(f"no Events could be read from {some_of([label for label, _ in refusals])}")


def _seen(events: Iterable[PodEvent]) -> Iterator[Input]:
    """Events of the same time go into one batch, which saves most of a large file's batches."""
    for at, together in groupby(in_order(events), lambda event: event.report.last):
        while some := list(islice(together, EVENTS_AT_ONCE)):
            yield EventsSeen(at, [*some])
