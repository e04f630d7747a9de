"""A look-up through the client, beside a bare redis-py read of the same key: python -m bench.client"""

import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import redis

from bench.measuring import compare
from probewatch.adapters.redis.view import ViewWriter
from probewatch.client import Client
from probewatch.core.node import answers
from probewatch.settings import Settings
from tests.model.pods import Probe, plan
from tests.model.simulation import Simulation
from tests.servers.redis import Redis
from tests.support.records import snapshot
from tests.support.topics import finish

CALLS = 3000
ROUNDS = 15
IMPORT = "import time; began = time.perf_counter(); import probewatch.client; print(time.perf_counter() - began)"


def main():
    simulation = Simulation(time.time() - 6).run(1)
    pod = simulation.add("web", Probe("readiness", plan("")))
    machine = simulation.run(5).machine
    entry = answers.entry(machine, machine.state.pods[pod.uid], answers.Evidence(time.time(), "log"))
    with tempfile.TemporaryDirectory() as folder, Redis(Path(folder)) as server:
        url = f"unix://{server.socket}"
        finish(ViewWriter(Settings(redis=url), 3600).write(snapshot(1, time.time(), entry)))
        client = Client(url)
        bare = redis.Redis.from_url(url)
        assert client.pod("default", "web").ready
        calls = (
            lambda: client.pod("default", "web"),
            lambda: bare.hget("probewatch:default:pod:default/web", "answer"),
        )
        rates = [[CALLS / timeit.timeit(call, number=CALLS) for call in calls] for _ in range(ROUNDS)]
    compare("Look-ups", *map(statistics.median, zip(*rates, strict=True)), "a second", "at least 0.7x")
    imports = [float(subprocess.check_output([sys.executable, "-c", IMPORT])) for _ in range(5)]
    print(f"Import: {statistics.median(imports):.2f} s (target: under 0.5)")


if __name__ == "__main__":
    main()
