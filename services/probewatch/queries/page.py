"""Renders a history as HTML: as one self-contained page, or as part of a page of `serve`. Every value is escaped."""

from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.resources import files
from typing import NamedTuple

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from probewatch.contracts.records import Change
from probewatch.contracts.text import printable
from probewatch.contracts.times import spoken_duration, to_datetime
from probewatch.contracts.wording import describe, tone
from probewatch.core.links import link
from probewatch.core.selection import Rollout
from probewatch.queries.history import History
from probewatch.queries.lanes import WIDTH, Axis, Lane, lay_out
from probewatch.queries.verdict import advice, verdict

MAX_ROWS = 2000


class Chart(NamedTuple):
    ticks: list[tuple[int, str]]
    lanes: list[Lane]
    lane_count: int
    rollouts: list[tuple[int, Rollout]]


def chart_of(changes: list[Change], until: float | None, rollouts: Sequence[Rollout] = ()) -> Chart | None:
    if not changes:
        return None
    axis = Axis(changes, until, rollouts)
    return Chart(list(axis.ticks()), *lay_out(changes, axis), [(axis.place(each.time), each) for each in rollouts])


def environment(*packages: str) -> Environment:
    """It finds the templates of these packages, and those that are shared."""
    loader = ChoiceLoader([PackageLoader(each) for each in (*packages, "probewatch.queries")])
    made = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=_shown,
    )
    made.filters |= {"describe": describe, "tone": tone, "duration": spoken_duration, "is_unsure": _is_unsure}
    made.filters["utc"] = _utc
    made.globals["link"] = link
    return made


def style_sheet() -> str:
    """A strict Content-Security-Policy forbids `style` attributes, so each place on the axis has a class."""
    places = "".join(f".l{n}{{left:{n / 10}%}}.w{n}{{width:{n / 10}%}}" for n in range(WIDTH + 1))
    return (files("probewatch.queries") / "templates/timeline.css").read_text("utf-8") + places


def render(history: History) -> str:
    changes = history.changes
    remarks = list(history.remarks)
    if len(changes) > MAX_ROWS:
        remarks.append(f"The timeline has the last {MAX_ROWS} of {len(changes)} changes.")
    return (
        environment()
        .get_template("explain.html")
        .render(
            style=Markup(style_sheet()),
            title=history.selection.title,
            cluster=history.selection.cluster,
            verdict=verdict(history),
            advice=advice(history),
            remarks=remarks,
            chart=chart_of(changes, history.until),
            changes=changes[-MAX_ROWS:],
            summaries=history.summaries[-MAX_ROWS:],
        )
    )


def _utc(moment: datetime | float) -> str:
    if not isinstance(moment, datetime):
        moment = to_datetime(moment)
    return f"{moment.astimezone(UTC):%d %b %H:%M:%S} UTC"


def _is_unsure(change: Change) -> bool:
    return change.presumed or change.container_guessed


def _shown(value: object) -> object:
    if value is None:
        return ""
    if type(value) is str:  # What a macro returns is `Markup`, whose own values have been through here.
        return printable(value)
    return value
