"""Prints findings, or only their patch."""

from rich.text import Text

from probewatch.cli.reports.answer_text import MOST_SHOWN, line, print_lines, remark_lines, report_lines, warn_of
from probewatch.cli.reports.printing import print_json
from probewatch.contracts.answers import Finding
from probewatch.contracts.api import Reply
from probewatch.contracts.wording import counted
from probewatch.core.advice.patches import merged
from probewatch.core.selection import Scope
from probewatch.errors import ProbewatchError
from probewatch.queries.wording import patch_command, source_and_time


def print_findings(reply: Reply[Finding], scope: Scope, output: str) -> None:
    findings = reply.items
    basis = reply.basis
    if output == "json":
        for finding in findings:
            print_json(finding)
        warn_of([*basis.doubts, *basis.unsure])
        return
    count = counted(len(findings), "finding") if findings else "No finding"
    heading = f"{count} in {counted(basis.workloads or 0, 'workload')}{scope.in_words}, {source_and_time(basis)}."
    remarks = [*map(line, basis.doubts[:MOST_SHOWN]), *remark_lines(basis)]
    print_lines(report_lines(heading, findings, _lines_of, remarks))


def print_patch(reply: Reply[Finding], scope: Scope) -> None:
    findings = reply.items
    workloads = sorted({f"{each.workload.lower()} -n {each.namespace}" for each in findings if each.patch})
    if len(workloads) > 1:
        raise ProbewatchError(
            f"a patch is for one workload, and {len(workloads)} have one. Name one, such as {workloads[0]}"
        )
    if workloads:
        print_json(merged([each.patch for each in findings if each.patch]))
    elif not findings:
        warn_of([f"there is no finding{scope.in_words}, so there is no patch"])
    without = (f"there is no patch for this: {each.summary}" for each in findings if not each.patch)
    notes = dict.fromkeys(each.patch_note for each in findings if each.patch_note)
    warn_of([*without, *notes, *reply.basis.doubts, *reply.basis.unsure])


def _lines_of(finding: Finding) -> list[Text]:
    lines = [
        Text("  ").join([line(f"{finding.namespace}/{finding.workload}", "bold"), line(finding.finding, "yellow")]),
        line(f"  {finding.summary}"),
        *(line(f"  - {sentence}") for sentence in finding.evidence),
        line(f"  Backtest: {finding.backtest}"),
    ]
    if finding.patch:
        lines.append(line(f"  Patch: {patch_command(finding)}", "dim"))
    if finding.patch_note:
        lines.append(line(f"  {'Then' if finding.patch else 'No patch'}: {finding.patch_note}"))
    return lines
