"""The views of the page. Each has an address of its own, which holds all that it depends on but the reader's zone."""

from contextlib import suppress
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from probewatch.contracts.times import DEFAULT_SPAN
from probewatch.core.links import View
from probewatch.history import incidents
from probewatch.history.database import HistoryError
from probewatch.history.writer import HistoryWriter
from probewatch.queries.axis import Axis
from probewatch.web.answers import availability, past
from probewatch.web.answers.availability import Meter
from probewatch.web.answers.basis import joined_basis
from probewatch.web.answers.findings import Findings
from probewatch.web.answers.problems import Problems
from probewatch.web.pages import noise, search, subjects
from probewatch.web.pages.asking import Asking, understand
from probewatch.web.pages.overview import PAGE_SIZE, overview, unseen_nodes
from probewatch.web.pages.parameters import PageFilters
from probewatch.web.pages.rendering import Renderer
from probewatch.web.pages.workloads import Workloads

_SINCE_OF_SPAN = {"day": "24h", "week": "7d"}
_TABLE = ("namespace", "labels", "sort", "row")


class _Asked(NamedTuple):
    filters: PageFilters
    zone: str  # The page's script puts the browser's into a cookie.


async def _request(filters: Annotated[PageFilters, Query()], request: Request) -> _Asked:
    return _Asked(filters, request.cookies.get("probewatch_zone", ""))


Asked = Annotated[_Asked, Depends(_request)]


def page_routes(writer: HistoryWriter, problems: Problems, findings: Findings, renderer: Renderer) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    database = writer.database
    workloads = Workloads(writer)

    def begin(view: View, asked: Asked, filters: PageFilters) -> Asking:
        """Where no span is asked for, it leaves out the time before anything was known."""
        availability.catch_up(writer)
        asking = understand(writer, view, asked.filters, filters, asked.zone)
        selection = asking.selection
        if asking.filters.since is not None:
            return asking
        until = writer.now if selection.until is None else selection.until
        since = selection.since or max(0, until - DEFAULT_SPAN)
        with suppress(HistoryError), database.time_limit():
            if (beginning := availability.beginning(writer, filters.cluster)) < until:
                since = max(selection.since or 0, beginning)
        return asking._replace(selection=selection._replace(since=since))

    def axis_of(asking: Asking, meter: Meter | None = None) -> Axis:
        span = meter.selection if meter else asking.selection
        return Axis(span.since or 0, writer.now if span.until is None else span.until, asking.clock)

    @router.get("/")
    async def now(asked: Asked) -> Response:
        asking = begin("", asked, asked.filters.only(*_TABLE, "skip"))
        basis, context = overview(writer, problems, workloads, asking)
        findings_of = (lambda *_: []) if asking.is_past else findings.known_of
        return renderer.view(asking, axis_of(asking, context["meter"]), basis, findings_of=findings_of, **context)

    def subject(view: View, asked: Asked, *names: str) -> Response:
        asking = begin(view, asked, asked.filters.only(*names, "cursor").of_one_cluster(writer, *names))
        filters = asking.filters
        selection = asking.selection
        basis = joined_basis(writer, filters.cluster)
        with database.time_limit():
            meter = Meter(writer, selection)
            axis = axis_of(asking, meter)
            context = subjects.about_subject(writer, asking, meter, axis)
            if view != "node":
                context["findings"] = findings.page(filters.only(*names), PAGE_SIZE, may_be_late=True)
        if asking.is_past:
            found = list(context["moment"].problems.values())
            basis.unsure = context["moment"].doubts
            context |= {"problems": found[:PAGE_SIZE], "problem_count": len(found), "unseen_nodes": []}
        else:
            ranks = problems.ranks(selection._replace(until=None))
            unseen = [each for each in unseen_nodes(writer, filters.cluster) if each.node == filters.node]
            context |= {"problems": problems.of(ranks[:PAGE_SIZE]), "problem_count": len(ranks), "unseen_nodes": unseen}
        basis.unsure += writer.doubts_about_span(selection.since, selection.until)
        meter.add_remarks(basis)
        return renderer.view(asking, axis, basis, **context)

    @router.get("/workload")
    async def workload(asked: Asked) -> Response:
        return subject("workload", asked, "namespace", "workload")

    @router.get("/pod")
    async def pod(asked: Asked) -> Response:
        return subject("pod", asked, "namespace", "pod")

    @router.get("/node")
    async def node(asked: Asked) -> Response:
        return subject("node", asked, "node")

    @router.get("/incident")
    async def incident(asked: Asked) -> Response:
        asking = begin("incident", asked, asked.filters.only("id").of_one_cluster(writer, "id"))
        filters = asking.filters
        basis = joined_basis(writer, filters.cluster)
        with database.time_limit():
            found = incidents.incident(database, filters.cluster or "", filters.id or "")
            basis.unsure += writer.incident_faults
            basis.unsure += writer.doubts_about_span(found.began.timestamp() if found else None)
            if found is None:
                return renderer.view(asking, axis_of(asking), basis, 404, incident=None)
            span = asking.selection
            if filters.since is None:
                since, until = subjects.span_of_incident(found)
                since = max(since, availability.beginning(writer, filters.cluster))
                until = span.until or min(until or writer.now, writer.now)
                span = span._replace(since=min(since, until), until=until)
            meter = Meter(writer, span)
            axis = axis_of(asking, meter)
            timeline, rows = subjects.about_incident(writer, found, meter, axis)
        meter.add_remarks(basis)
        context = {"incident": found, "timeline": timeline, "rows": rows, "findings_of": findings.known_of}
        return renderer.view(asking, axis, basis, 200, **context)

    @router.get("/incidents")
    async def list_incidents(asked: Asked) -> Response:
        asking = begin("incidents", asked, asked.filters.only("namespace", "labels", "cursor"))
        filters = asking.filters
        with database.time_limit():
            reply = past.incidents_page(writer, filters.selection(writer), PAGE_SIZE, filters.cursor)
        reply.next = filters.pinned(reply.next, writer)
        return renderer.view(asking, axis_of(asking), reply.basis, reply=reply)

    @router.get("/findings")
    async def list_findings(asked: Asked) -> Response:
        asking = begin("findings", asked, asked.filters.only("namespace", "labels", "cursor"))
        filters = asking.filters
        with database.time_limit():
            reply = findings.page(filters, PAGE_SIZE, may_be_late=filters.since is None and filters.until is None)
        reply.next = filters.pinned(reply.next, writer)
        return renderer.view(asking, axis_of(asking), reply.basis, reply=reply)

    @router.get("/noisiest")
    async def noisiest(asked: Asked) -> Response:
        filters = asked.filters.only("namespace", "skip")
        filters.since = filters.since or _SINCE_OF_SPAN.get(asked.filters.span or "")
        asking = begin("noisiest", asked, filters)
        selection = asking.selection
        basis = joined_basis(writer, filters.cluster)
        with database.time_limit():
            probes = noise.noisiest(writer, asking)
            basis.limits += writer.remarks_on_span(selection.since)
            if not probes:
                past.doubt_the_names(writer, selection, basis)
        basis.unsure += writer.doubts_about_span(selection.since, selection.until)
        context = {"probes": probes, "most": noise.MOST, "page_size": PAGE_SIZE, "findings_of": findings.known_of}
        return renderer.view(asking, axis_of(asking), basis, 200, **context)

    @router.get("/search")
    async def search_names(asked: Asked) -> Response:
        asking = begin("search", asked, asked.filters.only(*_TABLE, "q"))
        selection = asking.selection
        basis = joined_basis(writer, selection.cluster)
        with database.time_limit():
            meter = Meter(writer, selection)
            table = workloads.table(asking, meter)
            found = search.search(writer, asking.filters.q or "", selection)
        basis.unsure += writer.doubts_about_span(selection.since, selection.until)
        return renderer.view(
            asking, axis_of(asking, meter), basis, found=found, table=table, meter=meter, most=search.MOST
        )

    @router.get("/static/{name}")
    async def asset(name: str) -> Response:
        if name not in renderer.assets:
            raise HTTPException(404)
        content, media_type = renderer.assets[name]
        # The page asks for each by a digest of its content.
        return Response(content, media_type=media_type, headers={"Cache-Control": "private, max-age=86400"})

    return router
