"""An API server's Nodes and pods for a cluster of any size, with paged lists and watches."""

import asyncio
import json
import re
import threading
import time
from collections import Counter

from aiohttp import web

from tests.model.kubelet import Kubelet
from tests.model.pods import Container, Pod, Probe, plan
from tests.servers.programs import accepts, free_port
from tests.support.waiting import until

CONTROLLERS_PER_DEPLOYMENT = {"deployments": 1, "replicasets": 11}


class LargeApiServer:
    """Every pod is ready at first, and has three probes. `requests` counts those for pods, by kind."""

    def __init__(self, nodes, pods_per_node, deployments=0):
        self._deployments = deployments
        self._port = free_port()
        self._pods_per_node = pods_per_node
        self.url = f"http://127.0.0.1:{self._port}"
        self.nodes = [f"node-{number}" for number in range(nodes)]
        self.requests = Counter()
        self._unready = set()
        self._changes = []
        self._is_open = True
        self._kubelet = Kubelet(time.time() - 600, "NODE")
        self._readiness = Probe("readiness", plan(""), period=10)
        probes = [Probe("startup", plan(""), period=10), self._readiness, Probe("liveness", plan(""), period=10)]
        self._model = self._kubelet.add(Pod("checkout-5d8f7c9b6d-POD", [Container("app", probes)]))
        self._kubelet.advance(time.time())
        self._ready_pod = json.dumps(self._kubelet.pod_json(self._model))
        self._unready_pod = None

    def __enter__(self):
        self._thread = threading.Thread(target=asyncio.run, args=(self._serve(),))
        self._thread.start()
        until(lambda: accepts(self._port), "the API server")
        return self

    def __exit__(self, *_):
        self._is_open = False
        self._thread.join()

    def turn_unready(self, numbers):
        """Pods are numbered node by node."""
        self._model.ready = False
        self._model.ready_since = time.time()
        self._readiness.result = False
        self._unready_pod = json.dumps(self._kubelet.pod_json(self._model))
        self._unready.update(numbers)
        self._changes += numbers

    def _pod(self, number):
        text = self._unready_pod if number in self._unready else self._ready_pod
        return text.replace("POD", str(number)).replace("NODE", self.nodes[number // self._pods_per_node])

    def _controller(self, resource, number):
        """A Deployment, or one of its ReplicaSets, of which all but the first are old."""
        deployment, revision = divmod(number, CONTROLLERS_PER_DEPLOYMENT[resource])
        replicas = 0 if revision else 10
        metadata = {"name": f"w{deployment}", "namespace": f"team-{deployment % 300}"}
        if resource == "replicasets":
            metadata["ownerReferences"] = [{"kind": "Deployment", "name": metadata["name"], "controller": True}]
            metadata |= {"name": f"w{deployment}-hash{revision}", "labels": {"pod-template-hash": f"hash{revision}"}}
        pod = json.loads(self._ready_pod)
        pod["spec"]["containers"][0]["env"] = [{"name": f"SETTING_{each}", "value": "x" * 40} for each in range(20)]
        spec = {"replicas": replicas, "template": {"metadata": {"labels": {"app": "w"}}, "spec": pod["spec"]}}
        return json.dumps(
            {"metadata": metadata, "spec": spec, "status": {"replicas": replicas, "readyReplicas": replicas}}
        )

    async def _serve(self):
        app = web.Application()
        app.add_routes([web.get("/api/v1/{resource}", self._answer), web.get("/apis/{_}/v1/{resource}", self._answer)])
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", self._port).start()
        while self._is_open:  # noqa: ASYNC110 - it is set from another thread
            await asyncio.sleep(0.1)
        await runner.cleanup()

    async def _answer(self, request):
        resource = request.match_info["resource"]
        query = request.query
        if query.get("fieldSelector") == "status.phase!=Running":
            resource = "pods that do not run"
        numbers = range(len(self.nodes) * self._pods_per_node if resource == "pods" else 0)
        if resource in CONTROLLERS_PER_DEPLOYMENT:
            numbers = range(0 if "watch" in query else self._deployments * CONTROLLERS_PER_DEPLOYMENT[resource])
        if resource == "pods":
            if node := query.get("fieldSelector", "").rpartition("=node-")[2]:
                numbers = numbers[int(node) * self._pods_per_node :][: self._pods_per_node]
            kind = "watch" if "watch" in query else "page" if "continue" in query else "list"
            self.requests[kind, "one node" if node else "all"] += 1
        if "watch" in query:
            return await self._watch(request, numbers)
        start, _, version = query.get("continue", f"0 {len(self._changes)}").partition(" ")
        end = int(start) + int(query["limit"])
        items = map(self._pod, numbers[int(start) : end])
        if resource in CONTROLLERS_PER_DEPLOYMENT:
            items = (self._controller(resource, number) for number in numbers[int(start) : end])
        if resource == "nodes":
            items = (json.dumps({"metadata": {"name": name}}) for name in self.nodes)
        metadata = {"resourceVersion": version, "continue": f"{end} {version}" if end < len(numbers) else ""}
        return web.Response(text=f'{{"metadata": {json.dumps(metadata)}, "items": [{",".join(items)}]}}')

    async def _watch(self, request, numbers):
        reply = web.StreamResponse()
        sent = int(request.query["resourceVersion"])
        await reply.prepare(request)
        end = time.time() + int(request.query["timeoutSeconds"])
        while time.time() < end:
            for number in self._changes[sent : sent + 500]:
                sent += 1
                if number in numbers:
                    pod = re.sub(r'"resourceVersion": "\d+"', f'"resourceVersion": "{sent}"', self._pod(number))
                    await reply.write(f'{{"type": "MODIFIED", "object": {pod}}}\n'.encode())
            await asyncio.sleep(0.05)
        return reply
