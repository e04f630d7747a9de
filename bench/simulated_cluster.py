"""Serves modelled kubelets in real time, as an API server, probe counters and log files, to real agents."""

import asyncio
import json
import threading
import time
from collections import deque

from aiohttp import web

from tests.model.kubelet import Kubelet
from tests.servers.programs import free_port


class SimulatedNode:
    def __init__(self, name, log, seed):
        self.kubelet = Kubelet(time.time(), name, seed=seed)
        self.log = log.open("a")
        self.history = deque(maxlen=20_000)
        self.kubelet.say(2, "SyncLoop UPDATE")
        self.advance()

    def advance(self):
        kubelet = self.kubelet
        kubelet.advance(time.time())
        self.log.write("".join(f"{line}\n" for _, line in kubelet.log))
        self.log.flush()
        for _, kind, pod in kubelet.statuses:
            self.history.append((int(pod["metadata"]["resourceVersion"]), json.dumps({"type": kind, "object": pod})))
        kubelet.log.clear()
        kubelet.statuses.clear()

    @property
    def version(self):
        return self.history[-1][0] if self.history else 0


class SimulatedCluster:
    """Touch its kubelets only through `call`, which runs on its own thread."""

    def __init__(self, folder, name, nodes, seed=0):
        self.folder = folder / name
        self.name = name
        self.port = free_port()
        self.hangs_until = 0  # Until then the API server keeps its connections open, and says nothing.
        self.refuses = False
        self.folder.mkdir()
        self.nodes = {node: SimulatedNode(node, self.folder / f"{node}.log", f"{seed}{name}{node}") for node in nodes}
        self.options = {"cluster": name, "api_server": f"http://127.0.0.1:{self.port}"}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_until_complete, args=(self._serve(),), daemon=True).start()

    def agent_options(self, node):
        kubelet = {"kubelet_url": f"http://127.0.0.1:{self.port}/{node}", "kubelet_log": self.folder / f"{node}.log"}
        return self.options | kubelet | {"node": node, "state_dir": self.folder / node}

    def call(self, action):
        async def run():
            return action()

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result()

    async def _serve(self):
        app = web.Application()
        app.add_routes([web.get("/api/v1/{resource}", self._resource), web.get("/{node}/metrics/probes", self._page)])
        app.add_routes([web.get("/apis/{_}/v1/{resource}", self._resource), web.post("/apis/{rest:.*}", self._accept)])
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", self.port).start()
        while True:
            for node in self.nodes.values():
                node.advance()
            await asyncio.sleep(0.05)

    async def _accept(self, _):
        return web.json_response({})

    async def _page(self, request):
        return web.Response(text=self.nodes[request.match_info["node"]].kubelet.page())

    async def _while_it_hangs(self):
        while time.time() < self.hangs_until:  # noqa: ASYNC110
            await asyncio.sleep(0.1)

    async def _resource(self, request):
        await self._while_it_hangs()
        resource = request.match_info["resource"]
        if self.refuses:
            return web.json_response({"kind": "Status", "message": "Unauthorized"}, status=401)
        # Only a cluster of one node can serve all of its pods.
        selector = request.query.get("fieldSelector", f"spec.nodeName={next(iter(self.nodes))}")
        node = self.nodes.get(selector.partition("=")[2]) if resource == "pods" else None
        if "watch" in request.query:
            return await self._watch(request, node)
        items = [{"metadata": {"name": name}} for name in self.nodes] if resource == "nodes" else []
        if node:
            node.advance()
            items = [node.kubelet.pod_json(pod) for pod in node.kubelet.pods.values()]
        return web.json_response({"metadata": {"resourceVersion": str(node.version if node else 0)}, "items": items})

    async def _watch(self, request, node):
        reply = web.StreamResponse()
        version = int(request.query["resourceVersion"])
        await reply.prepare(request)
        end = time.time() + int(request.query["timeoutSeconds"])
        while time.time() < end:
            if node and node.version > version:
                lines = [f"{line}\n" for number, line in node.history if number > version]
                version = node.version
                try:
                    await reply.write("".join(lines).encode())
                except ConnectionError:
                    break
            await asyncio.sleep(0.05)
            await self._while_it_hangs()
        return reply
