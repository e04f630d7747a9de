"""Assesses a recording, or a cluster with one look at its API server, with no server of probewatch's."""

import time
import uuid
from collections.abc import Callable, Iterable

from probewatch.adapters.kubernetes.api import Api, find_credentials
from probewatch.contracts.batches import Batch
from probewatch.contracts.records import Output
from probewatch.core.assessment import Assessment
from probewatch.core.incidents.state import CorrelationState
from probewatch.core.observations import PodsListed
from probewatch.embedded.batching import Batching
from probewatch.embedded.pipeline import Pipeline
from probewatch.errors import RefusedError
from probewatch.settings import Settings
from probewatch.sources.api_server.events import PodEvent
from probewatch.sources.api_server.nodes import nodes_seen
from probewatch.sources.api_server.watch_lines import events_seen, log_skipped, pod_observation
from probewatch.sources.api_server.watching import Watch, watch_events, watch_nodes, watch_pods
from probewatch.sources.values import Json

Show = Callable[[Output], None]
RECORDING_SOURCE = "the recording"
API_SOURCE = "pod status and Events"
API_LIMIT = (
    "Pod status and Events cannot show flapping, a probe that has stalled, latency or throttling, and Events last an "
    "hour. The agent shows those."
)


def assess_recording(
    batches: Iterable[Batch], settings: Settings, advice_since: float | None, show: Show | None = None
) -> Assessment:
    assessment = Assessment(CorrelationState(settings.cluster), RECORDING_SOURCE, advice_since)
    fill_from_recording(batches, settings, assessment, show)
    return assessment


def fill_from_recording(
    batches: Iterable[Batch], settings: Settings, assessment: Assessment, show: Show | None
) -> None:
    Pipeline(settings, assessment).run(batches, show)
    if not assessment.health.pod_count:
        assessment.faults.append("It has no pod's status, so it cannot show which pods exist, or how they are.")


async def assess_cluster(
    settings: Settings, namespace: str | None, advice_since: float | None, show: Show | None = None
) -> Assessment:
    assessment = Assessment(CorrelationState(settings.cluster), API_SOURCE, advice_since)
    assessment.limits.append(API_LIMIT)
    async with Api(find_credentials(settings)) as api:
        # Pods are listed last, as they are the present. No Event is then newer than the status that it explains.
        event_items = await _list_if_allowed(watch_events(api, namespace), assessment.faults, "Events")
        node_items = await _list_if_allowed(watch_nodes(api), assessment.limits, "Nodes")
        pod_items = await watch_pods(api, None, namespace).list_all()
    now = time.time()
    pods = pod_observation(_listed(pod_items, now), settings.labels, log_skipped)
    assert isinstance(pods, PodsListed)
    if len(pods.pods) < len(pod_items):
        assessment.faults.append(f"{len(pod_items) - len(pods.pods)} pods could not be read.")
    del pod_items
    events = events_seen(_listed(event_items, now), log_skipped)
    uids = {pod.uid for pod in pods.pods}
    of_pods = [each for each in events.events if isinstance(each, PodEvent) and each.report.pod_uid in uids]
    for event in of_pods:
        event.report.listed = False  # Listed Events are taken to be counted already. Here they are the whole history.
    events.events[:] = of_pods
    batching = Batching(settings.cluster, uuid.uuid4().hex[:16], None)
    batches = []
    for item in (pods, nodes_seen(_listed(node_items, now), log_skipped), events):
        batches += batching.feed(item)
    Pipeline(settings, assessment).run([*batches, *batching.finish()], show)
    assessment.advance(now)
    if advice_since is not None:
        for pod in pods.pods:
            assessment.advisor.add_pod(pod)
    return assessment


async def _list_if_allowed(watch: Watch, remarks: list[str], what: str) -> list[Json]:
    """Many users may read only the pods of their own namespace."""
    try:
        return await watch.list_all()
    except RefusedError as error:
        remarks.append(f"{what} were not read: {error}")
        return []


def _listed(items: list[Json], at: float) -> Json:
    return {"at": at, "type": "LISTED", "items": items}
