"""Checks of the API server: this identity's permissions, and the clock."""

import time
from collections.abc import AsyncIterator
from email.utils import parsedate_to_datetime

from probewatch.adapters.kubernetes.api import Api
from probewatch.doctor.finding import MAX_SKEW, Finding
from probewatch.settings import Settings

_COLLECTED = (
    *("events", "nodes", "pods", "namespaces", "jobs.batch", "cronjobs.batch"),
    *("deployments.apps", "replicasets.apps", "statefulsets.apps", "daemonsets.apps", "controllerrevisions.apps"),
)
_NEEDS = {
    "agent": ("list pods", "watch pods", "get nodes/metrics"),
    "collector": tuple(f"{verb} {resource}" for resource in _COLLECTED for verb in ("list", "watch")),
    "publisher": ("create events.events.k8s.io",),
}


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
