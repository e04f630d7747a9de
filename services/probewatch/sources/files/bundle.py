"""Finds the files that matter in a folder that is no recording, such as a support bundle or a cluster's dump."""

import os
from collections.abc import Iterator
from pathlib import Path

from probewatch.errors import ProbewatchError
from probewatch.sources.files.envelopes import MENTION
from probewatch.sources.files.log_entries import ABOUT_PROBES
from probewatch.sources.files.objects import METADATA, key_pattern
from probewatch.sources.files.reading import Skipped, open_text
from probewatch.sources.files.saved_log import is_kubelet_log

MAX_FILES = 100_000
_CONTAINERS = key_pattern("containers")
_STATE = key_pattern("containers|nodeInfo|conditions|phase")
_SCHEMA = key_pattern("openAPIV3Schema")


class Bundle:
    """Each tool lays its bundle out differently, so files are told by their start and their name."""

    def __init__(self, folder: Path) -> None:
        self.events: list[Path] = []
        self.objects: list[Path] = []
        self.objects_tell_of_pods = False  # Nodes and claims by themselves do not.
        self.lacks_pods = False  # Its collector says that it could not list some.
        self.logs: list[Path] = []
        self.unreadable: list[str] = []
        self.others = 0
        for number, path in enumerate(self._files(folder)):
            if number == MAX_FILES:
                raise ProbewatchError(f"{folder} has more than {MAX_FILES:,} files: give the folder of the Events")
            self._sort(path, path.relative_to(folder).as_posix().lower())

    def _files(self, folder: Path) -> Iterator[Path]:
        for parent, folders, names in os.walk(folder, onerror=self._on_error):
            folders.sort()
            yield from filter(Path.is_file, (Path(parent, name) for name in sorted(names)))

    def _on_error(self, error: OSError) -> None:
        self.unreadable.append(f"cannot read {error.filename}: {error.strerror}")

    def _sort(self, path: Path, name: str) -> None:
        try:
            with open_text(path, Skipped(lambda _: None)) as file:
                start = file.start
                is_log = is_kubelet_log(file)
        except ProbewatchError as error:
            self.unreadable.append(str(error))
            return
        if is_log and ("kubelet" in name or ABOUT_PROBES.search(start)):
            self.logs.append(path)
        elif _has_objects(start, name):
            self.objects.append(path)
            self.objects_tell_of_pods |= bool(_CONTAINERS.search(start) or MENTION.search(start))
        elif name.endswith("pods-errors.json") and start.strip() not in ("", "null", "[]", "{}"):
            self.lacks_pods = True
        elif MENTION.search(start) or ("event" in name and start.strip()):
            self.events.append(path)
        else:
            self.others += 1


def _has_objects(start: str, name: str) -> bool:
    """A container's log may print objects, and the definition of a custom resource may name every field."""
    if name.endswith((".log", "logs.txt")) or _SCHEMA.search(start):
        return False
    return bool(METADATA.search(start) and _STATE.search(start))
