"""Runs every check that the settings allow."""

from collections.abc import AsyncIterator

from probewatch.adapters.kubernetes_api import Api, find_credentials
from probewatch.adapters.settings import Settings
from probewatch.doctor import cluster, pipeline
from probewatch.doctor.finding import Finding
from probewatch.errors import ProbewatchError


async def examine(settings: Settings) -> list[Finding]:
    findings, nodes = await _cluster(settings)
    if settings.node:
        findings += await _run("kubelet log", cluster.kubelet_log(settings))
    else:
        findings.append(Finding("skip", "sources", "No node is named.", "Run this on a node, with --node."))
    for name, check in (("kafka", pipeline.kafka(settings, nodes)), ("redis", pipeline.redis(settings))):
        findings += (
            await _run(name, check)
            if getattr(settings, name)
            else [Finding("skip", name, "It is not set.", f"Give --{name}.")]
        )
    return findings


async def _cluster(settings: Settings) -> tuple[list[Finding], set[str] | None]:
    try:
        api = Api(find_credentials(settings))
    except ProbewatchError as error:
        is_needed = settings.kubeconfig or settings.node or not (settings.kafka or settings.redis)
        return [Finding("fail" if is_needed else "skip", "API server", str(error))], None
    async with api:
        findings = await _run("API server", cluster.permissions(api, settings))
        if findings[0].check == "API server":
            return findings, None
        findings += await _run("clock", cluster.clock(api))
        if settings.node:
            findings += await _run("pod status", cluster.pods(api, settings))
            findings += await _run("probe counters", cluster.counters(api, settings))
        return findings, await cluster.node_names(api)


async def _run(name: str, check: AsyncIterator[Finding]) -> list[Finding]:
    """An error's own message has the remedy."""
    findings = []
    try:
        async for finding in check:
            findings.append(finding)
    except ProbewatchError as error:
        findings.append(Finding("fail", name, str(error)))
    return findings
