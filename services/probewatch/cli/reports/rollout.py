"""Prints a rollout's progress when it changes, which suits a CI job's log, and then how it ended."""

import sys

from probewatch.cli.reports.answer_text import change_lines, line, print_lines, warn_of
from probewatch.cli.reports.printing import print_json
from probewatch.cli.reports.status import lines_of
from probewatch.contracts.answers import Rollout
from probewatch.contracts.times import spoken_duration
from probewatch.contracts.wording import counted
from probewatch.queries.gate import Gate, Outcome, stable_for


class Progress:
    def __init__(self, gate: Gate, stable: float, output: str) -> None:
        self._gate = gate
        self._stable = stable
        self._output = output
        self._shown: object = None
        self._was_unsure = False

    def show(self) -> None:
        gate = self._gate
        if gate.unsure and not self._was_unsure:
            warn_of(gate.unsure)
        self._was_unsure = bool(gate.unsure)
        rollout = gate.rollout
        if rollout is None:
            return
        state = (_counts(rollout), rollout.ready_since, bool(rollout.problems))
        if state == self._shown:
            return
        self._shown = state
        if self._output == "json":
            print_json(rollout)
        else:
            since = rollout.ready_since
            steady = (
                f" Ready since {since:%H:%M:%S}, and must stay so for {spoken_duration(self._stable)}." if since else ""
            )
            print_lines([line(f"{rollout.seen_until:%H:%M:%S}  {_counts(rollout)}.{steady}")])
        sys.stdout.flush()

    def conclude(self, outcome: Outcome) -> None:
        rollout = self._gate.rollout
        if rollout is None:
            warn_of(["the time ran out before the source had caught up. Give a longer --timeout."])
            return
        if self._output == "json":
            return
        name = f"{rollout.namespace}/{rollout.workload}"
        if outcome is Outcome.STABLE:
            lasted = spoken_duration(stable_for(rollout))
            print_lines([line(f"{name} is rolled out, and has been ready for {lasted}.", "green")])
        elif outcome is Outcome.TIMED_OUT:
            heading = line(f"The time ran out before {name} was stable. {_counts(rollout)}.", "yellow")
            print_lines([heading, *change_lines(rollout.last_change)])
        else:
            print_lines([line(f"The latest revision of {name} has a problem.", "red")])
            for problem in rollout.problems:
                print_lines([line(""), *lines_of(problem, rollout.seen_until.timestamp())])


def _counts(rollout: Rollout) -> str:
    revision = f"Revision {rollout.workload_revision}" if rollout.workload_revision else "The latest revision"
    older = f", {rollout.pods_older} older left" if rollout.pods_older else ""
    made = f"{rollout.pods_updated} of {counted(rollout.pods_wanted, 'pod')} made"
    return f"{revision}: {made}, {rollout.pods_ready} ready{older}"
