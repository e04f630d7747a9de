"""The route that `wait` and `explain` ask about rollouts."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from probewatch.contracts.answers import Rollout
from probewatch.contracts.api import Refusal, Reply
from probewatch.core.selection import Scope
from probewatch.history.writer import HistoryWriter
from probewatch.queries.rollouts import basis_of_rollouts, rollouts_of
from probewatch.web.answers.basis import joined_basis
from probewatch.web.api import as_json
from probewatch.web.parameters import Name


def rollout_routes(writer: HistoryWriter) -> APIRouter:
    refusal = {"model": Refusal, "description": "A bad parameter, or a missing token."}
    router = APIRouter(prefix="/api/v1", responses={"4XX": refusal})

    @router.get("/rollouts", response_model=Reply[Rollout], operation_id="rollouts")
    async def list_rollouts(
        namespace: Annotated[Name, Query()], workload: Annotated[Name, Query()], cluster: Name | None = None
    ) -> Response:
        """How far one workload's latest revision has got, and what it changed."""
        scope = Scope(namespace, workload)
        basis = joined_basis(writer, cluster, lambda each: basis_of_rollouts(each.assessment, scope))
        items = [rollout for each in writer.presents_of(cluster) for rollout in rollouts_of(each.assessment, scope)]
        return as_json(Reply[Rollout](items=items, basis=basis))

    return router
