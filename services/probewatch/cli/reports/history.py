"""Prints a history: the verdict, then the timeline and the hours."""

from rich.text import Text

from probewatch.cli.reports.printing import Printer, console, failures_cell, print_json, print_table, subject_of
from probewatch.contracts.answers import LastChange
from probewatch.contracts.records import Summary
from probewatch.contracts.text import printable
from probewatch.contracts.times import spoken_duration
from probewatch.contracts.wording import change_in_words, rollback_in_words
from probewatch.queries.history import History
from probewatch.queries.last_words import LastWords
from probewatch.queries.verdict import advice, verdict

LastChanges = dict[str, LastChange]  # The key is namespace/workload.


def sentences_about(last_changes: LastChanges) -> list[str]:
    sentences = []
    for workload, change in last_changes.items():
        sentences.append(f"{workload} last changed at {change_in_words(change)}.")
        if change.rollback_command:
            sentences.append(f"Roll back: {rollback_in_words(change)}")
    return sentences


def report(history: History, output: str, last_changes: LastChanges, logs: list[LastWords] | None) -> None:
    """`logs` is None if they were not read."""
    lines = verdict(history)
    hints = advice(history)
    title = history.selection.title
    if output == "json":
        told: dict[str, object] = {"schema": "explanation.v1", "target": title, "verdict": lines, "advice": hints}
        told["remarks"] = history.remarks
        told["last_changes"] = {workload: each.model_dump(mode="json") for workload, each in last_changes.items()}
        if logs is not None:
            told["logs"] = [each._asdict() for each in logs]
        print_json(told)
        for record in (*history.changes, *history.summaries):
            print_json(record)
        return
    _section(title, lines + history.remarks)
    if last_changes:
        _section("What changed", sentences_about(last_changes))
    if hints:
        _section("Worth a look", hints)
    if logs == []:
        _section("Last lines", ["None of these pods that still exist has a container that died."])
    for each in logs or ():
        _section(f"Last lines of {each.container} in {each.pod}", each.lines or [each.error or "It wrote nothing."])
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
