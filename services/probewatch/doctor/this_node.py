"""Tries each source of the node that `--node` names, with this command's own settings, as an agent would."""

import asyncio
import time
from collections.abc import AsyncIterator

from probewatch.adapters.kubernetes.api import Api, kubelet_credentials
from probewatch.adapters.kubernetes.kubelet_certificate import read_certificate
from probewatch.core import observations as seen
from probewatch.core.observations import LogLevel
from probewatch.doctor.finding import Finding
from probewatch.doctor.sources import judge_certificate, judge_log
from probewatch.errors import ProbewatchError
from probewatch.settings import Settings, without_secrets
from probewatch.settings.names import named
from probewatch.sources.kubelet_log.following import open_log
from probewatch.sources.kubelet_metrics.counters import parse_scrape
from probewatch.sources.kubelet_metrics.scraping import DEFAULT_KUBELET_URL, Scraper

_LOG_AT_VERBOSITY = {LogLevel.QUIET: "quiet", LogLevel.PROBES: "probes", LogLevel.CONTAINERS: "containers"}


async def pods(api: Api, settings: Settings) -> AsyncIterator[Finding]:
    listed = await api.json(
        "GET", "/api/v1/pods", params={"fieldSelector": f"spec.nodeName={settings.node}", "limit": "1"}
    )
    if not listed["items"]:
        yield Finding("warn", "pod status", f"No pod is on a node named {settings.node}.", "Check --node.")
    else:
        local = settings.kubelet_pods_socket.is_socket()
        yield Finding("ok", "pod status", "From the kubelet's own Pods API." if local else "From the API server.")


async def counters(api: Api, settings: Settings) -> AsyncIterator[Finding]:
    credentials = kubelet_credentials(settings, api.credentials, settings.kubelet_url or DEFAULT_KUBELET_URL)
    certificate = await read_certificate(credentials, gets_own_token=settings.kubelet_token_file is not None)
    try:
        async with Api(credentials, "the kubelet") as kubelet:
            scrape = parse_scrape(time.time(), 200, await Scraper(kubelet).fetch())
    except ProbewatchError as error:
        finding = Finding("fail", "probe counters", str(error))
    else:
        if isinstance(scrape, seen.Scrape):
            finding = Finding("ok", "probe counters", f"The kubelet counts {len(scrape.series)} probes.")
        else:
            remedy = f"Check {named('kubelet_url')}."
            finding = Finding(
                "fail", "probe counters", f"{without_secrets(credentials.server)} is not a kubelet.", remedy
            )
    yield finding
    if certificate:
        yield judge_certificate(certificate, time.time(), is_accepted=finding.status == "ok")


async def kubelet_log(settings: Settings) -> AsyncIterator[Finding]:
    source = open_log(settings)
    if source is None:
        yield judge_log("off", None)
        return
    try:
        while (found := source.read()) and isinstance(found[0], seen.LogPaused):  # noqa: ASYNC110 - it has no event
            await asyncio.sleep(0.05)
    finally:
        source.close()
    state = _LOG_AT_VERBOSITY[max(map(seen.verbosity_of, found), default=LogLevel.QUIET)]
    if state == "containers" and source.showed_successes:
        state = "exact"
    trouble = source.dependency.trouble
    yield judge_log("unreadable" if trouble else state, trouble)
