"""Prints the problems, once or each time that they change."""

import sys
from typing import Self

from rich.console import Group
from rich.live import Live
from rich.text import Text

from probewatch.cli.reports.answer_text import change_lines, line, print_lines, remark_lines, report_lines, warn_of
from probewatch.cli.reports.printing import console, print_json
from probewatch.contracts.answers import Problem
from probewatch.contracts.api import Reply
from probewatch.contracts.times import rfc3339
from probewatch.contracts.wording import counted
from probewatch.core.selection import Scope
from probewatch.queries import wording
from probewatch.queries.replies import STILL_STARTING


def print_problems(reply: Reply[Problem], scope: Scope, output: str) -> None:
    if output == "text":
        print_lines(_lines(reply, scope))
        return
    for problem in reply.items:
        print_json(problem)
    warn_of(reply.basis.unsure)


def _lines(reply: Reply[Problem], scope: Scope) -> list[Text]:
    problems = reply.items
    basis = reply.basis
    looked_at = f"{wording.looked_at(basis)}{scope.in_words}, {wording.source_and_time(basis)}"
    if not (problems or basis.unsure):
        is_starting = any(STILL_STARTING in each for each in basis.limits)
        verdict = f"No problem so far in {looked_at}." if is_starting else f"All is well: no problem in {looked_at}."
        return [line(" ".join([verdict, *basis.limits]), "yellow" if is_starting else "green")]
    found = counted(len(problems), "problem") if problems else "No problem is known"
    now = basis.time.timestamp()
    return report_lines(f"{found} in {looked_at}.", problems, lambda each: lines_of(each, now), remark_lines(basis))


def lines_of(problem: Problem, now: float) -> list[Text]:
    heading = [
        line(f"{problem.namespace}/{wording.name_of(problem)}", "bold"),
        line(problem.reason, "yellow" if problem.may_be_serving else "red"),
        line(wording.how_many(problem)),
        line(f"since {problem.since:%H:%M:%S} ({wording.age_of(problem, now)})"),
    ]
    if problem.silenced_until:
        heading.append(line(wording.silence_of(problem), "dim"))
    presumed = " (presumed)" if problem.presumed else ""
    return [
        Text("  ").join(heading),
        line(f"  {wording.what_is_wrong(problem)}{presumed}"),
        *change_lines(problem.last_change, problem.since.timestamp()),
        line(f"  Next: {problem.next_command}", "dim"),
    ]


class LiveStatus:
    """A terminal is redrawn. A file or a pipe gets the whole report again whenever it changes."""

    def __init__(self, scope: Scope, output: str) -> None:
        self._scope = scope
        self._output = output
        self._live = Live(console=console(), auto_refresh=False) if output == "text" and sys.stdout.isatty() else None
        self._last: object = None

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def update(self, reply: Reply[Problem]) -> None:
        problems = reply.items
        unsure = reply.basis.unsure
        if self._live:
            self._live.update(Group(*_lines(reply, self._scope)), refresh=True)
        elif self._last != (problems, unsure):
            self._last = (problems, unsure)
            if self._output == "json":
                at = rfc3339(reply.basis.time)
                print_json({"schema": "status.v1", "time": at, "problems": len(problems), "unsure": unsure})
            print_problems(reply, self._scope, self._output)
            sys.stdout.flush()
