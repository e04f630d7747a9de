"""For `explain --logs`: finds the containers of a history that died last, and reads their logs as the user."""

from typing import NamedTuple

from probewatch.adapters.kubernetes.api import Api, find_credentials
from probewatch.errors import ProbewatchError
from probewatch.queries.history import History
from probewatch.settings import Settings
from probewatch.sources.api_server.container_logs import Death, deaths_in, last_lines
from probewatch.sources.api_server.pods import parse_pod
from probewatch.sources.api_server.watch_lines import log_skipped
from probewatch.sources.api_server.watching import watch_pods
from probewatch.sources.values import parse_each

MAX_CONTAINERS = 3


class LastWords(NamedTuple):
    pod: str
    container: str
    lines: list[str]
    error: str | None = None


async def read_last_words(settings: Settings, history: History) -> list[LastWords]:
    """Pods are matched by UID, so a kubeconfig of another cluster cannot give another pod's log."""
    selection = history.selection
    uids = {each.pod_uid for each in history.changes} | {each.pod_uid for each in history.summaries}
    async with Api(find_credentials(settings)) as api:
        listed = await watch_pods(api, selection.node, selection.namespace).list_all()
        pods = (pod for pod in parse_each(listed, parse_pod, log_skipped) if pod.uid in uids)
        deaths = sorted((death for pod in pods for death in deaths_in(pod)), key=lambda each: each.at)
        # The replicas of one container mostly say the same, so only the latest is read.
        latest = {(each.pod.workload or each.pod.name, each.container.name): each for each in deaths}
        chosen = sorted(latest.values(), key=lambda each: -each.at)[:MAX_CONTAINERS]
        return [await _read(api, each) for each in chosen]


async def _read(api: Api, death: Death) -> LastWords:
    _, pod, container = death
    try:
        return LastWords(pod.name, container.name, await last_lines(api, pod, container, of_previous=container.running))
    except ProbewatchError as error:
        return LastWords(pod.name, container.name, [], str(error))
