"""Prints availability, with the workload that was down longest first."""

from probewatch.cli.reports.answer_text import MOST_SHOWN, line, print_lines, remark_lines, warn_of
from probewatch.cli.reports.printing import print_json, print_table
from probewatch.contracts.api import Reply
from probewatch.contracts.availability import Availability, Downtime
from probewatch.contracts.wording import counted
from probewatch.core.selection import Scope
from probewatch.queries.downtime import comparison, lasted, percent

_FIGURES = ("available", "down", "degraded", "unknown", "outages")


def print_availability(reply: Reply[Availability], scope: Scope, output: str) -> None:
    basis = reply.basis
    found = sorted(reply.items, key=lambda each: (-each.seconds_down, -each.seconds_degraded))
    if output == "json":
        for each in found:
            print_json(each)
        warn_of(basis.unsure)
        return
    if not found:
        print_lines([line(f"No workload is known{scope.in_words}, from {basis.source}.", "bold"), *remark_lines(basis)])
        return
    down = sum(each.seconds_down > 0 for each in found)
    span = f"from {found[0].since:%Y-%m-%d %H:%M:%S} to {found[0].until:%Y-%m-%d %H:%M:%S} UTC"
    heading = f"{down} of {counted(len(found), 'workload')}{scope.in_words} had time down {span}, from {basis.source}."
    print_lines([line(heading, "bold"), line("")])
    shown = found[:MOST_SHOWN]
    rows = ((f"{each.namespace}/{each.workload}", *_figures(each)) for each in shown)
    print_table(("workload", *_FIGURES), rows, numbers=_FIGURES)
    for each in shown:
        if each.revisions:
            _print_revisions(each)
    remarks = remark_lines(basis)
    if len(found) > MOST_SHOWN:
        remarks.insert(0, line(f"{len(found) - MOST_SHOWN} more are not shown. Narrow it with -n, or use -o json."))
    print_lines([line(""), *remarks] if remarks else [])


def _print_revisions(workload: Availability) -> None:
    print_lines([line(""), line(f"Revisions of {workload.namespace}/{workload.workload}", "bold")])
    parts = workload.revisions
    rows = (
        (part.revision or "?", f"{part.since:%m-%d %H:%M}", *_figures(part), comparison(before, part) if before else "")
        for before, part in zip([None, *parts], parts, strict=False)
    )
    print_table(("revision", "since", *_FIGURES, ""), rows, numbers=_FIGURES)
    print_lines(line(f"{part.revision or '?'} changed: {'; '.join(part.changes)}") for part in parts if part.changes)


def _figures(part: Downtime) -> tuple[str, ...]:
    times = (part.seconds_down, part.seconds_degraded, part.seconds_unknown)
    return percent(part.availability), *map(lasted, times), str(part.outages)
