"""The addresses of the page's views. They are relative, so that they work under any prefix."""

from typing import Literal
from urllib.parse import urlencode

View = Literal["", "workload", "pod", "node", "incident", "incidents", "findings", "noisiest", "search"]


def link(view: View, **parameters: object) -> str:
    """Names are in the query, where any text can be encoded. A parameter that is empty is left out."""
    query = urlencode({name: value for name, value in parameters.items() if value not in (None, "")})
    return f"./{view}?{query}" if query else f"./{view}"


def absolute(page_url: str, relative: str) -> str:
    return page_url.rstrip("/") + relative.removeprefix(".")


def link_to_subject(
    cluster: str, namespace: str | None, workload: str | None, pod: str | None, node: str | None
) -> str:
    """The view of a workload or, where there is none, of the pod or the node."""
    if workload and not workload.startswith("Pod/"):
        return link("workload", cluster=cluster, namespace=namespace, workload=workload)
    if workload or pod:
        return link("pod", cluster=cluster, namespace=namespace, pod=pod or (workload or "").removeprefix("Pod/"))
    return link("node", cluster=cluster, node=node)


def link_to_incident(cluster: str, incident_id: str) -> str:
    return link("incident", cluster=cluster, id=incident_id)
