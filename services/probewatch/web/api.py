"""The routes of the HTTP API. Their docstrings and types make /openapi.json."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from probewatch.contracts.answers import Finding, Incident, Problem
from probewatch.contracts.api import Cluster, Refusal, Reply
from probewatch.contracts.availability import Availability
from probewatch.contracts.records import Change, Model, Summary
from probewatch.history.writer import HistoryWriter
from probewatch.web.answers import availability, past
from probewatch.web.answers.basis import joined_basis
from probewatch.web.answers.findings import Findings
from probewatch.web.answers.problems import Problems
from probewatch.web.parameters import ChangeFilters, Filters, PagedFilters, WorkloadFilters

Paged = Annotated[PagedFilters, Query()]
OfWorkloads = Annotated[WorkloadFilters, Query()]


def as_json(reply: Model, status: int = 200) -> Response:
    """The records have been validated before, and the framework would do that again."""
    return Response(reply.encode(), status, media_type="application/json")


def api_routes(writer: HistoryWriter, problems: Problems, findings: Findings) -> APIRouter:
    """Each is `async`, so that it runs between two steps of the input and never beside one."""
    refusal = {"model": Refusal, "description": "A bad parameter, a missing token, or a search that is too wide."}
    damage = {"model": Refusal, "description": "The history cannot be read."}
    router = APIRouter(prefix="/api/v1", responses={"4XX": refusal, "503": damage})
    time_limit = writer.database.time_limit

    def as_page(reply: Reply[Any], filters: Filters) -> Response:
        reply.next = filters.pinned(reply.next, writer)
        return as_json(reply)

    @router.get("/changes", response_model=Reply[Change], operation_id="changes")
    async def list_changes(filters: Annotated[ChangeFilters, Query()]) -> Response:
        """What happened, with the newest first."""
        selection = filters.selection(writer)
        with time_limit():
            reply = past.changes_page(writer, selection, filters.limit, filters.cursor, of_nodes=filters.of_nodes)
        return as_page(reply, filters)

    @router.get("/summaries", response_model=Reply[Summary], operation_id="summaries")
    async def list_summaries(filters: Paged) -> Response:
        """Each hour's highest revision and its additions, with the newest first."""
        with time_limit():
            reply = past.summaries_page(writer, filters.selection(writer), filters.limit, filters.cursor)
        return as_page(reply, filters)

    @router.get("/problems", response_model=Reply[Problem], operation_id="problems")
    async def list_problems(filters: OfWorkloads) -> Response:
        """What is broken now, with the worst first. `until` leaves out those that began later."""
        reply = problems.page(filters.selection(writer), filters.limit, filters.cursor)
        reply.basis.limits += writer.doubts_about_span(writer.now)  # The problems come from memory, so they are sure.
        return as_page(reply, filters)

    @router.get("/incidents", response_model=Reply[Incident], operation_id="incidents")
    async def list_incidents(filters: OfWorkloads) -> Response:
        """What failed together. Those that have not ended come first, and then the latest."""
        with time_limit():
            reply = past.incidents_page(writer, filters.selection(writer), filters.limit, filters.cursor)
        return as_page(reply, filters)

    @router.get("/findings", response_model=Reply[Finding], operation_id="findings")
    async def list_findings(filters: OfWorkloads) -> Response:
        """What to change, by workload. `node` and `pod` choose the workloads of those pods."""
        with time_limit():
            return as_page(findings.page(filters, filters.limit), filters)

    @router.get("/availability", response_model=Reply[Availability], operation_id="availability")
    async def list_availability(filters: OfWorkloads) -> Response:
        """How long each workload was down, by name. `node` and `pod` choose the workloads that have those pods now."""
        selection = filters.selection(writer)
        if selection.until is None:
            selection = selection._replace(until=filters.now(writer))
        availability.catch_up(writer)
        with time_limit():
            return as_page(availability.availability_page(writer, selection, filters.limit, filters.cursor), filters)

    @router.get("/clusters", response_model=Reply[Cluster], operation_id="clusters")
    async def list_clusters() -> Response:
        """Every cluster that there is a record of."""
        items = [
            Cluster(name=each.cluster, pods=each.health.pod_count, nodes=each.health.node_count)
            for each in writer.presents_of(None)
        ]
        return as_json(Reply[Cluster](items=items, basis=joined_basis(writer, None)))

    return router
