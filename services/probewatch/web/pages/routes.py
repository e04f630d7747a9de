"""The views of the page. Each has an address of its own, which holds all that it depends on."""

from typing import Annotated, NamedTuple

from fastapi import APIRouter, HTTPException, Query, Response

from probewatch.contracts.records import KINDS
from probewatch.core.links import View
from probewatch.history import incidents, records, totals
from probewatch.history.database import HistoryError
from probewatch.history.writer import HistoryWriter
from probewatch.web.answers import past
from probewatch.web.answers.basis import joined_basis
from probewatch.web.answers.findings import Findings
from probewatch.web.answers.problems import Problems
from probewatch.web.pages import search, subjects
from probewatch.web.pages.parameters import PageFilters
from probewatch.web.pages.rendering import Renderer

Asked = Annotated[PageFilters, Query()]
PAGE_SIZE = 50
MOST_LASTING = 10
MOST_LATEST = 15
_SPAN = ("since", "until", "cursor")
_NEWS = tuple(kind for kind in KINDS if kind != "found_ready")


class UnseenNode(NamedTuple):
    is_ready: bool
    since: float
    cluster: str
    node: str
    pods: int
    message: str | None


def unseen_nodes(writer: HistoryWriter, cluster: str | None) -> list[UnseenNode]:
    """Those that are not ready come first, and then those whose agent is silent."""
    found = []
    for present in writer.presents_of(cluster):
        health = present.health
        for name in health.nodes:
            not_ready = health.node_trouble(name, "node_not_ready")
            if trouble := not_ready or health.node_trouble(name, "node_silent"):
                pods = len(list(health.uids_on(name)))
                found.append(UnseenNode(not_ready is None, trouble.since, present.cluster, name, pods, trouble.message))
    return sorted(found, key=lambda each: each[:4])


def page_routes(writer: HistoryWriter, problems: Problems, findings: Findings, renderer: Renderer) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    database = writer.database

    @router.get("/")
    async def now(asked: Asked) -> Response:
        filters = asked.only("namespace", "labels", "skip")
        selection = filters.selection(writer)
        ranks, basis = problems.listing(selection)
        basis.limits += writer.incident_faults
        news = selection._replace(kinds=_NEWS, until=writer.retention.far_ahead)
        try:
            with database.time_limit():
                lasting = incidents.lasting(database, selection, MOST_LASTING + 1)
                latest = records.latest_changes(database, news, MOST_LATEST)
            lasting = past.with_the_labels(writer, selection, lasting)
            latest = past.with_the_labels(writer, selection, latest)
            basis.unsure += writer.doubts_about_span(writer.now)
        except HistoryError as error:  # The problems come from memory, and are still worth showing.
            lasting = []
            latest = []
            basis.unsure.append(f"Incidents and the latest changes cannot be shown: {error}")
        return renderer.view(
            "",
            filters,
            basis,
            problems=problems.of(ranks[filters.skip : filters.skip + PAGE_SIZE]),
            problem_count=len(ranks),
            page_size=PAGE_SIZE,
            incidents=lasting[:MOST_LASTING],
            has_more_incidents=len(lasting) > MOST_LASTING,
            unseen_nodes=unseen_nodes(writer, filters.cluster),
            latest=latest,
            findings_of=findings.known_of,
        )

    def subject(view: View, asked: PageFilters, *names: str) -> Response:
        filters = asked.only(*names, *_SPAN).of_one_cluster(writer, *names)
        selection = filters.selection(writer)
        ranks, _ = problems.listing(selection._replace(until=None))
        with database.time_limit():
            context = subjects.about_subject(writer, selection, filters.cursor)
            if view != "node":
                context["findings"] = findings.page(filters.only(*names, "since", "until"), PAGE_SIZE, may_be_late=True)
        context["problems"] = problems.of(ranks[:PAGE_SIZE])
        context["problem_count"] = len(ranks)
        context["unseen_nodes"] = [each for each in unseen_nodes(writer, filters.cluster) if each.node == filters.node]
        basis = joined_basis(writer, filters.cluster)
        basis.unsure += writer.doubts_about_span(selection.since, selection.until)
        return renderer.view(view, filters, basis, **context)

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
        filters = asked.only("id").of_one_cluster(writer, "id")
        with database.time_limit():
            found = incidents.incident(database, filters.cluster or "", filters.id or "")
            timeline = subjects.timeline_of_incident(writer, found) if found else None
        basis = joined_basis(writer, filters.cluster)
        status = 200 if found else 404
        basis.unsure += writer.incident_faults + writer.doubts_about_span(found.began.timestamp() if found else None)
        return renderer.view(
            "incident", filters, basis, status, incident=found, timeline=timeline, findings_of=findings.known_of
        )

    @router.get("/incidents")
    async def list_incidents(asked: Asked) -> Response:
        filters = asked.only("namespace", "labels", *_SPAN)
        with database.time_limit():
            reply = past.incidents_page(writer, filters.selection(writer), PAGE_SIZE, filters.cursor)
        return renderer.view("incidents", filters, reply.basis, reply=reply)

    @router.get("/findings")
    async def list_findings(asked: Asked) -> Response:
        filters = asked.only("namespace", "labels", *_SPAN)
        with database.time_limit():
            reply = findings.page(filters, PAGE_SIZE, may_be_late=filters.since is None and filters.until is None)
        return renderer.view("findings", filters, reply.basis, reply=reply)

    @router.get("/noisiest")
    async def noisiest(asked: Asked) -> Response:
        filters = asked.only("namespace", "span")
        since = writer.now - totals.SPANS[filters.span]
        until = writer.retention.far_ahead
        basis = joined_basis(writer, filters.cluster)
        with database.time_limit():
            probes = totals.noisiest(database, filters.span, filters.cluster, filters.namespace, PAGE_SIZE, until)
            basis.limits += writer.remarks_on_span(since)
        basis.unsure += writer.doubts_about_span(since)
        return renderer.view("noisiest", filters, basis, probes=probes, findings_of=findings.known_of)

    @router.get("/search")
    async def search_names(asked: Asked) -> Response:
        filters = asked.only("namespace", "q")
        with database.time_limit():
            found = search.search(writer, filters.q or "", filters.selection(writer))
        basis = joined_basis(writer, filters.cluster)
        basis.unsure += writer.doubts_about_span(None)
        return renderer.view("search", filters, basis, found=found, most=search.MOST)

    @router.get("/static/{name}")
    async def asset(name: str) -> Response:
        if name not in renderer.assets:
            raise HTTPException(404)
        content, media_type = renderer.assets[name]
        # The page asks for each by a digest of its content.
        return Response(content, media_type=media_type, headers={"Cache-Control": "private, max-age=86400"})

    return router
