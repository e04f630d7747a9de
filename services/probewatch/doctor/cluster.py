"""Checks of the API server and the kubelet: permissions, and each source."""

import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from email.utils import parsedate_to_datetime

from probewatch.adapters.kubernetes_api import Api, kubelet_credentials
from probewatch.adapters.settings import Settings
from probewatch.core import observations as seen
from probewatch.doctor.finding import MAX_SKEW, Finding
from probewatch.errors import ProbewatchError
from probewatch.sources.counters import parse_scrape
from probewatch.sources.log_following import open_log
from probewatch.sources.scraping import DEFAULT_KUBELET_URL, Scraper
from probewatch.sources.watching import Watch

_NEEDS = {
    "agent": ("list pods", "watch pods", "get nodes/metrics"),
    "collector": ("list events", "watch events", "list nodes", "watch nodes", "list pods", "watch pods"),
    "publisher": ("create events.events.k8s.io",),
}
_NO_LOG = (
    "Without it, counts are lower bounds across a kubelet restart, and answers turn unknown early in an API outage."
)


async def permissions(api: Api, settings: Settings) -> AsyncIterator[Finding]:
    lacking = {service: [need for need in needs if not await _may(api, need)] for service, needs in _NEEDS.items()}
    for service, needs in lacking.items():
        check = f"permissions of the {service}"
        if not needs:
            yield Finding("ok", check, "This identity has them.")
        else:
            # Each service has an identity of its own, so one that suits any service is no fault.
            is_fault = all(lacking.values()) or (service == "agent" and settings.node)
            remedy = f"If it is to run the {service}, grant the role in docs/install.md."
            yield Finding("fail" if is_fault else "skip", check, f"This identity may not {', '.join(needs)}.", remedy)


async def _may(api: Api, need: str) -> bool:
    verb, resource = need.split()
    resource, _, group = resource.partition(".")
    resource, _, subresource = resource.partition("/")
    spec = {"resourceAttributes": {"verb": verb, "group": group, "resource": resource, "subresource": subresource}}
    review = await api.json("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", json={"spec": spec})
    return bool(review["status"]["allowed"])


async def clock(api: Api) -> AsyncIterator[Finding]:
    async with api.request("GET", "/version") as reply:
        ahead = time.time() - parsedate_to_datetime(reply.headers["Date"]).timestamp() - 0.5
    if abs(ahead) > MAX_SKEW:
        yield Finding("fail", "clock", f"This machine is {ahead:+.0f} s from the API server.", "Run NTP on both.")
    else:
        yield Finding("ok", "clock", "This machine agrees with the API server.")


async def node_names(api: Api) -> set[str] | None:
    watch = Watch(api, "/api/v1/nodes", reduce=lambda node: {"name": node["metadata"]["name"]})
    try:
        async with aclosing(watch.lines(fatal=(ProbewatchError,))) as lines:
            return {node["name"] for node in (await anext(lines))["items"]}
    except ProbewatchError:
        return None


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
    async with Api(credentials, "the kubelet") as kubelet:
        scrape = parse_scrape(time.time(), 200, await Scraper(kubelet).fetch())
    if isinstance(scrape, seen.Scrape):
        yield Finding("ok", "probe counters", f"The kubelet counts {len(scrape.series)} probes.")
    else:
        yield Finding("fail", "probe counters", f"{credentials.server} is not a kubelet.", "Check --kubelet-url.")


async def kubelet_log(settings: Settings) -> AsyncIterator[Finding]:
    check, source = "kubelet log", open_log(settings)
    if source is None:
        yield Finding("warn", check, f"It is not read. {_NO_LOG}", "Give --kubelet-log FILE or --kubelet-log journal.")
        return
    try:
        level = max(map(seen.verbosity_of, source.read()), default=0)
    finally:
        source.close()
    cost = "That costs a line for each failure and a few for each container; successes are not logged."
    if source.dependency.trouble:
        yield Finding("fail", check, source.dependency.trouble)
    elif level == 0:
        yield Finding(
            "warn", check, f"It shows no probes, as at --v=0. {_NO_LOG}", f"Run the kubelet with --v=2. {cost}"
        )
    elif level == 1:
        detail = "It shows probes but not containers, as at --v=1, so it cannot vouch for a pod in an API outage."
        yield Finding("warn", check, detail, f"Run the kubelet with --v=2. {cost}")
    else:
        yield Finding("ok", check, f"It shows probes and containers (--v=2 or more). {cost}")
