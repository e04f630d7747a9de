"""One look at a cluster: its lists at one moment, live or saved. Both go through here, so their answers agree."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from probewatch.contracts.wording import some_of
from probewatch.core.assessment import Assessment
from probewatch.core.observations import PodsListed
from probewatch.core.pods import PodView, ProbeEvent
from probewatch.core.problems.cluster import workload_key
from probewatch.core.workloads.views import WorkloadEvent
from probewatch.sources.api_server.events import PodEvent
from probewatch.sources.api_server.nodes import nodes_seen
from probewatch.sources.api_server.watch_lines import events_seen, pod_observation
from probewatch.sources.api_server.workloads import workloads_seen
from probewatch.sources.inputs import Input, Lists
from probewatch.sources.values import Json, OnBad, probe_kind

LIMIT = (
    "Pod status and Events cannot show flapping, a probe that has stalled, latency or throttling, and Events last an "
    "hour. The agent shows those."
)
UNMEASURED = "latency and throttling are not measured, so a tight timeout or a low CPU limit can be missed."
TIME_TO_START = 300.0


def is_from_one_look(assessment: Assessment) -> bool:
    return LIMIT in assessment.limits


def _with_their_events(pods: Sequence[PodView], events: list[PodEvent]) -> tuple[PodView, ...]:
    """A change tells only of the first failure of a run, and a later one may say more."""
    by_pod = defaultdict[str, list[ProbeEvent]](list)
    for _, _, report in events:
        probe = probe_kind(report.probe or "")
        if report.what in ("failed", "errored") and report.container and probe:
            has_errored = report.what == "errored"
            event = ProbeEvent(report.container, probe, has_errored, report.first, report.last, report.message)
            by_pod[report.pod_uid].append(event)
    return tuple(replace(pod, events=tuple(by_pod[pod.uid])) if pod.uid in by_pod else pod for pod in pods)


class Look:
    """Events about pods that are not listed say nothing of the present, and are kept only with `every_event`."""

    def __init__(self, lists: Lists, label_keys: Sequence[str], on_bad: OnBad, *, every_event: bool = False) -> None:
        def listed(stream: str) -> Json:
            return {"at": lists.at, "type": "LISTED", "items": lists.items.get(stream, [])}

        self.at = lists.at
        self.faults: list[str] = []
        pods = pod_observation(listed("pods"), label_keys, on_bad)
        assert isinstance(pods, PodsListed)
        self.pods = pods.pods
        if unread := len(lists.items["pods"]) - len(self.pods):
            self.faults.append(f"{unread} pods could not be read.")
        events = events_seen(listed("events"), on_bad)
        uids = {pod.uid for pod in self.pods}
        of_pods = [each for each in events.events if isinstance(each, PodEvent)]
        of_workloads = [each for each in events.events if isinstance(each, WorkloadEvent)]
        for event in of_pods:
            # Listed Events are taken to be counted already. Here they are the whole history.
            event.report.listed = False
        self.pods = _with_their_events(self.pods, of_pods)
        events.events[:] = [each for each in of_pods if every_event or each.report.pod_uid in uids]
        events.events.extend(of_workloads)
        controllers = workloads_seen(listed("workloads"), label_keys, on_bad)
        # A file may hold Deployments without their ReplicaSets. So only a kind that is there counts as listed.
        controllers = controllers._replace(listed_kinds=tuple({each.kind: None for each in controllers.controllers}))
        self.inputs: list[Input] = [controllers, pods, nodes_seen(listed("nodes"), on_bad), events]

    def complete(self, assessment: Assessment) -> None:
        """Adds what the batches of `inputs` do not carry, once the assessment has had those."""
        assessment.limits.insert(0, LIMIT)
        assessment.faults += self.faults
        assessment.advance(self.at)
        if assessment.advice_since is not None:
            for pod in self.pods:
                assessment.advisor.add_pod(pod)

    def doubts_if_saved(self, assessment: Assessment) -> list[str]:
        """A pod that hangs writes nothing more, so by a file's latest time it can seem to have only just begun."""
        troubled = {workload_key(each.namespace, each.workload, "".join(each.pods)) for each in assessment.problems()}
        waiting = [
            f"{pod.namespace}/{pod.name}"
            for pod in filter(self._has_only_just_become_unready, self.pods)
            if workload_key(pod.namespace, pod.workload, pod.name) not in troubled
        ]
        if not waiting:
            return []
        return [f"It does not say when it was saved, so these may have been unready for long: {some_of(waiting)}."]

    def _has_only_just_become_unready(self, pod: PodView) -> bool:
        if pod.holds("Ready") or pod.phase in ("Succeeded", "Failed"):
            return False
        return self.at - (pod.since("Ready") or pod.created_at) < TIME_TO_START
