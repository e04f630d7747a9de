"""Reads the last lines that a container wrote before it died, and redacts them."""

from typing import NamedTuple
from urllib.parse import quote

from probewatch.adapters.kubernetes.api import Api
from probewatch.contracts.text import clean_message, redact
from probewatch.core.pods import ContainerView, PodView
from probewatch.sources.api_server.watching import path_of

LINES = 20
# A secret of many lines, such as a private key, is known by its first. So more are read than are shown.
LINES_READ = 200
MAX_BYTES = 64 * 1024
LONGEST_LINE = 300


class Death(NamedTuple):
    at: float
    pod: PodView
    container: ContainerView


def deaths_in(pod: PodView) -> list[Death]:
    """The last one of each container. To end with 0 is no death for a container that is meant to end."""
    found = []
    for container in (*pod.init_containers, *pod.containers):
        ended = container.exit or container.previous_exit
        if ended and (ended.code or not pod.runs_once):
            found.append(Death(ended.finished_at or 0, pod, container))
    return found


async def last_lines(api: Api, pod: PodView, container: ContainerView, *, of_previous: bool) -> list[str]:
    """Of a container that waits to be restarted, the kubelet gives the last instance's without `of_previous`."""
    path = f"{path_of('pods', quote(pod.namespace, safe=''))}/{quote(pod.name, safe='')}/log"
    query = {"container": container.name, "tailLines": str(LINES_READ), "previous": str(of_previous).lower()}
    tail = b""
    is_cut = False
    async with api.request("GET", path, params=query, seconds=10) as reply:
        async for chunk in reply.content.iter_chunked(MAX_BYTES):
            is_cut |= len(tail) + len(chunk) > MAX_BYTES
            tail = (tail + chunk)[-MAX_BYTES:]
    if is_cut:  # What is left of that line may be a secret without its name.
        tail = tail.partition(b"\n")[2]
    lines = redact(tail.decode(errors="replace")).splitlines()
    return [clean_message(each)[:LONGEST_LINE] for each in lines if each.strip()][-LINES:]
