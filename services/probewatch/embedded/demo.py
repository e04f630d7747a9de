"""Replays the two recordings that ship with the package.

One has outages of the control plane, and is also read from its Events alone. The other has workloads with faults.
"""

from pathlib import Path

from probewatch.contracts.records import Output
from probewatch.core.assessment import Assessment
from probewatch.embedded.one_look import assess_recording
from probewatch.embedded.replay import fold, read_batches
from probewatch.settings import Settings
from probewatch.sources.files.reading import Skipped

FOLDER = Path(__file__).with_name("recording")
CAUSES = Path(__file__).with_name("causes")
NODE = "lab-node"


def records(settings: Settings) -> list[Output]:
    return list(fold(read_batches(FOLDER, settings, Skipped(print)), settings))


def records_from_events(settings: Settings) -> list[Output]:
    return list(fold(read_batches(FOLDER / "events.jsonl.gz", settings, Skipped(print)), settings))


def assessment(settings: Settings) -> Assessment:
    return assess_recording(read_batches(CAUSES, settings, Skipped(print)), settings, advice_since=0)
