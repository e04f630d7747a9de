"""The pipeline's own Prometheus metrics."""

from prometheus_client import Counter, Gauge, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]

DEPENDENCY_UP = Gauge("probewatch_dependency_up", "Whether the last use of a server worked.", ["dependency"])
SOURCE_AGE = Gauge("probewatch_source_age_seconds", "Time since a source last gave evidence.", ["source"])
LOG_VERBOSITY = Gauge("probewatch_kubelet_log_verbosity", "What the log is trusted to show: 0, 1 or 2.", ["node"])
PODS = Gauge("probewatch_pods", "The node's pods by their readiness answer.", ["state"])
SPOOL_BYTES = Gauge("probewatch_spool_bytes", "Reports that wait for Kafka.")
SPOOL_IN_MEMORY = Gauge("probewatch_spool_in_memory", "1 while a full disk keeps the spool in memory.")
DROPPED = Counter("probewatch_dropped", "Things that were given up.", ["what"])
DEAD_LETTERS = Counter("probewatch_dead_letters", "Inputs sent to dead letters.")
PRODUCED = Counter("probewatch_produced_records", "Records that Kafka acknowledged.", ["topic"])
CONSUMED = Counter("probewatch_consumed_records", "Records read from Kafka.", ["topic"])
LAG = Gauge("probewatch_lag_seconds", "Age of the last record when it was read.", ["topic"])
ALERTER_RUNNING = Gauge("probewatch_alerter_running", "Only an alerter has this, so its absence shows.", ["cluster"])
SEEN_UNTIL = Gauge("probewatch_seen_until_seconds", "The time up to which the alerter has seen all.", ["cluster"])
ALERTS = Gauge("probewatch_alerts_firing", "Alerts that are firing.")
ALERTS_WAITING = Gauge("probewatch_alerts_waiting", "Changes of alerts that have yet to be sent.", ["receiver"])
ALERTS_REFUSED = Counter("probewatch_alerts_refused", "Requests in which an alert was refused.", ["receiver"])
CHAT_MESSAGES = Counter("probewatch_chat_messages", "Messages that a chat receiver has taken.", ["receiver"])
EVENTS_WRITTEN = Counter("probewatch_events_written", "Events written to the API server.")
EXPORTED = Counter("probewatch_exported_changes", "Changes that the OTLP receiver has accepted.")

# A counter that first appears at 1 shows no increase.
for _what in ("corrupt_spool", "expired_input", "spool_full", "replaced_input", "problem", "undelivered_alert"):
    DROPPED.labels(_what)


def report_dropped(counts: dict[str, int]) -> None:
    """Takes over what a pure table has counted, and clears it there."""
    for what, count in counts.items():
        DROPPED.labels(what).inc(count)
    counts.clear()
