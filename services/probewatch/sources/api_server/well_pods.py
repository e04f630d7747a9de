"""Tells at a glance which listed pods have nothing wrong with them, so that `status` need not weigh those.

Nearly every pod of a cluster is so. Any pod of which there is the least doubt is left to the node machine.
"""

from collections.abc import Sequence
from typing import NamedTuple

from probewatch.contracts.states import PodRecord
from probewatch.core.pods import PodView
from probewatch.core.problems.blockage import LIVES_TO_RECOVER, STABLE_LIFE_WITH_A_LEAK
from probewatch.sources.api_server.pods import identity_of
from probewatch.sources.api_server.watching import Listing, Reduce
from probewatch.sources.values import MALFORMED, Json, parse_time

LONGEST_LOOP = LIVES_TO_RECOVER * STABLE_LIFE_WITH_A_LEAK  # A container that has run for longer is in none.


class WellPod(NamedTuple):
    view: PodView  # It has the pod's identity and its phase, and no more.
    ready_since: float
    is_probed: bool

    def record(self, cluster: str) -> PodRecord:
        """What the node machine and the ledger would make of it."""
        view = self.view
        return PodRecord(
            cluster=cluster,
            node=view.node,
            namespace=view.namespace,
            pod=view.name,
            pod_uid=view.uid,
            workload=view.workload,
            workload_revision=view.revision,
            labels=view.labels or None,
            annotations=view.annotations,
            ready=True,
            changed_at=self.ready_since,
            first_seen_at=self.ready_since,
            has_been_ready=True,
            probed=self.is_probed,
        )


class WellPods:
    """A pod that one of the `events` is about is not well for sure."""

    def __init__(self, events: list[Json], label_keys: Sequence[str], now: float) -> None:
        self._with_events = {str((event.get("involvedObject") or {}).get("uid")) for event in events}
        self._label_keys = label_keys
        self._now = now
        self.found: list[WellPod] = []

    def listing(self, reduce: Reduce) -> Listing:
        """It keeps only the other pods."""
        return Listing(lambda pod: None if self._take(pod) else reduce(pod))

    def _take(self, pod: Json) -> bool:
        try:
            well = self._as_well(pod)
        except MALFORMED:
            return False  # It lacks a field that every running pod has.
        if well:
            self.found.append(well)
        return well is not None

    def _as_well(self, pod: Json) -> WellPod | None:
        metadata = pod["metadata"]
        spec = pod["spec"]
        status = pod["status"]
        if status["phase"] != "Running" or metadata.get("deletionTimestamp") or spec.get("readinessGates"):
            return None
        conditions = {each["type"]: each for each in status["conditions"]}
        ready = conditions["Ready"]
        if ready["status"] != "True" or conditions["ContainersReady"]["status"] != "True":
            return None
        ready_since = parse_time(ready["lastTransitionTime"])
        if ready_since is None or ready_since > self._now:
            return None
        statuses = (*status["containerStatuses"], *status.get("initContainerStatuses", ()))
        reported = {each["name"]: each for each in statuses}
        serving = list(spec["containers"])
        for container in spec.get("initContainers", ()):
            if container.get("restartPolicy") == "Always":
                serving.append(container)
            elif reported[container["name"]]["state"]["terminated"].get("exitCode"):
                return None
        if not all(self._is_well(reported[container["name"]]) for container in serving):
            return None
        view = identity_of(pod, self._label_keys)
        if view.uid in self._with_events or view.static or not view.node:
            return None
        return WellPod(view, ready_since, any(container.get("readinessProbe") for container in serving))

    def _is_well(self, container: Json) -> bool:
        if not (container["ready"] and container["started"] and container["containerID"]):
            return False
        running = container["state"]["running"]
        if container.get("restartCount", 0) < 2:
            return True
        return self._now - (parse_time(running["startedAt"]) or self._now) > LONGEST_LOOP
