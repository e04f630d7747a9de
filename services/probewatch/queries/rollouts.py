"""The reply about rollouts, from an assessment or from a server."""

import asyncio
from collections.abc import Callable

from probewatch.contracts.answers import Rollout
from probewatch.contracts.api import Basis, Reply
from probewatch.core.assessment import Assessment
from probewatch.core.problems.cluster import COLLECTOR
from probewatch.core.problems.rollouts import rollout_of
from probewatch.core.selection import Scope
from probewatch.errors import UnavailableError
from probewatch.queries.from_server import ASK_EVERY, Server
from probewatch.queries.replies import basis_of


def rollouts_reply(assessment: Assessment, scope: Scope) -> Reply[Rollout]:
    return Reply[Rollout](items=rollouts_of(assessment, scope), basis=basis_of_rollouts(assessment, scope))


def rollouts_of(assessment: Assessment, scope: Scope) -> list[Rollout]:
    health = assessment.health
    now = min(assessment.now, assessment.seen_until)
    workloads = sorted(scope.workloads_of(health).values(), key=lambda each: (each.namespace, each.name))
    return list(filter(None, (rollout_of(assessment.cluster, health, each, now) for each in workloads)))


def basis_of_rollouts(assessment: Assessment, scope: Scope) -> Basis:
    """A node that has none of these pods may be unseen, and hold up no rollout."""
    health = assessment.health
    nodes = {pod.node for each in scope.workloads_of(health).values() for pod in each.pods.values()}
    watchers = filter(None, map(health.watcher_of, {COLLECTOR, *nodes}))
    is_unseen = any(each.unseen_since is not None for each in watchers)
    basis = basis_of(assessment, assessment.reasons_to_be_unsure() if is_unseen else [*assessment.faults])
    collector = health.nodes.get(COLLECTOR)
    basis.limits = [collector.limit] if collector and collector.limit else []
    return basis


class RolloutServer(Server):
    async def rollouts(self, scope: Scope) -> Reply[Rollout]:
        return await self._all("rollouts", Reply[Rollout], namespace=scope.namespace, workload=scope.workload)

    async def follow_rollouts(self, scope: Scope, report: Callable[[Reply[Rollout]], None]) -> None:
        """A wrong address fails at once, and a later outage is waited out."""
        reply = await self.rollouts(scope)
        while True:
            report(reply)
            await asyncio.sleep(ASK_EVERY)
            try:
                reply = await self.rollouts(scope)
            except UnavailableError as error:
                reply.basis.unsure = [str(error)]
