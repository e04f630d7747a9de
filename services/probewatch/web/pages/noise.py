"""The probes that failed most often in a span."""

from probewatch.history import totals
from probewatch.history.totals import Noise, Span
from probewatch.history.writer import HistoryWriter
from probewatch.web.pages.asking import Asking

MOST = 1000
_KEPT_UP: dict[str | None, Span] = {None: "day", "24h": "day", "1d": "day", "7d": "week"}


def noisiest(writer: HistoryWriter, asking: Asking) -> list[Noise]:
    """The totals of the last day and week are kept current. Any other span is added up now."""
    database = writer.database
    selection = asking.selection
    filters = asking.filters
    until = min(writer.now, selection.until or writer.now)
    if writer.is_live and filters.until is None and filters.since in _KEPT_UP:
        span = _KEPT_UP[filters.since]
        found = totals.noisiest(database, span, filters.cluster, filters.namespace, MOST, writer.retention.far_ahead)
    else:
        found = totals.noisiest_between(database, selection._replace(until=until), MOST)
    by_probe = {each[:5]: each for each in found}
    for running in totals.noise_of_the_running_hour(database, selection, until):
        ended = by_probe.get(running[:5], running._replace(failures=0))
        by_probe[running[:5]] = ended._replace(failures=ended.failures + running.failures, is_inexact=True)
    return sorted(by_probe.values(), key=lambda each: -each.failures)[:MOST]
