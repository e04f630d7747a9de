"""Renders the templates, and holds the page's style sheet, script and icon."""

from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from fastapi import Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment

from probewatch.contracts.answers import Incident
from probewatch.contracts.api import Basis, Refusal
from probewatch.contracts.records import digest
from probewatch.core.links import View, link, link_to_incident, link_to_subject
from probewatch.history.writer import HistoryWriter
from probewatch.queries import wording
from probewatch.queries.page import environment, style_sheet
from probewatch.web.pages.parameters import PageFilters

MAX_NAMESPACES_OFFERED = 300
MOST_NAMES_IN_A_TITLE = 3
SCOPES = {"node": "Node incident", "rollout": "Bad rollout", "shared": "Shared outage", "workload": "Workload down"}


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

    def view(self, view: View, filters: PageFilters, basis: Basis, status: int = 200, **context: Any) -> Response:
        def this_view(**changed: object) -> str:
            return link(view, **filters.model_dump(exclude_defaults=True) | {"cursor": None, "skip": None} | changed)

        presents = self._writer.presents_of(filters.cluster)
        namespaces = {each.namespace for present in presents for each in present.health.workloads.values()}
        page = self._templates.get_template(f"{view or 'now'}.html").render(
            view=view,
            filters=filters,
            basis=basis,
            now=self._writer.now,
            is_live=self._writer.is_live,
            clusters=sorted(self._writer.presents),
            namespaces=sorted(namespaces)[:MAX_NAMESPACES_OFFERED],
            this_view=this_view,
            **context,
        )
        return HTMLResponse(page, status, headers={"Cache-Control": "no-cache, private"})

    def error(self, path: str, refusal: Refusal, status: int) -> Response:
        """Every view is one step from the root, but a wrong address may be deeper."""
        root = "../" * (path.count("/") - 1) or "./"
        page = self._templates.get_template("error.html").render(refusal=refusal, root=root, is_our_fault=status >= 500)
        return HTMLResponse(page, status)


@cache
def _compiled_templates(assets_version: str) -> Environment:
    templates = environment("probewatch.web")
    templates.filters |= {
        "counted": _counted,
        "whole": lambda number: f"{number:,.0f}",
        "incident_title": _title,
    }
    templates.globals |= {
        "wording": wording,
        "link_to_subject": link_to_subject,
        "link_to_incident": link_to_incident,
        "SCOPES": SCOPES,
        "assets_version": assets_version,
    }
    for name in templates.list_templates(["html"]):  # Otherwise each view's first reader would wait for this.
        templates.get_template(name)
    return templates


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _title(incident: Incident) -> str:
    """A few names say more than their number, and many say less."""
    if incident.scope == "node" and len(incident.nodes) > MOST_NAMES_IN_A_TITLE:
        return _counted(len(incident.nodes), "node")
    if incident.scope != "node" and incident.workloads_affected > MOST_NAMES_IN_A_TITLE:
        return _counted(incident.workloads_affected, "workload")
    return wording.subject_of(incident)


def _static(name: str) -> str:
    return (files("probewatch.web") / "static" / name).read_text("utf-8")
