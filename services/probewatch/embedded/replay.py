"""Replays what was recorded or saved. The same input always gives the same batches, so a second send is dropped."""

from collections.abc import Callable, Iterator
from datetime import tzinfo
from functools import partial
from hashlib import blake2b
from pathlib import Path

from probewatch.adapters.kafka.producer import Message, Producer
from probewatch.contracts.batches import Batch
from probewatch.contracts.records import Output, digest
from probewatch.embedded.batching import Batching
from probewatch.embedded.look import Look
from probewatch.embedded.pipeline import Pipeline
from probewatch.errors import ProbewatchError
from probewatch.settings import Settings
from probewatch.sources.files.inputs import open_inputs
from probewatch.sources.files.reading import Skipped
from probewatch.sources.files.recording import files_of

SEND_AT_ONCE = 200
PODS_ALONE = (
    "the input has pods but no Events, so there is no history to replay. `probewatch status --recording` says what is "
    "wrong with those pods, and `kubectl get events,pods -o json` saves both."
)


def size_of(path: Path) -> int | None:
    if path.is_dir():
        return sum(file.stat().st_size for file in files_of(path).values()) or None
    return path.stat().st_size if path.is_file() else None


class Replay(Iterator[Batch]):
    """The batches that an agent and a collector would have sent. `look` is set by the first, if pods were saved."""

    def __init__(self, read: Callable[["Replay"], Iterator[Batch]]) -> None:
        self.look: Look | None = None
        self._batches = read(self)

    def __next__(self) -> Batch:
        return next(self._batches)


def read_batches(
    path: Path,
    settings: Settings,
    skipped: Skipped,
    progress: Callable[[int], None] = lambda _: None,
    zone: tzinfo | None = None,
    *,
    as_history: bool = False,
) -> Replay:
    """With `as_history`, saved pods must come with Events, and those of pods that have gone are kept."""

    def read(replay: Replay) -> Iterator[Batch]:
        batching = None
        name = ""
        with open_inputs(path, settings.labels, skipped, progress, zone) as inputs:
            node = None if inputs.are_saved_events else settings.node or inputs.kubelet_node
            items = inputs.items
            if inputs.cluster:
                if as_history and not inputs.cluster.has_events:
                    raise ProbewatchError(PODS_ALONE)
                on_bad = partial(skipped.add, f"an object in {path}")
                replay.look = Look(inputs.cluster.lists(), settings.labels, on_bad, every_event=as_history)
                replay.look.faults += inputs.cluster.faults
                items = iter(replay.look.inputs)
            for item in items:
                if batching is None:
                    name = digest(_content_digest(inputs.files) or repr(item), settings.cluster, node, settings.labels)
                    batching = Batching(settings.cluster, name, node)
                yield from _marked_as_replay(batching.feed(item), name)
        if batching:
            yield from _marked_as_replay(batching.finish(), name)
        elif not inputs.are_saved_events:
            raise ProbewatchError(f"{path} has nothing that can be read as a recording")

    return Replay(read)


def _content_digest(files: list[Path]) -> str:
    """Derived from the content, so that a recording that is sent twice is dropped as a repeat."""
    content = blake2b()
    for file in files:
        if not file.is_file():
            return ""
        with file.open("rb") as opened:
            content.update(f"{file.stat().st_size}".encode() + opened.read(1024 * 1024))
    return content.hexdigest()


def _marked_as_replay(batches: list[Batch], name: str) -> list[Batch]:
    for batch in batches:
        batch.replay = name
    return batches


def fold(batches: Iterator[Batch], settings: Settings) -> Iterator[Output]:
    return Pipeline(settings).replay(batches)


async def send(batches: Iterator[Batch], settings: Settings) -> int:
    sent = 0
    waiting = []
    async with Producer(settings) as producer:
        for sent, batch in enumerate(batches, 1):
            waiting.append(Message("transitions", batch.key(), batch.encode()))
            if sent % SEND_AT_ONCE == 0:
                await producer.send(waiting)
                waiting = []
        await producer.send(waiting)
    return sent
