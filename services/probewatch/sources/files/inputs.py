"""Opens what a user gives to `replay`: a recording, a bundle's folder, a kubelet's log, or saved pods and Events."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import tzinfo
from itertools import chain, groupby, islice
from pathlib import Path
from typing import NamedTuple

from probewatch.contracts.wording import some_of
from probewatch.errors import ProbewatchError
from probewatch.sources.api_server.events import PodEvent
from probewatch.sources.api_server.watch_lines import EventsSeen
from probewatch.sources.files.bundle import Bundle
from probewatch.sources.files.reading import MAX_REPORTED, Skipped, open_text
from probewatch.sources.files.recording import EVENTS, LOG, PODS, PROBES, Recording, files_of
from probewatch.sources.files.saved_cluster import SavedCluster
from probewatch.sources.files.saved_events import NoEventsError, in_order, no_events_in, read_saved_events
from probewatch.sources.files.saved_log import is_kubelet_log, log_by_itself
from probewatch.sources.inputs import Input

EVENTS_AT_ONCE = 500
DAMAGED = "Part of it could not be read, so pods may be missing."


class Inputs(NamedTuple):
    items: Iterator[Input]
    files: list[Path]
    kubelet_node: str | None  # It is None if there is no log and no scrape, and empty if its name is not known.
    are_saved_events: bool = False
    cluster: SavedCluster | None = None  # If pods were saved, this stands in the place of `items`.


@contextmanager
def open_inputs(
    path: Path, label_keys: Sequence[str], skipped: Skipped, progress: Callable[[int], None], zone: tzinfo | None
) -> Iterator[Inputs]:
    if files_of(path):
        with closing(Recording(path, skipped, progress, zone)) as recording:
            yield Inputs(recording.read(label_keys), sorted(recording.files.values()), recording.kubelet_node())
        return
    with closing(SavedCluster()) as cluster:
        if path.is_dir():
            bundle = _bundle(path, skipped)
            if files := _saved_files(bundle):
                yield _saved(_bundled_events(path, bundle, skipped, progress, cluster), cluster, path, files, skipped)
                return
            path = bundle.logs[0]
        with open_text(path, skipped, progress) as file:
            if is_kubelet_log(file):
                with closing(log_by_itself(file, path, skipped, zone)) as log:
                    yield Inputs(log.read(skipped), [path], "")
                return
            inputs = _saved(read_saved_events(file, skipped, file.label, cluster), cluster, path, [path], skipped)
            if skipped.count:
                cluster.faults.append(DAMAGED)
            yield inputs


def _saved(
    events: Iterator[PodEvent], cluster: SavedCluster, path: Path, files: list[Path], skipped: Skipped
) -> Inputs:
    seen = _seen(events)
    first = list(islice(seen, 1))  # Sorting reads the input to its end, and only then is it known what it holds.
    if cluster.has_events or not cluster.has_objects:
        skipped.shown_by.add("Events")
    elif not cluster.has_pods:
        raise no_events_in(str(path))
    if cluster.has_pods:
        return Inputs(iter(()), files, None, True, cluster)
    return Inputs(chain(first, seen), files, None, True)


def _saved_files(bundle: Bundle) -> list[Path]:
    return [*bundle.objects, *bundle.events] if bundle.events or bundle.objects_tell_of_pods else []


def _bundle(folder: Path, skipped: Skipped) -> Bundle:
    """It has pods or Events, or one log. A log is of one node, and nothing in a bundle says of which."""
    bundle = Bundle(folder)
    logs = [str(log) for log in bundle.logs]
    is_saved = bool(_saved_files(bundle))
    if not is_saved and not logs:
        expected = f"none of {PODS}, {EVENTS}, {PROBES} and {LOG}, no saved pods, no saved Events and no kubelet's log"
        raise ProbewatchError("; ".join([f"{folder} is not a recording: it has {expected}", *bundle.unreadable[:1]]))
    if not is_saved and len(logs) > 1:
        raise ProbewatchError(f"{folder} has several kubelet logs. Give one of them: {some_of(logs)}")
    if is_saved and logs:
        skipped.report(f"kubelet logs are not read. For exact counts, give one by itself: {some_of(logs)}")
    for problem in bundle.unreadable[:MAX_REPORTED]:
        skipped.report(problem)
    if others := bundle.others + len(bundle.unreadable):
        skipped.remarks.append(f"other files, not read: {others:,}")
    return bundle


def _bundled_events(
    folder: Path, bundle: Bundle, skipped: Skipped, progress: Callable[[int], None], cluster: SavedCluster
) -> Iterator[PodEvent]:
    files = _saved_files(bundle)
    of_objects = set(bundle.objects)
    refusals: dict[Path, NoEventsError] = {}
    is_damaged = False
    for path in files:
        damaged_before = skipped.count
        with open_text(path, skipped, progress) as file:
            named = file._replace(label=str(path.relative_to(folder)))
            try:
                yield from read_saved_events(named, skipped, f"the files in {folder}", cluster)
            except NoEventsError as error:
                refusals[path] = error
        is_damaged |= path in of_objects and skipped.count > damaged_before
    if len(refusals) == len(files):
        raise refusals[files[-1]]
    if without_events := [str(path.relative_to(folder)) for path in refusals if path not in of_objects]:
        skipped.remarks.append(f"no Events could be read from {some_of(without_events)}")
    if is_damaged or bundle.unreadable:
        cluster.faults.append(DAMAGED)
    if bundle.lacks_pods:
        cluster.faults.append("Its pods-errors.json says that some pods could not be listed.")


def _seen(events: Iterable[PodEvent]) -> Iterator[Input]:
    """Events of the same time go into one batch, which saves most of a large file's batches."""
    for at, together in groupby(in_order(events), lambda event: event.report.last):
        while some := list(islice(together, EVENTS_AT_ONCE)):
            yield EventsSeen(at, [*some])
