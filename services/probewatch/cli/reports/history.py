"""Prints a history: the verdict, then the timeline and the hours."""

from rich.text import Text

from probewatch.cli.reports.printing import Printer, console, failures_cell, print_json, print_table, subject_of
from probewatch.contracts.records import Summary
from probewatch.contracts.text import printable
from probewatch.contracts.times import spoken_duration
from probewatch.queries.history import History
from probewatch.queries.verdict import advice, verdict


def report(history: History, output: str) -> None:
    lines = verdict(history)
    hints = advice(history)
    title = history.selection.title
    if output == "json":
        print_json(
            {"schema": "explanation.v1", "target": title, "verdict": lines, "advice": hints, "remarks": history.remarks}
        )
        for record in (*history.changes, *history.summaries):
            print_json(record)
        return
    _section(title, lines + history.remarks)
    if hints:
        _section("Worth a look", hints)
    printer = Printer(output, shows_found=bool(history.selection.pod))
    printer.fit(history.changes)
    for change in history.changes:
        printer.show(change)
    if history.summaries:
        print()
        headings = ("Hour", "pod", "probe", "failures", "successes", "flakes", "restarts", "unready", "mostly")
        rows = (
            (
                f"{hour.hour:%m-%d %H:%M}{_hour_suffix(hour)}",
                subject_of(hour),
                hour.probe or "(mixed)",
                failures_cell(hour),
                hour.successes,
                hour.flakes,
                hour.restarts,
                spoken_duration(hour.unready_seconds),
                ", ".join(hour.classes),
            )
            for hour in history.summaries
        )
        print_table(headings, rows, numbers=headings[3:8])


def _hour_suffix(summary: Summary) -> str:
    if summary.addition:
        return " (late)"
    if not summary.final:
        return " (open)"
    return ""


def _section(heading: str, lines: list[str]) -> None:
    console().print(Text(printable(heading), style="bold"))
    print("".join(f"  {printable(line)}\n" for line in lines))
