"""Renders the templates, and holds the page's style sheet, script and icon."""

from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from fastapi import Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment

from probewatch.contracts.api import Basis, Refusal
from probewatch.contracts.records import digest
from probewatch.core.links import View, link, link_to_incident, link_to_subject
from probewatch.history.writer import HistoryWriter
from probewatch.queries import downtime, wording
from probewatch.queries.axis import Axis
from probewatch.queries.labels import reason_in_words
from probewatch.queries.page import environment, style_sheet
from probewatch.web.pages import charts, words
from probewatch.web.pages.asking import PRESETS, Asking, pinned

MAX_NAMESPACES_OFFERED = 300


class Asset(NamedTuple):
    content: str
    media_type: str


class Renderer:
    def __init__(self, writer: HistoryWriter) -> None:
        self._writer = writer
        self.assets = {
            "page.css": Asset(style_sheet() + _static("page.css"), "text/css"),
            "page.js": Asset(_static("page.js"), "text/javascript"),
            "icon.svg": Asset(_static("icon.svg"), "image/svg+xml"),
        }
        self._templates = _compiled_templates(digest(*self.assets.values())[:8])

    def view(self, asking: Asking, axis: Axis, basis: Basis, status: int = 200, **context: Any) -> Response:
        filters = asking.filters
        writer = self._writer
        # The span and the zone follow the reader through every link.
        carried = {"since": filters.since, "until": filters.until, "tz": filters.tz}
        query = link("", **carried).partition("?")[2]

        @cache  # A list of changes names the same few pods many times.
        def link_to(view: View, **parameters: object) -> str:
            return link(view, **parameters | carried)

        def link_to_workload(cluster: str, namespace: str, name: str) -> str:
            return "&".join(filter(None, [link_to_subject(cluster, namespace, name, None, None), query]))

        def link_to_an_incident(cluster: str, incident_id: str) -> str:
            """It has a span of its own."""
            zone = link("", tz=filters.tz).partition("?")[2]
            return "&".join(filter(None, [link_to_incident(cluster, incident_id), zone]))

        presents = writer.presents_of(filters.cluster)
        namespaces = {name for present in presents for name in present.health.namespaces}
        page = self._templates.get_template(f"{asking.view or 'now'}.html").render(
            view=asking.view,
            asking=asking,
            filters=filters,
            clock=asking.clock,
            axis=axis,
            basis=basis,
            now=asking.selection.until if asking.is_past else writer.now,
            is_live=writer.is_live,
            clusters=sorted(writer.presents),
            namespaces=sorted(namespaces)[:MAX_NAMESPACES_OFFERED],
            this_view=asking.address,
            link=link_to,
            link_to_workload=link_to_workload,
            link_to_incident=link_to_an_incident,
            **context,
        )
        return HTMLResponse(page, 400 if asking.mistakes else status, headers={"Cache-Control": "no-cache, private"})

    def error(self, path: str, refusal: Refusal, status: int) -> Response:
        """Every view is one step from the root, but a wrong address may be deeper."""
        root = "../" * (path.count("/") - 1) or "./"
        page = self._templates.get_template("error.html").render(refusal=refusal, root=root, is_our_fault=status >= 500)
        return HTMLResponse(page, status)


@cache
def _compiled_templates(assets_version: str) -> Environment:
    templates = environment("probewatch.web")
    templates.filters |= {
        "counted": words.counted,
        "whole": lambda number: f"{number:,.0f}",
        "percent": downtime.percent,
        "reason": reason_in_words,
    }
    templates.globals |= {
        "wording": wording,
        "words": words,
        "comparison": downtime.comparison,
        "pinned": pinned,
        "top": charts.top,
        "PRESETS": PRESETS,
        "assets_version": assets_version,
    }
    for name in templates.list_templates(["html"]):  # Otherwise each view's first reader would wait for this.
        templates.get_template(name)
    return templates


def _static(name: str) -> str:
    return (files("probewatch.web") / "static" / name).read_text("utf-8")
