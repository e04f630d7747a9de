"""What the pipeline in one process is fed with, whether it comes from files or from a cluster."""

from typing import NamedTuple

from probewatch.core.observations import Observation
from probewatch.core.workloads.views import ControllersSeen
from probewatch.sources.api_server.nodes import NodesSeen
from probewatch.sources.api_server.watch_lines import EventsSeen
from probewatch.sources.values import Json

Input = Observation | EventsSeen | NodesSeen | ControllersSeen


class Lists(NamedTuple):
    """A cluster's objects at one moment."""

    at: float
    items: dict[str, list[Json]]  # The keys are `pods`, `events`, `nodes` and `workloads`.
