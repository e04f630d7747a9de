"""Assesses a recording, or a cluster with one look at its API server, with no server of probewatch's."""

import time
import uuid
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from probewatch.adapters.kubernetes.api import Api, find_credentials
from probewatch.contracts.batches import Batch
from probewatch.contracts.records import Output
from probewatch.contracts.states import StateKey, Update
from probewatch.core.assessment import Assessment
from probewatch.core.incidents.state import CorrelationState
from probewatch.core.observations import PodsListed
from probewatch.embedded.batching import Batching
from probewatch.embedded.look import UNMEASURED, Look
from probewatch.embedded.pipeline import Listener, Pipeline
from probewatch.errors import RefusedError
from probewatch.settings import Settings
from probewatch.sources.api_server.watch_lines import log_skipped
from probewatch.sources.api_server.watching import Listing, Watch, watch_events, watch_nodes, watch_pods
from probewatch.sources.api_server.well_pods import WellPod, WellPods
from probewatch.sources.api_server.workload_watches import WorkloadWatches
from probewatch.sources.inputs import Lists
from probewatch.sources.values import Json

if TYPE_CHECKING:
    from probewatch.embedded.replay import Replay

Show = Callable[[Output], None]
RECORDING_SOURCE = "the recording"
API_SOURCE = "pod status and Events"


def assess_recording(
    batches: "Replay", settings: Settings, advice_since: float | None, show: Show | None = None
) -> Assessment:
    assessment = Assessment(CorrelationState(settings.cluster), RECORDING_SOURCE, advice_since)
    fill_from_recording(batches, settings, assessment, show)
    return assessment


def fill_from_recording(
    batches: "Replay", settings: Settings, assessment: Assessment, show: Show | None, *listeners: Listener
) -> None:
    has_counts = False

    def noted() -> Iterator[Batch]:
        nonlocal has_counts
        for batch in batches:
            has_counts |= batch.counts_failures
            yield batch

    pipeline = Pipeline(settings, assessment)
    pipeline.listeners += listeners
    pipeline.run(noted(), show)
    if not (has_counts or batches.look):
        assessment.limits_of_advice.append(f"It lacks the kubelet's counters: {UNMEASURED}")
    if look := batches.look:
        look.complete(assessment)
        assessment.faults += look.doubts_if_saved(assessment)
    elif not assessment.health.pod_count:
        assessment.faults.append("It has no pod's status, so it cannot show which pods exist, or how they are.")


async def assess_cluster(
    settings: Settings, namespace: str | None, advice_since: float | None, show: Show | None = None
) -> Assessment:
    assessment = Assessment(CorrelationState(settings.cluster), API_SOURCE, advice_since)
    async with Api(find_credentials(settings)) as api:
        # Pods are listed last, as they are the present. No Event is then newer than the status that it explains.
        workloads = WorkloadWatches(api, namespace)
        items = {
            "events": await _list_if_allowed(watch_events(api, namespace), assessment.faults, "Events"),
            "nodes": await _list_if_allowed(watch_nodes(api), assessment.limits, "Nodes"),
            "workloads": await workloads.list_all(),
        }
        well = WellPods(items["events"], settings.labels, time.time())
        needs_every_record = show is not None or advice_since is not None
        listing = Listing if needs_every_record else well.listing
        items["pods"] = await watch_pods(api, None, namespace, new_listing=listing).list_all()
    assessment.limits += filter(None, [workloads.limit])
    look = Look(Lists(time.time(), items), settings.labels, log_skipped)
    del items
    fill_from_look(look, well.found, settings, assessment, show)
    return assessment


def fill_from_look(
    look: Look, well_pods: list[WellPod], settings: Settings, assessment: Assessment, show: Show | None = None
) -> None:
    """`well_pods` are those that the look was not given."""
    for pod in well_pods:
        key = StateKey(settings.cluster, "pod", pod.view.node, pod.view.uid)
        assessment.health.update(Update(key, pod.record(settings.cluster), look.at))
    batching = Batching(settings.cluster, uuid.uuid4().hex[:16], None)
    batches = []
    for item in look.inputs:
        if isinstance(item, PodsListed):
            batching.note_well_pods([pod.view for pod in well_pods], look.at)
        batches += batching.feed(item)
    Pipeline(settings, assessment).run([*batches, *batching.finish()], show)
    look.complete(assessment)


async def _list_if_allowed(watch: Watch, remarks: list[str], what: str) -> list[Json]:
    """Many users may read only the pods of their own namespace."""
    try:
        return await watch.list_all()
    except RefusedError as error:
        remarks.append(f"{what} were not read: {error}")
        return []
