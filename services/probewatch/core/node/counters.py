"""What a scrape of `/metrics/probes` means. Deltas give totals but no order."""

from typing import NamedTuple

from probewatch.contracts.times import hour_of
from probewatch.core.node import coverage, health, passes
from probewatch.core.node.context import Node, Subject
from probewatch.core.node.runs import end_run, new_run
from probewatch.core.node.tallies import spoil, tally, trouble
from probewatch.core.node.verdicts import COUNTERS, check_never_ready, fail, succeed
from probewatch.core.observations import Scrape, Series

LOG_DELAY = 3.0  # how far the log may trail the counters before it is taken to have lost lines
LONG_DELTA = 12.0
STATUS_CATCH_UP = 20.0  # after an outage the kubelet resends status within about 10 s


class Delta(NamedTuple):
    subject: Subject
    since: float
    until: float
    successes: int
    failures: int

    @property
    def span(self) -> float:
        return self.until - self.since

    def estimate(self, results_ago: int) -> float:
        """When a result happened that this many others followed."""
        spec = self.subject.probe.spec
        step = min(spec.period if spec else self.span, self.span)
        return max(self.since + 0.001, self.until - (results_ago + 0.5) * step)


def count(node: Node, scrape: Scrape) -> list[Delta]:
    """Books the scrape's results. `judge` draws the conclusions, once waiting pod status has had its say."""
    sources = node.sources
    _check_lifetime(node, scrape)
    first, since = sources.scraped_at is None, sources.scraped_at or node.state.began_at
    if not sources.counters_live:
        sources.counters_live, sources.counters_live_since = True, scrape.at
    sources.scraped_at, sources.refused_since = scrape.at, None
    deltas = []
    for (uid, container, kind), series in scrape.series.items():
        pod = node.pod(uid, series.namespace, series.pod, scrape.at if first else 0)
        if pod is None:
            continue
        pod.mentioned_at, pod.adopted = scrape.at, True
        subject = node.subject(pod, container, kind)
        if first and pod.covered_from:
            _take_baseline(subject, series, scrape.at)
        elif delta := _book(subject, series, since, scrape):
            deltas.append(delta)
    _note_vanished(node, scrape, since)
    coverage.review(node)
    return deltas


def _check_lifetime(node: Node, scrape: Scrape) -> None:
    sources, started = node.sources, scrape.kubelet_started_at
    previous, sources.kubelet_started_at = sources.kubelet_started_at, started
    if started is None:
        return
    if sources.log_level and sources.log_line_at < started - 2:
        coverage.distrust_log(node, sources.log_line_at)  # this kubelet writes elsewhere
    if previous is None or abs(started - previous) < 0.5:
        return
    if sources.restart_noted_at <= (sources.scraped_at or 0):
        coverage.kubelet_restarted(node, started, "the probe counters began anew")
        sources.restart_logged = False
    for subject in node.subjects():
        subject.probe.counter.successes = subject.probe.counter.failures = 0


def _take_baseline(subject: Subject, series: Series, at: float) -> None:
    counter = subject.probe.counter
    counter.successes, counter.failures, counter.moved_at = series.successes, series.failures, at
    if not subject.node.sources.log_level:
        spoil(subject, 0)


def _note_vanished(node: Node, scrape: Scrape, since: float) -> None:
    """A series ends with its worker, and takes its last results along."""
    for subject in node.subjects():
        _, pod, container, probe = subject
        counter = probe.counter
        if (counter.successes or counter.failures) and (pod.uid, container.name, probe.kind) not in scrape.series:
            counter.successes = counter.failures = counter.log_lead = 0
            if not node.sources.log_level:
                spoil(subject, since)


def _book(subject: Subject, series: Series, since: float, scrape: Scrape) -> Delta | None:
    node, _, _, probe = subject
    counter = probe.counter
    if series.successes < counter.successes or series.failures < counter.failures:
        counter.successes = counter.failures = 0
        if not node.sources.log_level:
            spoil(subject, since)
    successes, failures = series.successes - counter.successes, series.failures - counter.failures
    counter.successes, counter.failures = series.successes, series.failures
    if not (successes or failures or counter.log_lead or counter.due_at):
        return None
    if successes or failures:
        counter.moved_at = scrape.at
        health.saw_result(subject, scrape.at, not_before=since)
    if successes:
        tally(subject, scrape.at).successes += successes
    delta = Delta(subject, since, scrape.at, successes, failures)
    behind_since = counter.behind_since
    if unlogged := _unlogged(delta, scrape.asked_at):
        _credit(delta._replace(since=behind_since or since), unlogged)
    return delta


def _unlogged(delta: Delta, asked_at: float) -> int:
    """The counted failures that the log has not shown, and will not."""
    node, _, _, probe = delta.subject
    counter = probe.counter
    counter.log_lead -= delta.failures
    if counter.log_lead >= 0:
        counter.behind_since = None
        if counter.logged_at < asked_at - LOG_DELAY:
            counter.log_lead = 0  # left over from before the baseline
        return 0
    if node.sources.log_level:
        first_noticed = counter.behind_since is None
        counter.behind_since = counter.behind_since or delta.since
        if first_noticed or delta.since - counter.behind_since < LOG_DELAY:
            return 0
        coverage.distrust_log(node, counter.behind_since)
    unlogged, counter.log_lead, counter.behind_since = -counter.log_lead, 0, None
    return unlogged


def _credit(delta: Delta, failures: int) -> None:
    subject, probe = delta.subject, delta.subject.probe
    probe.counter.credited_until = delta.until
    found = trouble(subject, delta.until)
    found.failures += failures
    if hour_of(delta.since) < hour_of(delta.until):
        found.counted_since = min(found.counted_since or delta.since, delta.since)
        spoil(subject, delta.since)
    run = probe.run
    if probe.spec and failures + (run.failures if run else 0) >= probe.spec.threshold:
        probe.long_run_at = delta.until
    if run is None and delta.successes and probe.passing and probe.changed_at > delta.since:
        return  # the tail of a run whose end is already reported
    if run is None:
        run = new_run(subject, delta.estimate(failures - 1), exact=False)
    began = run.failures == 0 and not run.crossed
    run.failures += failures
    run.exact, run.last_at, run.time_error = False, delta.estimate(0), delta.span
    unordered = delta.successes or subject.container.changed_at > delta.since or failures > delta.failures
    run.streak = 0 if unordered else run.streak + failures
    if began:
        subject.emit_run("failing", run.began_at, evidence=(COUNTERS,), time_error_seconds=delta.span)


def judge(delta: Delta) -> None:
    node, _, container, probe = subject = delta.subject
    counter = probe.counter
    only_successes = delta.successes > 0 and not delta.failures and counter.log_lead == 0
    if delta.successes:
        if counter.succeeded_at <= probe.changed_at:
            counter.first_success_at = delta.since
        counter.succeeded_at = delta.until
    if delta.successes and delta.failures:
        counter.unordered_span = delta.span
    if delta.failures or delta.since < max(probe.changed_at, container.changed_at):
        counter.success_streak = 0
    elif only_successes:
        counter.success_streak += delta.successes
    if only_successes and probe.run and probe.run.last_at <= delta.since + 0.5:
        probe.run.streak = 0
        if probe.passing is not False:
            end_run(subject, delta.estimate(delta.successes - 1), delta.span)
    if not node.sources.log_level:
        _infer_verdict(delta)
    elif delta.successes and probe.spec and max(1, counter.success_streak) >= probe.spec.success_threshold:
        passes.claim(subject, (delta.since if probe.resumed else counter.first_success_at) - 1)
    if probe.passing and probe.spec and counter.success_streak >= probe.spec.success_threshold:
        probe.resumed = False


def _infer_verdict(delta: Delta) -> None:
    """Without the log, the counts decide whatever pod status does not."""
    node, _, container, probe = subject = delta.subject
    counter, run = probe.counter, probe.run
    if probe.spec is None or (container.running is False and node.status_is_current):
        return
    if container.doomed and probe.kind == "readiness":
        return  # these results may be the next container's
    if _hints_at_restart(delta) and (readiness := container.probes.get("readiness")):
        readiness.counter.murky_until = delta.until + STATUS_CATCH_UP
    if delta.span > LONG_DELTA and probe.kind == "readiness" and (delta.failures if probe.passing else delta.successes):
        counter.murky_until = delta.until + STATUS_CATCH_UP * (probe.changed_at < delta.since)
    check_never_ready(subject, run.last_at if run else delta.until)
    failing = _failures_past_threshold(delta)
    results_ago = _successes_past_threshold(delta) if failing is None else failing
    if results_ago is None:
        counter.due_at = None
        return
    first_sign = counter.due_at is None
    if counter.due_at is None:
        # The streak may have begun in a delta that had both results.
        counter.due_at = delta.estimate(results_ago)
        counter.due_error = delta.span + max(delta.span, probe.spec.period, counter.unordered_span)
    status_will_tell = probe.kind == "readiness" and node.sources.pods_live and container.shaky_until < delta.until
    if (first_sign and status_will_tell) or delta.until < counter.murky_until or container.running is False:
        return
    error = counter.due_error + (STATUS_CATCH_UP if counter.murky_until else 0)
    if failing is None:  # an earlier streak may have hidden in mixed deltas
        error = max(error, counter.due_at - max(counter.first_success_at, probe.changed_at))
    elif run and run.failures > run.streak and probe.kind != "readiness":  # a kill pauses the probe
        error = max(error, counter.due_at - run.began_at)
    if probe.resumed and run:  # the old kubelet may have reached this verdict first
        error = max(error, counter.due_at - (run.last_at if failing is None else run.began_at) + delta.span)
    (succeed if failing is None else fail)(subject, counter.due_at, COUNTERS, error)


def _hints_at_restart(delta: Delta) -> bool:
    probe = delta.subject.probe
    if probe.kind == "startup":  # it does not run in a container that has started
        return bool(probe.passing) and not probe.resumed and probe.changed_at < delta.since
    return probe.kind == "liveness" and delta.span > LONG_DELTA and probe.long_run_at == delta.until


def _failures_past_threshold(delta: Delta) -> int | None:
    probe = delta.subject.probe
    if not probe.spec or not probe.run or (probe.kind == "readiness" and not probe.passing):
        return None
    return probe.run.streak - probe.spec.threshold if probe.run.streak >= probe.spec.threshold else None


def _successes_past_threshold(delta: Delta) -> int | None:
    _, _, container, probe = delta.subject
    if not probe.spec or probe.kind == "liveness" or probe.passing is not False:
        return None
    streak = probe.counter.success_streak
    if probe.spec.success_threshold == 1 and delta.since >= max(probe.changed_at, container.changed_at):
        streak = max(streak, delta.successes)
    return streak - probe.spec.success_threshold if streak >= probe.spec.success_threshold else None
