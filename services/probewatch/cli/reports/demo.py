"""Shows one bundled recording beside what its Events alone said, and the answers about the other."""

import shlex
from collections import Counter

from probewatch.cli.reports.printing import Printer, print_table
from probewatch.contracts.records import Change, Output, Summary
from probewatch.core.assessment import Assessment
from probewatch.embedded.demo import CAUSES
from probewatch.queries.wording import age_of, how_long, how_many

LINES_PER_POD = 6


def report(records: list[Output], from_events: list[Output], output: str, *, everything: bool) -> None:
    printer = Printer(output)
    changes = [record for record in records if isinstance(record, Change) and record.kind != "found_ready"]
    changes.sort(key=lambda change: change.time)
    shown = changes if everything or output == "json" else _highlights(changes)
    printer.fit(shown)
    if output == "text":
        print("Seven minutes of a real node, with an API server outage and a kubelet restart.")
        print(f"{len(shown)} of its {len(changes)} changes{'' if everything else ' (--all shows the rest)'}:\n")
    for record in [*shown, *(record for record in records if not isinstance(record, Change))]:
        printer.show(record)
    printer.close()
    if output == "text":
        print()
        rows = (
            (label, ours, theirs)
            for (label, ours), (_, theirs) in zip(_totals(records), _totals(from_events), strict=True)
        )
        print_table(("", "probewatch", "Events alone"), rows, numbers=("probewatch", "Events alone"))


def report_answers(assessment: Assessment) -> None:
    """One line for each problem and finding, and for each incident that is more than one workload's own."""
    problems = assessment.problems()
    now = assessment.now
    incidents = [each for each in assessment.incidents(since=0) if each.scope != "workload"]
    print(f"\nAnother real node has {len(assessment.health.workloads)} workloads, and some of them have a fault.\n")
    print_table(
        ("status: what is broken?", "", "", ""),
        ((_short(each.workload), each.reason, how_many(each), f"for {age_of(each, now)}") for each in problems),
    )
    print()
    print_table(
        ("incidents: one fault?", "", ""),
        (
            (", ".join(_short(one.workload) for one in each.workloads), each.scope, how_long(each, now))
            for each in incidents
        ),
    )
    print()
    print_table(
        ("advise: what to change?", "", ""),
        ((_short(each.workload), each.finding, each.summary.rpartition(": ")[2]) for each in assessment.findings()),
    )
    print(f"\nFor the evidence, patches and backtests: probewatch advise --recording {shlex.quote(str(CAUSES))}")
    print("To see it all on a page: probewatch demo --serve")


def _short(workload: str | None) -> str:
    return (workload or "").rpartition("/")[2]


def _highlights(changes: list[Change]) -> list[Change]:
    """Leaves out ordinary starts, pod readiness that only follows a probe, and a noisy pod's later verdicts."""
    lines: Counter[str | None] = Counter()
    highlights = []
    for change in changes:
        ordinary_start = change.kind == "passed" and not change.failures
        if ordinary_start or change.kind in ("pod_ready", "pod_unready") or change.cause == "no_saved_state":
            continue
        lines[change.pod_uid] += 1
        if lines[change.pod_uid] <= LINES_PER_POD or change.kind not in ("failed", "passed"):
            highlights.append(change)
    return highlights


def _totals(records: list[Output]) -> list[tuple[str, int]]:
    changes = [record for record in records if isinstance(record, Change)]
    return [
        ("Failures counted", sum(record.failures for record in records if isinstance(record, Summary))),
        ("Thresholds crossed", sum(change.kind in ("failed", "never_ready") for change in changes)),
        ("Recoveries", sum(change.kind in ("passed", "recovered") and bool(change.failures) for change in changes)),
    ]
