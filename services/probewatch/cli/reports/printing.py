"""Prints records: as JSON for programs, or aligned and coloured for a person."""

import heapq
import json
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from probewatch.contracts.records import Change, Model, Output, Summary
from probewatch.contracts.text import printable
from probewatch.contracts.times import spoken_duration
from probewatch.contracts.wording import describe, tone

STYLES = {"bad": "red", "good": "green", "doubtful": "yellow", "plain": "dim"}
WORST = 10
MAX_TRACKED = 20_000
KIND_WIDTH = 13
SUBJECT_WIDTH = 40
WIDEST_SUBJECT = 72
ROOM_FOR_TEXT = 40
_UNKNOWN = "No failure was counted, but probes may have failed."


def console() -> Console:
    return Console(highlight=False, markup=False, emoji=False, width=None if sys.stdout.isatty() else 10_000)


def warn(message: str) -> None:
    print(f"probewatch: {printable(message)}", file=sys.stderr)


def print_json(record: Model | dict[str, object]) -> None:
    """In ASCII, so that no control character can reach a terminal and any locale can carry it."""
    text = record.model_dump_json() if isinstance(record, Model) else json.dumps(record, default=str)
    print(text if text.isascii() and "\x7f" not in text else json.dumps(json.loads(text)).replace("\x7f", "\\u007f"))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, numbers: Sequence[str] = ()) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        table.add_column(heading, justify="right" if heading in numbers else "left", overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(printable(str(cell))) for cell in row))
    screen = console()
    with screen.capture() as captured:
        screen.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def subject_of(record: Output) -> str:
    if record.pod is None:
        return f"node {record.node or '?'}"
    return " ".join(filter(None, [f"{record.namespace}/{record.pod}", record.container]))


def failures_cell(summary: Summary) -> str:
    return f"{'' if summary.exact else '>='}{summary.failures}"


class Printer:
    """One line for each change, and on `close` a table of the worst probes.

    Nothing has happened to a pod that was found ready, so that is left out unless `shows_found` is set.
    """

    def __init__(self, output: str, *, live: bool = False, shows_found: bool = False) -> None:
        self._shows_found = shows_found
        self._as_json = output == "json"
        self._live = live
        self._console = console()
        self._day = ""
        self._width = SUBJECT_WIDTH
        self._hours: dict[tuple[object, ...], Summary] = {}
        self._showed_failure = False
        self.changes = 0

    def show(self, record: Output) -> None:
        if isinstance(record, Change) and record.kind == "found_ready" and not self._shows_found:
            return
        if self._as_json:
            print_json(record)
        elif isinstance(record, Change):
            self._show_change(record)
        elif isinstance(record, Summary) and (record.failures or record.errors):
            # A revision replaces the hour's earlier summary, and each addition is kept beside it.
            addition_id = record.id if record.addition else None
            self._hours[record.pod_uid, record.container, record.probe, record.hour, addition_id] = record
            if len(self._hours) > 2 * MAX_TRACKED:
                self._hours = dict(heapq.nlargest(MAX_TRACKED, self._hours.items(), key=lambda item: item[1].failures))
        if self._live:
            sys.stdout.flush()

    def fit(self, changes: Sequence[Change]) -> None:
        """For changes that are known in advance, so that the columns are no wider than they need be."""
        self._width = min(max((len(subject_of(change)) for change in changes), default=0), WIDEST_SUBJECT)

    def _show_change(self, change: Change) -> None:
        self.changes += 1
        self._showed_failure |= change.kind in ("failing", "failed")
        if (day := f"{change.time:%Y-%m-%d} UTC") != self._day:
            self._day = day
            self._console.print(Text(day, style="bold"))
        kind = f"{printable(change.kind):{KIND_WIDTH}}"
        subject = printable(subject_of(change))
        self._width = min(max(self._width, len(subject)), WIDEST_SUBJECT)
        subject = subject.ljust(max(0, self._width + KIND_WIDTH - len(kind)))
        line = Text.assemble(
            (f"{change.time:%H:%M:%S}  ", "dim"),
            (f"{kind} ", STYLES[tone(change.kind)]),
            f"{subject}  {printable(change.probe or ''):9}  ",
        )
        # A long message is cut to the terminal, but a narrow terminal wraps rather than hide it.
        room = max(ROOM_FOR_TEXT, self._console.width - len(line))
        text = Text(printable(describe(change)))
        text.truncate(room, overflow="ellipsis")
        line.append(text).rstrip()
        self._console.print(line, soft_wrap=True)

    def totals(self) -> list[Summary]:
        """Each probe's hours added up, the worst first."""
        totals: dict[tuple[object, ...], Summary] = {}
        for hour in self._hours.values():
            probe = (hour.pod_uid, hour.container, hour.probe)
            if total := totals.get(probe):
                for name in ("failures", "errors", "flakes", "restarts", "unready_seconds"):
                    setattr(total, name, getattr(total, name) + getattr(hour, name))
                total.exact &= hour.exact
                total.classes = total.classes or hour.classes
            else:
                totals[probe] = hour.model_copy()
        return sorted(totals.values(), key=lambda total: (-total.failures, -total.errors, total.pod or ""))

    def close(self, doubt: str | None = "Not every source shows each one.") -> None:
        """`doubt` says why a failure may have gone uncounted. Give None only if the sources show every failure."""
        if self._as_json:
            return
        if not self._hours:
            if doubt is None and not self._showed_failure:
                print("\nNo probe failed." if self.changes else "No probe failed, and nothing changed.")
            else:
                verdict = "Probes failed, but no failure was counted." if self._showed_failure else _UNKNOWN
                print("\n" * bool(self.changes) + f"{verdict} {doubt or ''}".rstrip())
            return
        print()
        headings = ("Worst probes", "probe", "failures", "errors", "flakes", "restarts", "unready", "mostly")
        rows = (
            (
                subject_of(total),
                total.probe or "(mixed)",
                failures_cell(total),
                total.errors,
                total.flakes,
                total.restarts,
                spoken_duration(total.unready_seconds),
                next(iter(total.classes), ""),
            )
            for total in self.totals()[:WORST]
        )
        print_table(headings, rows, numbers=headings[2:7])
