"""Lists or watches the controllers of every kind, and goes on without those that may not be read."""

import asyncio
import math
import time
from collections.abc import Callable
from functools import partial

from probewatch.adapters.kubernetes.api import Api, ForbiddenError, StatusError
from probewatch.core.observations import Sight
from probewatch.core.workloads.views import KINDS
from probewatch.runtime.service import together
from probewatch.sources.api_server.revision_listing import KEPT_WITHOUT_PODS, RevisionListing
from probewatch.sources.api_server.watching import Listing, Watch, always, path_of
from probewatch.sources.api_server.workloads import slim_controller
from probewatch.sources.values import Json

ASK_AGAIN_AFTER = 60.0
_GROUPS = {"Job": "batch", "CronJob": "batch", "Namespace": ""}
_MISSED_WITHOUT = {
    "ControllerRevision": "what changed in a StatefulSet or a DaemonSet is not known",
    "Namespace": "a Namespace's annotations are not used",
}


def _watch_of(api: Api, kind: str, namespace: str | None) -> Watch:
    is_namespace = kind == "Namespace"
    path = path_of(f"{kind.lower()}s", None if is_namespace else namespace, _GROUPS.get(kind, "apps"))
    selector = f"metadata.name={namespace}" if is_namespace and namespace else ""
    return Watch(
        api,
        path,
        selector,
        needs_proof=always,
        reduce=lambda item: slim_controller(kind, item),
        new_listing=partial(RevisionListing, kind) if kind in KEPT_WITHOUT_PODS else Listing,
    )


def _is_unreadable(error: Exception) -> bool:
    """A server that lacks the kind is like one that refuses it. Any other error is an outage."""
    return isinstance(error, ForbiddenError) or (isinstance(error, StatusError) and error.status == 404)


class WorkloadWatches:
    def __init__(self, api: Api, namespace: str | None) -> None:
        self._watches = {kind: _watch_of(api, kind, namespace) for kind in KINDS}
        self._unreadable: set[str] = set()

    @property
    def limit(self) -> str | None:
        """What the answers cannot show for lack of these, as a sentence."""
        kinds = [f"{kind}s" for kind in KINDS if kind in self._unreadable]
        if not kinds:
            return None
        missed = "a workload may lack pods unnoticed"
        if self._unreadable <= _MISSED_WITHOUT.keys():
            missed = ", and ".join(words for kind, words in _MISSED_WITHOUT.items() if kind in self._unreadable)
        return f"{', '.join(kinds)} may not be read, so {missed}. docs/install.md has the role."

    def sights(self) -> list[Sight]:
        readable = [watch.sight for kind, watch in self._watches.items() if kind not in self._unreadable]
        return [*readable, Sight(math.inf, limit=self.limit)]

    async def list_all(self) -> list[Json]:
        lists = await asyncio.gather(*map(self._list, KINDS))
        return [item for items in lists for item in items]

    async def _list(self, kind: str) -> list[Json]:
        try:
            return await self._watches[kind].list_all()
        except (ForbiddenError, StatusError) as error:
            if not _is_unreadable(error):
                raise
            self._unreadable.add(kind)
            return []

    async def follow(self, receive: Callable[[Json], None], *fatal: type[Exception]) -> None:
        """`fatal` is that of `Watch.lines`."""
        await together(*(self._follow(kind, receive, fatal) for kind in KINDS))

    async def _follow(self, kind: str, receive: Callable[[Json], None], fatal: tuple[type[Exception], ...]) -> None:
        watch = self._watches[kind]
        while True:
            async for line in watch.lines(fatal=fatal, gives_up=_is_unreadable):
                self._unreadable.discard(kind)
                receive(line | {"kind": kind})
            if kind not in self._unreadable:  # What was known of them can no longer be kept true.
                self._unreadable.add(kind)
                receive({"at": time.time(), "type": "UNREADABLE", "kind": kind})
            await asyncio.sleep(ASK_AGAIN_AFTER)
