"""Turns what is known of one workload into its report."""

import math
from typing import NamedTuple

from msgspec import Struct, field

from probewatch.contracts.batches import WorkloadReport, WorkloadTrouble
from probewatch.core.workloads.evictions import EndedPod, loop_in
from probewatch.core.workloads.revisions import Revisions, last_change, template_for_advice
from probewatch.core.workloads.templates import unpack
from probewatch.core.workloads.views import ControllerView, Refusal

# A controller tries again at doubling intervals of up to 17 minutes, and writes its Event each time that it may.
SHORTEST_REFUSAL = 120.0
LONGEST_REFUSAL = 1500.0
ROUNDING = 1.0


class Known(Struct, gc=False):
    """What the sources have said of one workload."""

    controllers: dict[str, ControllerView] = {}  # The key is kind/name.
    refusal: Refusal | None = None
    ended_pods: list[EndedPod] = []
    last_pod_created_at: float = 0
    gated_pods: set[str] = set()
    short_since: float | None = None
    has_been_counted: bool = False
    revisions: Revisions = field(default_factory=Revisions)

    @property
    def own(self) -> ControllerView | None:
        return next((each for each in self.controllers.values() if each.is_the_workload), None)


class _Found(NamedTuple):
    trouble: WorkloadTrouble
    ends_at: float = math.inf


class Judgement(NamedTuple):
    report: WorkloadReport | None  # It is None if there is nothing to say.
    review_at: float


def note_counts(known: Known, now: float) -> None:
    own = known.own
    if own is None or own.wanted is None or own.ready >= own.wanted:
        known.short_since = None
    elif known.short_since is None:
        # What it was like before watching began, only a Deployment's conditions say.
        before = None if known.has_been_counted else own.unavailable_since
        known.short_since = min(before or now, now)
    known.has_been_counted = own is not None


def note_well_revisions(known: Known) -> None:
    """The present revision is judged all the time. The one before can still prove itself, by the pods that are left."""
    own = known.own
    revisions = known.revisions
    if own and own.wanted and own.updated is not None and (current := revisions.current(own)):
        revisions.was_well[current.name] = own.is_rolled_out and own.ready >= own.wanted
    for controller in known.controllers.values():
        is_previous = controller.revision is not None and controller.revision == revisions.previous
        if controller.revision and is_previous and 0 < (controller.wanted or 0) <= controller.ready:
            revisions.was_well[controller.revision.name] = True


def judge(namespace: str, name: str | None, known: Known, now: float, *, is_going: bool) -> Judgement:
    """With `is_going`, its Namespace is being deleted."""
    own = known.own
    if is_going or (own and own.is_deleted):
        return Judgement(None, math.inf)
    candidates = (_refused(known), _ends_in_a_loop(known), _failed(known), _stalled(own))
    found = [each for each in candidates if each and now < each.ends_at]
    if own and own.wanted == 0:
        found = []
    template = unpack(own.template) if own and own.template else None
    has_probes = template is not None and bool(template.containers)
    if not (found or has_probes or (own and (own.wanted is not None or own.annotations or own.labels))):
        return Judgement(None, math.inf)
    report = WorkloadReport(namespace=namespace, workload=name, troubles=[each.trouble for each in found])
    if own:
        report.annotations = own.annotations
        report.labels = own.labels
        report.updated = own.updated
        report.is_rolled_out = own.is_rolled_out
    if own and template:
        current = known.revisions.current(own)
        report.template = template_for_advice(template, known.revisions.previous if current else None)
        report.revision = current.name if current else None
        report.last_change = last_change(known.revisions, own, current) if current else None
    if own and own.wanted is not None:
        report.wanted = own.wanted
        report.ready = own.ready
        report.held_back = max(0, own.wanted - own.existing) if own.is_paused else len(known.gated_pods)
        report.short_since = known.short_since
    return Judgement(report, min((each.ends_at for each in found), default=math.inf))


def _refused(known: Known) -> _Found | None:
    event = known.refusal
    for controller in known.controllers.values():
        if said := controller.refusal:
            message = said.message or (event.message if event else None)
            return _Found(WorkloadTrouble(reason="pods_not_created", since=said.since, message=message))
    if event is None or known.last_pod_created_at > event.last + ROUNDING:
        return None
    refused = known.controllers.get(f"{event.kind}/{event.name}")
    if known.controllers and not (refused and _lacks_pods(refused)):
        return None
    lasts = min(SHORTEST_REFUSAL + 2 * (event.last - event.first), LONGEST_REFUSAL)
    if not known.controllers and known.last_pod_created_at >= event.last - ROUNDING and event.first == event.last:
        return None  # It was refused once, and its pod came in the same second.
    since = max(event.first, known.last_pod_created_at)
    trouble = WorkloadTrouble(reason="pods_not_created", since=min(since, event.last), message=event.message)
    return _Found(trouble, event.last + lasts)


def _lacks_pods(controller: ControllerView) -> bool:
    if controller.wanted is not None:
        return controller.existing < controller.wanted
    has_ended = controller.kind == "Job" and (controller.failure or controller.succeeded_at)
    return not (has_ended or controller.existing or controller.is_paused)


def _ends_in_a_loop(known: Known) -> _Found | None:
    loop = loop_in(known.ended_pods)
    if loop is None:
        return None
    own = known.own
    is_whole = own is not None and own.wanted is not None and own.ready >= own.wanted
    if loop.last.reason == "rejected" and is_whole:  # Another node has taken its pod.
        return None
    return _Found(WorkloadTrouble(reason=loop.last.reason, since=loop.since, message=loop.last.message), loop.ends_at)


def _failed(known: Known) -> _Found | None:
    """A CronJob stays a problem while its next run is under way, until a run succeeds."""
    jobs = [each for each in known.controllers.values() if each.failure and not each.is_deleted]
    own = known.own
    if not jobs or (own and own.kind == "CronJob" and own.is_paused):
        return None
    succeeded_at = max(each.succeeded_at or 0 for each in known.controllers.values())
    failures = [(job.failure.since, job.name, job.failure.message) for job in jobs if job.failure]
    failures = sorted(each for each in failures if each[0] > succeeded_at)
    if not failures:
        return None
    _, job, message = failures[-1]
    if own is None or own.kind == "CronJob":
        message = f"{message or 'it failed'} (Job {job})"
    return _Found(WorkloadTrouble(reason="job_failed", since=failures[0][0], message=message))


def _stalled(own: ControllerView | None) -> _Found | None:
    if own is None or own.stalled is None:
        return None
    return _Found(WorkloadTrouble(reason="rollout_stalled", since=own.stalled.since, message=own.stalled.message))
