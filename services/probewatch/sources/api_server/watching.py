"""Lists a resource and then watches it, for ever, in the line format of docs/recordings.md.

Every outage gives one `DISCONNECTED` line and ends with a new `LISTED`, so a reader always knows what it may have
missed. A watch that breaks and goes on from its version within seconds has missed nothing, and is no outage. The API
server answers 410 when a watch's version is too old, which also leads to a new list.
"""

import asyncio
import json
import math
import random
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from probewatch.adapters.kubernetes.api import Api, NoWebSocketError, StatusError
from probewatch.contracts.text import redact
from probewatch.core.node.timing import STATUS_LAG
from probewatch.core.observations import Sight
from probewatch.errors import RefusedError, UnavailableError
from probewatch.runtime.dependency import Dependency
from probewatch.sources.api_server.events import USEFUL_REASONS
from probewatch.sources.api_server.pods import HANDLERS, OWN_PREFIX, claim_volumes, own_annotations
from probewatch.sources.api_server.rewriting import INJECTION_MARKS
from probewatch.sources.api_server.streams import PROOF_EVERY, Sign, over_http, over_websocket
from probewatch.sources.values import MALFORMED, Json

LONG_WATCH = 120
WEBSOCKET_RETRY = 120.0
PAGE = 500
LONGEST_PAUSE = 8.0  # It is below the time by which the node machine expects status to have caught up with the log.
RESUME_WITHIN = 6.0  # It runs from the last sign of life, and is below `LONGEST_PAUSE` for the same reason.
NOT_RUNNING = "status.phase!=Running"
_ROUTINE_REASONS = (
    *("Scheduled", "FailedScheduling", "Pulled", "Created", "Started", "BackOff", "Completed", "SawCompletedJob"),
    *("SuccessfulCreate", "SuccessfulDelete", "ScalingReplicaSet", "PolicyViolation", "PolicyApplied"),
)
SETTLING = "it has just come back, and the kubelets may not have reported to it yet"

Reduce = Callable[[Json], Json | None]


class Listing:
    """Gathers the pages of one list."""

    def __init__(self, reduce: Reduce) -> None:
        self._reduce = reduce
        self._items: list[Json] = []

    def add_page(self, page: list[Json]) -> None:
        self._items += filter(None, map(self._reduce, page))

    def items(self) -> list[Json]:
        return self._items


class Watch:
    """Given `needs_proof`, it shows every few seconds with a `BOOKMARK` that a quiet stream is alive.

    It uses a WebSocket for that. Where it gets none, its watches are short for as long as `needs_proof` is true.

    A line is dated when it is read. With `only_fresh`, a process that has been frozen or starved lists again, and does
    not read what has waited for it.
    """

    def __init__(
        self,
        api: Api,
        path: str,
        selector: str = "",
        *,
        labels: str = "",
        needs_proof: Callable[[], bool] | None = None,
        reduce: Reduce = lambda item: item,
        new_listing: Callable[[Reduce], Listing] = Listing,
        only_fresh: bool = False,
    ) -> None:
        self._new_listing = new_listing
        self._only_fresh = only_fresh
        self._awake_at = 0.0
        self._api = api
        self._path = path
        self._needs_proof = needs_proof
        self._reduce = reduce
        self._query = {"fieldSelector": selector} if selector else {}
        if labels:
            self._query["labelSelector"] = labels
        self._version = ""
        self._heard_at = 0.0
        self._is_resuming = False
        self._seen_until = 0.0
        self._proved_at: float | None = None
        self._settles_at = -math.inf
        self._websocket_refused_at = -math.inf
        self.dependency = Dependency(f"api_server_{path.rpartition('/')[2]}")

    @property
    def sight(self) -> Sight:
        """It moves only for a watch with `needs_proof`."""
        is_settling = time.monotonic() < self._settles_at
        return Sight(self._seen_until, self.dependency.trouble or (SETTLING if is_settling else None))

    def _note_proof(self, at: float) -> None:
        self._proved_at = at
        if time.monotonic() >= self._settles_at:
            self._seen_until = at

    async def lines(
        self, *, fatal: tuple[type[Exception], ...] = (), gives_up: Callable[[Exception], bool] = lambda _: False
    ) -> AsyncGenerator[Json]:
        """An error among `fatal` is raised if it comes before the first list. One that `gives_up` ends the lines.

        Any other is waited out.
        """
        delay = 0.25
        reported_outage = False
        while True:
            try:
                asked_at = time.time()
                items = await self.list_all()
                self._awake_at = self._heard_at = time.monotonic()
                yield _line("LISTED", items=items)
                del items
                if reported_outage:
                    self._settles_at = time.monotonic() + STATUS_LAG
                self._note_proof(asked_at)
                self.dependency.works()
                delay = 0.25
                reported_outage = False
                async with aclosing(self._follow()) as changes:
                    async for line in changes:
                        yield line
            except (UnavailableError, RefusedError) as error:
                if gives_up(error):
                    return
                if isinstance(error, fatal) and not self.dependency.has_worked:
                    raise
                self.dependency.fails(error)
                if not reported_outage:
                    reported_outage = True
                    has_proof = self._needs_proof and self._proved_at
                    yield _line("DISCONNECTED", since=self._proved_at) if has_proof else _line("DISCONNECTED")
                await asyncio.sleep(max(getattr(error, "retry_after", 0), delay * random.uniform(0.5, 1.5)))
                delay = min(delay * 2, 3)

    async def _follow(self) -> AsyncGenerator[Json]:
        """Watches until a new list is needed. When one of several API servers stops, its watches go on at another."""
        self._is_resuming = False
        while self._version:
            try:
                async with aclosing(self._watch()) as changes:
                    async for line in changes:
                        yield line
            except UnavailableError as error:
                self._websocket_refused_at = -math.inf  # It may have been refused only because the server was away.
                pause = max(getattr(error, "retry_after", 0), random.uniform(0.1, 0.5))
                if time.monotonic() + pause - self._heard_at > RESUME_WITHIN:
                    raise
                self._is_resuming = True
                await asyncio.sleep(pause)
        if self._is_resuming:  # That server has just started, so what it lists may be stale, as after any outage.
            raise UnavailableError(f"{self._api.where} could not go on with a watch that had broken")

    async def list_all(self) -> list[Json]:
        listing = self._new_listing(self._reduce)
        query = self._query | {"limit": str(PAGE)}
        while True:
            page = await self._api.json("GET", self._path, params=query)
            try:
                listing.add_page(page["items"] or [])
                self._version = page["metadata"]["resourceVersion"]
                query["continue"] = page["metadata"].get("continue")
            except MALFORMED as error:
                raise UnavailableError(f"{self._api.where} did not answer {self._path} with a list") from error
            if not query["continue"]:
                return listing.items()

    async def _watch(self) -> AsyncGenerator[Json]:
        began = time.monotonic()
        try:
            async with aclosing(self._open_stream()) as stream:
                async for item in stream:
                    if self._has_been_paused():
                        self._version = ""
                    elif item is not Sign.IDLE:
                        line = _line("BOOKMARK") if isinstance(item, Sign) else self._read(item)
                        if self._version:
                            self._heard_at = time.monotonic()
                            self._is_resuming = False
                        if line:
                            yield line
                        if line and item is Sign.ALIVE:
                            self._note_proof(line["at"])
                    if not self._version:
                        return
        except NoWebSocketError:
            self._websocket_refused_at = time.monotonic()
            return
        except StatusError as error:
            if error.status != 410:
                raise
            self._version = ""
        # A server that ends each watch at once must not cause a busy loop.
        await asyncio.sleep(max(0, began + 0.5 - time.monotonic()))

    def _open_stream(self) -> AsyncGenerator[bytes | Sign]:
        query = self._query | {"watch": "1", "allowWatchBookmarks": "true", "resourceVersion": self._version}
        seconds = LONG_WATCH + random.randrange(LONG_WATCH // 2)
        if self._needs_proof is None:
            return over_http(self._api, self._path, query, seconds, must_end=lambda: False)
        if time.monotonic() - self._websocket_refused_at > WEBSOCKET_RETRY:
            return over_websocket(self._api, self._path, query, seconds)
        if self._needs_proof():
            return over_http(self._api, self._path, query, PROOF_EVERY, must_end=lambda: False)
        return over_http(self._api, self._path, query, seconds, must_end=self._needs_proof)

    def _has_been_paused(self) -> bool:
        awake_before = self._awake_at
        self._awake_at = time.monotonic()
        return self._only_fresh and self._awake_at - awake_before > LONGEST_PAUSE

    def _read(self, raw: bytes) -> Json | None:
        try:
            change = json.loads(raw)
            kind = change["type"]
            item = change["object"]
            if kind == "ERROR" and item.get("code") != 410:
                raise UnavailableError(f"{self._api.where} ended the watch: {self._api.quote(item.get('message'))}")
            self._version = "" if kind == "ERROR" else item["metadata"]["resourceVersion"]
            reduced = self._reduce(item) if kind in ("ADDED", "MODIFIED", "DELETED") else None
        except MALFORMED as error:
            raise UnavailableError(f"{self._api.where} sent a damaged line in a watch") from error
        return _line(kind, object=reduced) if reduced else None


def _line(kind: str, **fields: object) -> Json:
    return {"at": time.time(), "type": kind, **fields}


def watch_pods(api: Api, node: str | None, namespace: str | None = None, **options: Any) -> Watch:
    return Watch(api, path_of("pods", namespace), f"spec.nodeName={node}" if node else "", reduce=_slim_pod, **options)


def watch_events(api: Api, namespace: str | None = None, *, only_of_kubelets: bool = False) -> Watch:
    """A selector cannot say "or", so it leaves out the reasons that make up most of the rest."""
    selector = "source=kubelet" if only_of_kubelets else ",".join(f"reason!={each}" for each in _ROUTINE_REASONS)
    return Watch(api, path_of("events", namespace), selector, reduce=_useful_event)


def always() -> bool:
    """The `needs_proof` of a watch that is its reader's only source."""
    return True


def watch_nodes(api: Api) -> Watch:
    return Watch(api, "/api/v1/nodes", needs_proof=always, reduce=_slim_node)


def watch_pods_that_do_not_run(api: Api) -> Watch:
    """A pod that begins to run leaves this watch as `DELETED`, just as one that is deleted."""
    return Watch(api, "/api/v1/pods", NOT_RUNNING, needs_proof=always, reduce=_slim_pod)


def path_of(resource: str, namespace: str | None, group: str = "") -> str:
    root = f"/apis/{group}/v1" if group else "/api/v1"
    return f"{root}/namespaces/{namespace}/{resource}" if namespace else f"{root}/{resource}"


_CONTAINER_FIELDS = ("name", "image", "restartPolicy", "resources", "resizePolicy", "ports")
_SPEC_FIELDS = ("nodeName", "hostNetwork", "readinessGates", "schedulingGates", "restartPolicy")


def _slim_pod(pod: Json) -> Json:
    """Leaves out what is large or may be secret: env, commands, headers and most annotations."""
    metadata = pod["metadata"]
    spec = pod.get("spec") or {}
    metadata.pop("managedFields", None)
    annotations = metadata.get("annotations") or {}
    metadata["annotations"] = {
        key: value for key, value in annotations.items() if key.startswith(("kubernetes.io/config.", OWN_PREFIX))
    } | {mark: "" for mark in INJECTION_MARKS if mark in annotations}
    pod["spec"] = {key: spec[key] for key in _SPEC_FIELDS if key in spec}
    if claims := claim_volumes(spec.get("volumes") or []):
        pod["spec"]["volumes"] = claims
    for group in ("initContainers", "containers"):
        pod["spec"][group] = [_slim_container(container) for container in spec.get(group) or ()]
    return pod


def _slim_container(container: Json) -> Json:
    slim = {key: container[key] for key in _CONTAINER_FIELDS if key in container}
    for key in ("startupProbe", "readinessProbe", "livenessProbe"):
        if probe := container.get(key):
            slim[key] = {name: _slim_handler(value) if name in HANDLERS else value for name, value in probe.items()}
    return slim


def _slim_handler(action: Json) -> Json:
    slim: Json = {key: action[key] for key in ("port", "scheme", "host", "service") if key in action}
    if "path" in action:
        slim["path"] = redact(action["path"])
    if action.get("httpHeaders"):
        slim["httpHeaders"] = [{"name": "[redacted]"}]
    return slim


def _slim_node(node: Json) -> Json:
    conditions = (node.get("status") or {}).get("conditions") or ()
    ready = [each for each in conditions if each.get("type") == "Ready"]
    metadata = node["metadata"]
    spec = node.get("spec") or {}
    slim = {
        "metadata": {key: metadata[key] for key in ("name", "deletionTimestamp") if key in metadata},
        "spec": {key: spec[key] for key in ("taints", "unschedulable") if key in spec},
        "status": {"conditions": ready},
    }
    if annotations := own_annotations(metadata):
        slim["metadata"]["annotations"] = annotations
    return slim


def _useful_event(event: Json) -> Json | None:
    event["metadata"].pop("managedFields", None)
    if event.get("reason") in USEFUL_REASONS:
        return event
    return None
