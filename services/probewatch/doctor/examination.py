"""Runs every check that the settings allow. An error in one check becomes a finding, and the others still run."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack

from probewatch.adapters.kubernetes.api import Api, find_credentials
from probewatch.doctor import cluster, nodes, pipeline, this_node
from probewatch.doctor.finding import Finding
from probewatch.doctor.installation import Installation, find_installation
from probewatch.errors import ProbewatchError
from probewatch.settings import Settings
from probewatch.settings.names import helm_release, named

RETRY_AFTER = 2.0


async def examine_until_well(settings: Settings, seconds: float) -> list[Finding]:
    """Services that have just been installed take a moment to find each other."""
    deadline = time.monotonic() + seconds
    while True:
        findings = await examine(settings)
        if time.monotonic() >= deadline or all(finding.status != "fail" for finding in findings):
            return findings
        await asyncio.sleep(RETRY_AFTER)


async def examine(settings: Settings) -> list[Finding]:
    async with AsyncExitStack() as stack:
        findings, api, installation = await _cluster(stack, settings)
        # In the chart this command has the agent's own settings, so the agent's answer says it all, and more.
        is_answered = helm_release() and settings.node in nodes.answers_of_agents(installation)
        if settings.node and not is_answered:
            if api:
                findings += await _run("pod status", this_node.pods(api, settings))
                findings += await _run("probe counters", this_node.counters(api, settings))
            findings += await _run("kubelet log", this_node.kubelet_log(settings))
    findings += await _run("agents", _every_node(settings, installation))
    findings += nodes.judge_services(installation)
    for name, check in (("kafka", pipeline.kafka), ("redis", pipeline.redis)):
        if getattr(settings, name):
            findings += await _run(name, check(settings))
        elif installation.is_standalone:
            continue
        elif name == "kafka" or not helm_release():  # In the chart, each Redis's writer tells of its troubles.
            findings.append(Finding("skip", name, "It is not set.", f"Give {named(name)}."))
    return findings


async def _cluster(stack: AsyncExitStack, settings: Settings) -> tuple[list[Finding], Api | None, Installation]:
    try:
        api = await stack.enter_async_context(Api(find_credentials(settings)))
    except ProbewatchError as error:
        is_needed = settings.kubeconfig or settings.node or not (settings.kafka or settings.redis)
        return [Finding("fail" if is_needed else "skip", "API server", str(error))], None, Installation()
    try:
        installation = await find_installation(api, settings)
        findings = [finding async for finding in cluster.clock(api)]
        if not installation.pods:  # The chart gives each service an identity of its own, and this is none of them.
            findings += [finding async for finding in cluster.permissions(api, settings)]
    except ProbewatchError as error:
        return [Finding("fail", "API server", str(error))], None, Installation()
    return findings, api, installation


async def _every_node(settings: Settings, installation: Installation) -> AsyncIterator[Finding]:
    if installation.is_standalone and not settings.kafka:
        detail = "A standalone install has none, so it knows only what pod status and Events show."
        yield Finding("skip", "agents", detail, "For every probe result, install the chart without standalone.enabled.")
        return
    if helm_release() and not (installation.pods or settings.kafka):
        remedy = "Kubernetes may have refused to create them. See `kubectl get events` in the release's namespace."
        yield Finding("fail", "services", "No pod of the release was found.", remedy)
        return
    if not (installation.pods or settings.kafka):
        remedy = f"Install the chart, or give {named('kafka')} to hear agents that were started in another way."
        yield Finding("skip", "agents", "No pod of the chart was found.", remedy)
        return
    heard = nodes.answers_of_agents(installation)
    reports = {}
    if settings.kafka:
        try:
            reports = await pipeline.listen_to_agents(settings, nodes.worth_waiting_for(installation, settings.node))
        except ProbewatchError:  # The check of Kafka itself gives the cause.
            if not installation.pods:
                yield Finding("skip", "agents", "They report through Kafka, which cannot be read.")
                return
    # A node that is not ready was not waited for, so its last report does not show that it is alive.
    node_is_ready = installation.node_is_ready or {}
    heard = {node: report.status for node, report in reports.items() if node_is_ready.get(node, True)} | heard
    for finding in nodes.judge_nodes(installation, heard, settings.node, time.time()):
        yield finding
    if reports:
        yield pipeline.judge_clocks(reports)


async def _run(name: str, check: AsyncIterator[Finding]) -> list[Finding]:
    """An error's own message has the remedy."""
    findings = []
    try:
        async for finding in check:
            findings.append(finding)
    except ProbewatchError as error:
        findings.append(Finding("fail", name, str(error)))
    return findings
