"""Renders a history as HTML: as one self-contained page, or as part of a page of `serve`. Every value is escaped."""

from importlib.resources import files

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from probewatch.contracts.records import Change
from probewatch.contracts.text import printable
from probewatch.contracts.wording import tone
from probewatch.queries.axis import WIDTH, Axis
from probewatch.queries.clock import Clock
from probewatch.queries.downtime import lasted
from probewatch.queries.history import History
from probewatch.queries.labels import description, in_words
from probewatch.queries.lanes import lay_out
from probewatch.queries.verdict import advice, verdict

MAX_ROWS = 2000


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
    made.filters |= {"describe": description, "tone": tone, "duration": lasted, "is_unsure": _is_unsure}
    made.filters["words"] = in_words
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
    axis = _axis_around(history)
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
            clock=Clock(),
            axis=axis,
            layout=lay_out(history, axis) if axis else None,
            changes=changes[-MAX_ROWS:],
            summaries=history.summaries[-MAX_ROWS:],
        )
    )


def _axis_around(history: History) -> Axis | None:
    times = [change.time.timestamp() for change in history.changes]
    if not (times or history.earlier):
        return None
    since = history.selection.since if history.earlier else None
    first = since or times[0]
    last = max([first, *times, history.until or 0])
    margin = max(5, (last - first) * 0.02)
    return Axis(since or first - margin, max(last, first + margin))


def _is_unsure(change: Change) -> bool:
    return change.presumed or change.container_guessed


def _shown(value: object) -> object:
    if value is None:
        return ""
    if type(value) is str:  # What a macro returns is `Markup`, whose own values have been through here.
        return printable(value)
    return value
