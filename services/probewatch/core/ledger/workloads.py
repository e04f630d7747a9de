"""Keeps the collector's reports of workloads as states. They have no node, so they are in the ledger of the node ""."""

from probewatch.contracts.batches import ReportedChange, WorkloadReport, WorkloadTrouble
from probewatch.contracts.states import RevisionChange, Trouble, WorkloadRecord
from probewatch.core.ledger.context import Ledger
from probewatch.core.ledger.state.node import KnownWorkload
from probewatch.core.problems.troubles import shortened
from probewatch.errors import ProbewatchError

MAX_WORKLOADS = 100_000


def receive(ledger: Ledger, report: WorkloadReport, reported_at: float) -> None:
    state = ledger.state
    key = f"{report.namespace}/{report.workload or ''}"
    known = state.workloads.get(key)
    if known and known.reported_at > reported_at > known.reported_at - ledger.policy.revise_for:
        return  # It has been fed back from dead letters.
    if report.gone:
        _remove(ledger, key)
        return
    if known is None and len(state.workloads) >= MAX_WORKLOADS:
        raise ProbewatchError(f"the cluster has more than {MAX_WORKLOADS} workloads")
    before = known.record if known else None
    short_since = None if report.short_since is None else ledger.when(report.short_since).at
    if before and before.short_since and short_since:  # A collector that has just started knows less of the past.
        short_since = min(short_since, before.short_since)
    record = WorkloadRecord(
        cluster=state.cluster,
        namespace=report.namespace,
        workload=report.workload,
        wanted=report.wanted,
        ready=report.ready,
        held_back=report.held_back,
        short_since=short_since,
        annotations=report.annotations,
        labels=report.labels,
        revision=report.revision,
        updated=report.updated,
        is_rolled_out=report.is_rolled_out,
        last_change=_change_of(ledger, report.last_change, before) if report.last_change else None,
        template=report.template,
        troubles=tuple(_trouble_of(ledger, each, before) for each in report.troubles),
        replayed=state.replay,
    )
    state.workloads[key] = KnownWorkload(record, reported_at)
    ledger.touch_workload(key)


def end_unlisted(ledger: Ledger, listed_at: float) -> None:
    for key in [key for key, known in ledger.state.workloads.items() if known.reported_at < listed_at]:
        _remove(ledger, key)


def _remove(ledger: Ledger, key: str) -> None:
    if ledger.state.workloads.pop(key, None):
        ledger.touch_workload(key)


def _change_of(ledger: Ledger, reported: ReportedChange, before: WorkloadRecord | None) -> RevisionChange:
    change = RevisionChange(**reported.model_dump())
    change.at = ledger.when(reported.at).at
    known = before.last_change if before else None
    if known and (known.revision, known.previous_number) == (change.revision, change.previous_number):
        # A collector that has just started did not see when it came, or how the revision before was.
        change.at = known.at
        if change.previous_was_well is None:
            change.previous_was_well = known.previous_was_well
            change.rollback_command = known.rollback_command
    return change


def _trouble_of(ledger: Ledger, reported: WorkloadTrouble, before: WorkloadRecord | None) -> Trouble:
    when = ledger.when(reported.since)
    earlier = next((each for each in (before.troubles if before else ()) if each.kind == reported.reason), None)
    return Trouble(
        reported.reason,
        since=min(when.at, earlier.since) if earlier else when.at,
        changed_at=earlier.changed_at if earlier else round(when.known_until, 3),
        learnt_at=earlier.learnt_at if earlier else when.learnt_at,
        reason=reported.reason,
        message=shortened(reported.message),
    )
