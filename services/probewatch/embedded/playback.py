"""Plays the bundled recording in real time, as an API server and a kubelet, so that the real services can follow it."""

import asyncio
import gzip
import json
import logging
import re
import time
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple, TextIO

from aiohttp import web

from probewatch.embedded.demo import FOLDER, NODE
from probewatch.errors import ProbewatchError
from probewatch.runtime.health import listening
from probewatch.sources.api_server.watching import NOT_RUNNING
from probewatch.sources.kubelet_log.klog import parse_entry
from probewatch.sources.values import Json

log = logging.getLogger("probewatch")
_JSON_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")
_LOG_TIME = re.compile(r"(?<=^[IWEF])\d{4} \d\d:\d\d:\d\d")
_START_TIME = re.compile(r"(?<=\nprocess_start_time_seconds )\S+")


def _lines(name: str) -> list[str]:
    return gzip.decompress((FOLDER / f"{name}.gz").read_bytes()).decode().splitlines()


class _Step(NamedTuple):
    at: float
    source: str
    line: str


def _timeline() -> list[_Step]:
    steps = [
        _Step(json.loads(line)["at"], name, line)
        for name in ("pods", "events", "probes")
        for line in _lines(f"{name}.jsonl")
    ]
    at = steps[0].at
    for line in _lines("kubelet.log"):
        if entry := parse_entry(line, at, UTC):
            at = max(at, entry.at)
        steps.append(_Step(at, "log", line))
    return sorted(steps, key=lambda step: step.at)


class Playback:
    def __init__(self, kubelet_log: TextIO) -> None:
        self._log = kubelet_log
        self._objects: dict[str, dict[str, Json]] = defaultdict(dict, nodes={NODE: {"metadata": {"name": NODE}}})
        self._changes: dict[str, list[str]] = defaultdict(list)
        self._page: Json = {"status": 503, "body": "the recording has not begun"}
        self._api_is_up = True
        self._asked = asyncio.Event()
        self._begun = asyncio.Event()

    async def play(self) -> None:
        """It begins when an agent first asks for its pods, so that the agent misses nothing."""
        timeline = _timeline()
        await self._asked.wait()
        shift = int(time.time() - timeline[0].at)
        for at, source, line in timeline:
            await asyncio.sleep(at + shift - time.time())
            if source == "log":
                moved = f"{datetime.fromtimestamp(at + shift, UTC):%m%d %H:%M:%S}"
                print(_LOG_TIME.sub(moved, line), file=self._log, flush=True)
            elif source == "probes":
                self._page = json.loads(line)
                self._page["body"] = _START_TIME.sub(lambda found: str(float(found[0]) + shift), self._page["body"])
            else:
                self._store(source, json.loads(_JSON_TIME.sub(lambda found: _moved_text(found[0], shift), line)))
                self._begun.set()
        self._page = {"status": 503, "body": "the recording has ended"}
        log.info("the recording has ended, and its last state stays")
        await asyncio.Event().wait()

    def _store(self, resource: str, line: Json) -> None:
        self._api_is_up = line["type"] != "DISCONNECTED"
        if line["type"] == "LISTED":
            self._objects[resource] = {item["metadata"]["uid"]: item for item in line["items"]}
        elif item := line.get("object"):
            item["metadata"]["resourceVersion"] = str(len(self._changes[resource]) + 1)
            self._changes[resource].append(json.dumps(line) + "\n")
            self._objects[resource][item["metadata"]["uid"]] = item
            if line["type"] == "DELETED":
                del self._objects[resource][item["metadata"]["uid"]]

    async def resource(self, request: web.Request) -> web.StreamResponse:
        name = request.match_info["name"]
        if request.query.get("fieldSelector") == NOT_RUNNING:
            name = "pods that no node runs"  # The recording has none.
        if name == "pods":
            self._asked.set()
        await self._begun.wait()
        if not self._api_is_up:
            return web.Response(status=503, text="the recording's API server is down")
        if "watch" not in request.query:
            version = {"resourceVersion": str(len(self._changes[name]))}
            return web.json_response({"metadata": version, "items": list(self._objects[name].values())})
        reply = web.StreamResponse()
        sent = int(request.query["resourceVersion"])
        await reply.prepare(request)
        end = time.time() + int(request.query["timeoutSeconds"])
        while self._api_is_up and time.time() < end:
            fresh = self._changes[name][sent:]
            sent = len(self._changes[name])
            await reply.write("".join(fresh).encode())
            await asyncio.sleep(0.05)
        return reply

    async def probes(self, _: web.Request) -> web.Response:
        return web.Response(status=self._page["status"] or 503, text=self._page["body"])

    async def cadvisor(self, _: web.Request) -> web.Response:
        return web.Response(text="")

    async def create_event(self, request: web.Request) -> web.Response:
        event = await request.json()
        log.info("Event on %s: %s", event["regarding"]["name"], event["note"])
        return web.json_response(event, status=201)


def _moved_text(moment: str, shift: int) -> str:
    return (datetime.fromisoformat(moment) + timedelta(seconds=shift)).isoformat()


async def serve(address: str, kubelet_log: Path) -> None:
    try:
        file = kubelet_log.open("a", encoding="utf-8")
    except OSError as error:
        raise ProbewatchError(f"cannot write {kubelet_log}: {error.strerror}") from error
    playback = Playback(file)
    routes = [
        web.get("/api/v1/{name:pods|events|nodes|namespaces}", playback.resource),
        web.get("/apis/{group:apps|batch}/v1/{name}", playback.resource),
        web.get("/metrics/probes", playback.probes),
        web.get("/metrics/cadvisor", playback.cadvisor),
    ]
    with file:
        async with listening(address, [*routes, web.post("/apis/events.k8s.io/{rest:.*}", playback.create_event)]):
            await playback.play()
