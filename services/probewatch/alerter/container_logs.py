"""With `alert_logs`, gives a new alert the last lines of the container that died. It delays an alert only briefly."""

import asyncio
import logging
from contextlib import suppress
from urllib.parse import quote

from probewatch.adapters.kubernetes.api import Api
from probewatch.alerter.state import Alert
from probewatch.contracts.faults import KILLS
from probewatch.contracts.text import printable
from probewatch.errors import ProbewatchError
from probewatch.sources.api_server.container_logs import deaths_in, last_lines
from probewatch.sources.api_server.pods import parse_pod
from probewatch.sources.api_server.watching import path_of
from probewatch.sources.values import MALFORMED

log = logging.getLogger("probewatch")
ANNOTATION = "logs"
PATIENCE = 2.0
MOST_AT_ONCE = 10  # In a storm, the rest go without.
MAX_LENGTH = 2000
_DEATHS = KILLS | {"crash_loop", "oom_loop", "init_failing", "hook_failing", "startup_loop", "liveness_loop"}


class ContainerLogs:
    def __init__(self, api: Api) -> None:
        self._api = api

    async def add_to(self, changed: list[Alert]) -> None:
        alerts = [each for each in changed if each.firing and each.condition in _DEATHS and "pods" in each.annotations]
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                await asyncio.gather(*map(self._add, alerts[:MOST_AT_ONCE]))

    async def _add(self, alert: Alert) -> None:
        try:
            lines = await self._lines_for(alert)
        except (ProbewatchError, *MALFORMED) as error:
            cause = error if isinstance(error, ProbewatchError) else "the pod is damaged"
            log.warning("an alert goes without its container's log: %s", cause)
            return
        lines = [printable(each) for each in lines]
        while sum(len(each) + 1 for each in lines) > MAX_LENGTH:
            del lines[0]
        if lines:
            alert.annotations[ANNOTATION] = "\n".join(lines)

    async def _lines_for(self, alert: Alert) -> list[str]:
        name = alert.annotations["pods"].partition(",")[0]
        namespace = quote(alert.about.namespace or "", safe="")
        pod = parse_pod(await self._api.json("GET", f"{path_of('pods', namespace)}/{quote(name, safe='')}"))
        wanted = alert.about.container
        condemned = pod.container(wanted or "")
        if alert.condition in KILLS and condemned and (condemned.started_at or 0) < (alert.since or 0) - 1:
            return await last_lines(self._api, pod, condemned, of_previous=False)  # It has not been replaced yet.
        deaths = [each for each in deaths_in(pod) if wanted in (None, each.container.name)]
        if not deaths:
            return []
        container = max(deaths, key=lambda each: each.at).container
        return await last_lines(self._api, pod, container, of_previous=container.running)
