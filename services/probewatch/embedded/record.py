"""Writes a recording. Pods lose their env and commands, and credentials in text are redacted."""

import asyncio
import json
from pathlib import Path
from typing import TextIO

from probewatch.core.observations import Observation, Sight
from probewatch.embedded.live import follow
from probewatch.embedded.record_redaction import redacted_entry, redacted_object
from probewatch.errors import ProbewatchError
from probewatch.runtime.service import together, until_signalled
from probewatch.settings import Settings
from probewatch.sources.files import recording
from probewatch.sources.kubelet_log.following import open_log
from probewatch.sources.kubelet_metrics.counters import without_histograms
from probewatch.sources.kubelet_metrics.scraping import Page
from probewatch.sources.kubelet_metrics.slow_calls import Pace
from probewatch.sources.values import Json


class Recorder:
    def __init__(self, folder: Path, settings: Settings) -> None:
        self._folder = folder
        self._files = dict[str, TextIO]()
        self._about: Json = {
            "format": 1,
            "node": settings.node if settings.kubelet_url or settings.kubelet_log else None,
        }
        self._written_about = ""
        self._latencies = Pace()
        self.kubelet_log = open_log(settings)
        if self.kubelet_log:
            self.kubelet_log.on_entry = lambda entry: self._append(recording.LOG, redacted_entry(entry))

    def pods(self, line: Json) -> None:
        self._append_line(recording.PODS, line)

    def events(self, line: Json) -> None:
        self._append_line(recording.EVENTS, line)

    def page(self, page: Page) -> None:
        if not self._latencies.is_due(page.at):
            page = page._replace(body=without_histograms(page.body))
        self._append(recording.PROBES, json.dumps(page._asdict()))

    def nodes(self, line: Json) -> None:
        self._append_line(recording.NODES, line)

    def workloads(self, line: Json) -> None:
        self._append_line(recording.WORKLOADS, line)

    def throttling(self, page: Page) -> None:
        self._append(recording.CADVISOR, json.dumps(page._asdict()))

    def needs_throttling(self) -> bool:
        """A recording is short, and is not interpreted while it is made, so it has all of it."""
        return True

    def log(self, observations: list[Observation]) -> None:
        if self.kubelet_log:
            self._about["log_utc_offset"] = self.kubelet_log.position.utc_offset

    def clock(self, now: float, sight: Sight) -> None:
        self._write_about()

    def _write_about(self) -> None:
        if (about := json.dumps(self._about)) != self._written_about:
            self._written_about = about
            (self._folder / recording.ABOUT).write_text(about + "\n")

    def close(self) -> None:
        if self._files:
            self._write_about()
        for file in self._files.values():
            file.close()

    def _append_line(self, name: str, line: Json) -> None:
        self._append(name, json.dumps(redacted_object(line), separators=(",", ":")))

    def _append(self, name: str, line: str) -> None:
        if name not in self._files:
            self._files[name] = (self._folder / name).open("w", encoding="utf-8", errors="replace", buffering=1)
        self._files[name].write(line + "\n")


def record(folder: Path, settings: Settings, namespace: str | None, seconds: float | None) -> None:
    async def run() -> None:
        following = follow(settings, namespace, recorder.kubelet_log, recorder)
        await until_signalled(together(following, asyncio.sleep(seconds or float("inf"))))

    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise ProbewatchError(f"{folder} is not empty: give a new folder, so that no recording is overwritten")
        recorder = Recorder(folder, settings)
        try:
            asyncio.run(run())
        finally:
            recorder.close()
    except OSError as error:
        raise ProbewatchError(f"cannot write {folder}: {error.strerror}") from error
