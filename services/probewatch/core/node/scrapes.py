"""Takes each scrape of the probe counters to the pieces that it concerns."""

from probewatch.contracts.times import hour_of
from probewatch.core.node import attribution, kubelet_restarts, no_results, runs, source_health
from probewatch.core.node.context import Node, ProbeRef
from probewatch.core.node.evidence import counters as evidence
from probewatch.core.node.evidence import log as log_evidence
from probewatch.core.node.evidence.counters import NewResults
from probewatch.core.node.evidence.log import Unlogged
from probewatch.core.node.moments import Moment
from probewatch.core.node.reconcile import counters as reconcile_counters
from probewatch.core.node.state import LogState, Pod
from probewatch.core.node.tallies import mark_inexact, tally_at, urgent_tally_at
from probewatch.core.node.timing import LOG_DELAY, STATUS_LAG
from probewatch.core.observations import Scrape, Series

SAME_START = 0.5  # The page's start time is worked out from the boot time, and wavers.


def receive(node: Node, scrape: Scrape) -> None:
    counters = node.sources.counters
    is_first = counters.scraped_at is None
    # The page is written at some time between the request and the reply.
    since = node.state.began_at if is_first else counters.asked_at
    _look_for_restart(node, scrape)
    source_health.scrape_arrived(node, scrape)
    for (uid, container, kind), series in scrape.series.items():
        pod = node.pod(uid, series.namespace, series.pod, scrape.at if is_first else 0)
        if pod is None:
            continue
        pod.mentioned_at = scrape.at
        pod.known_to_kubelet = True
        ref = node.probe(pod, container, kind)
        if is_first and pod.covered_from:
            _take_baseline(ref, series, scrape.at)
        else:
            _follow(ref, series, since, scrape.at)
    for pod in node.state.pods.values():
        _look_for_ended_series(node, pod, scrape, since)
        if pod.unattributed:
            for ref in node.probes_of(pod):
                attribution.exclude_if_no_success(ref, scrape.asked_at)


def _look_for_ended_series(node: Node, pod: Pod, scrape: Scrape, since: float) -> None:
    for container in pod.containers.values():
        for kind, probe in container.probes.items():
            had_series = probe.counted.successes + probe.counted.failures > 0
            if had_series and (pod.uid, container.name, kind) not in scrape.series:
                _begin_anew(ProbeRef(node, pod, container, probe), since)


def _look_for_restart(node: Node, scrape: Scrape) -> None:
    kubelet = node.sources.kubelet
    started_at = scrape.kubelet_started_at
    previous = kubelet.process_started_at
    kubelet.process_started_at = started_at
    if started_at is None:
        return
    if node.log_is_live and node.sources.log.line_at < started_at - LOG_DELAY:
        source_health.log_lacks(node, Moment.exactly(started_at))  # Every kubelet logs its start.
    if previous is None or abs(started_at - previous) < SAME_START:
        return
    if kubelet.restart_noted_at <= (node.sources.counters.scraped_at or 0):
        if node.log_is_live:
            source_health.log_lacks(node, Moment.between(node.sources.counters.scraped_at or 0, scrape.at))
        kubelet_restarts.note(node, started_at, "the probe counters began anew")
    for ref in node.all_probes():
        evidence.begin_anew(ref)
        if unlogged := log_evidence.take_unlogged(ref, node.sources.counters.scraped_at or 0):
            _count_unlogged(ref, unlogged, None)


def _take_baseline(ref: ProbeRef, series: Series, at: float) -> None:
    evidence.take_baseline(ref, series)
    log_evidence.begin_anew(ref)
    if ref.probe.kind != "liveness" and ref.probe.verdict.changed.latest < at:
        ref.probe.crosscheck.may_have_changed_since = ref.pod.covered_from - STATUS_LAG
    if not ref.node.log_is_live:
        mark_inexact(ref, 0)


def _begin_anew(ref: ProbeRef, since: float) -> None:
    """A series ends with its probe's worker, and takes its last results along."""
    if unlogged := log_evidence.take_unlogged(ref, since):
        _count_unlogged(ref, unlogged, None)
    evidence.begin_anew(ref)
    log_evidence.begin_anew(ref)
    if not ref.node.log_counts_failures:
        mark_inexact(ref, since)


def _follow(ref: ProbeRef, series: Series, since: float, until: float) -> None:
    probe = ref.probe
    if evidence.has_begun_anew(ref, series):
        _begin_anew(ref, since)
    if (series.successes, series.failures) == (probe.counted.successes, probe.counted.failures):
        if not probe.logged.failures_ahead:
            return
    if successes := log_evidence.unlogged_successes(ref, series.successes - probe.counted.successes):
        tally_at(ref, until).successes += successes
        source_health.log_lacks_successes(ref.node, since)
    if _just_goes_on_passing(ref, series):
        evidence.add_successes(ref, series, until)
        probe.crosscheck.confirmed_at = min(until, since + LOG_DELAY)
        return
    results = evidence.new_results(ref, series, since, until)
    if unlogged := log_evidence.unlogged_failures(ref, results.failures, since, until):
        _count_unlogged(ref, unlogged, results)
    if not (results.successes or results.failures):
        return
    no_results.saw_result(ref, since, until)
    if results.successes and not results.failures and probe.logged.failures_ahead == 0:
        runs.add_success(ref, results.moment_of(results.successes - 1))
    reconcile_counters.counted_results(results)


def _just_goes_on_passing(ref: ProbeRef, series: Series) -> bool:
    """Nearly every series of nearly every scrape is so, and nothing needs to be weighed for it."""
    probe = ref.probe
    crosscheck = ref.probe.crosscheck
    if series.failures != probe.counted.failures or probe.logged.failures_ahead or ref.pod.unattributed:
        return False
    if probe.errored_at is not None or probe.stalled_at is not None or not probe.is_at_rest:
        return False
    was_confirmed = crosscheck.confirmed_at > probe.verdict.changed.latest and crosscheck.may_have_changed_since is None
    # After a failure it may be an unseen replacement's, which is not ready until it has reached the success threshold.
    has_streak = probe.counted.success_streak.at_least >= (probe.spec.success_threshold if probe.spec else 1)
    return was_confirmed and has_streak


def _count_unlogged(ref: ProbeRef, unlogged: Unlogged, results: NewResults | None) -> None:
    """The counters stand in for a log that is absent, late or lossy."""
    node, _, container, probe = ref
    failures = unlogged.failures
    when = unlogged.when
    source_health.log_lacks(node, Moment.between(when.earliest, unlogged.counted_at))
    if node.sources.log.state is LogState.LATE:
        probe.logged.failures_owed += failures
    tally = urgent_tally_at(ref, when.latest)
    tally.failures += failures
    if hour_of(when.earliest) < hour_of(when.latest):
        tally.counted_since = min(tally.counted_since or when.earliest, when.earliest)
        mark_inexact(ref, when.earliest)
    if probe.run is None and probe.verdict.passes and probe.verdict.changed.at > when.earliest:
        if results is None or results.successes or probe.verdict.changed.at > results.since:
            return  # They are the end of a run whose pass has been announced.
    first = last = when
    are_in_a_row = False
    if results and results.failures >= failures:
        first = results.moment_of(failures - 1)
        last = results.moment_of(0)
        are_in_a_row = not results.successes and container.changed.latest <= results.since
    runs.add_counted_failures(ref, failures, first, last, are_in_a_row=are_in_a_row)
