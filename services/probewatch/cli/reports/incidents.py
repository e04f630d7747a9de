"""Prints incidents."""

import sys
import time

from rich.text import Text

from probewatch.cli.reports.answer_text import line, print_lines, remark_lines, report_lines, warn_of
from probewatch.cli.reports.printing import print_json
from probewatch.contracts.answers import Incident
from probewatch.contracts.api import Reply
from probewatch.contracts.wording import counted
from probewatch.core.selection import Scope
from probewatch.queries.wording import how_long, source_and_time, subject_of, workloads_of


def print_incidents(reply: Reply[Incident], scope: Scope, output: str) -> None:
    found = reply.items
    basis = reply.basis
    if output == "json":
        for incident in found:
            print_json(incident)
        warn_of(basis.unsure)
        return
    lasting = sum(each.ended is None for each in found)
    count = f"{counted(len(found), 'incident')}, {lasting} not ended" if found else "No incident"
    heading = f"{count}{scope.in_words}, {source_and_time(basis)}."
    print_lines(report_lines(heading, found, lambda each: lines_of(each, basis.time.timestamp()), remark_lines(basis)))


def print_live(incident: Incident, output: str) -> None:
    """A person is told when it begins and when it ends."""
    if output == "json":
        print_json(incident)
    elif incident.revision == 1 or incident.ended:
        heading, *evidence = lines_of(incident, time.time())
        print_lines([Text("Incident since ", "bold") + heading, *([] if incident.ended else evidence)])
    sys.stdout.flush()


def lines_of(incident: Incident, now: float) -> list[Text]:
    heading = [
        line(f"{incident.began:%Y-%m-%d %H:%M:%S}"),
        line(incident.scope + (" (presumed)" if incident.presumed else ""), "green" if incident.ended else "red"),
        line(subject_of(incident), "bold"),
        line(f"{counted(incident.pods_affected, 'pod')}, {how_long(incident, now)}"),
    ]
    lines = [Text("  ").join(heading), *(line(f"  {sentence}") for sentence in incident.evidence)]
    if incident.scope == "node" and incident.workloads:
        lines.append(line(f"  It affected {workloads_of(incident)}."))
    return lines
