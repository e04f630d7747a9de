"""A real agent's memory while modelled pods come and go, 110 at a time: python -m bench.churn [PODS [full-disk]]

With `full-disk`, which needs root, Kafka is away and the spool's disk fills up.
"""

import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from bench.measuring import memory_mib
from bench.simulated_cluster import SimulatedCluster
from probewatch.client import Client
from tests.model.pods import Container, Pod, Probe, plan
from tests.servers.kafka import Kafka
from tests.servers.programs import run
from tests.servers.redis import Redis
from tests.support.commands import Services
from tests.support.topics import Topics
from tests.support.waiting import until

ALIVE = 110
PER_STEP = 10
STEP = 0.08


def main(total=100_000, trouble=None):
    with tempfile.TemporaryDirectory(prefix="pw-") as name:
        folder = Path(name)
        with Kafka(folder) as kafka, Redis(folder) as redis, ExitStack() as disk, Services(folder) as services:
            cluster = SimulatedCluster(folder, "default", ["node-a"])
            options = cluster.agent_options("node-a") | Topics(kafka).options
            if trouble == "full-disk":
                kafka.kill()
                run("mount", "--mkdir", "-t", "tmpfs", "-o", "size=4m", "none", options["state_dir"])
                disk.callback(run, "umount", "--lazy", options["state_dir"])
            agent = services.start("agent", redis=redis.url, pods_socket=folder / "pods.sock", **options)
            until(lambda: Client(redis.url).node("node-a") is not None, "the agent")
            kubelet = cluster.nodes["node-a"].kubelet

            def replace(first):
                for number in range(first, first + PER_STEP):
                    kubelet.add(Pod(f"pod-{number}", [Container("app", [Probe("readiness", plan("F"))])]))
                while len(kubelet.pods) > ALIVE:
                    kubelet.delete(next(iter(kubelet.pods.values())))

            for first in range(0, total, PER_STEP):
                cluster.call(lambda first=first: replace(first))
                time.sleep(STEP)
                if (first + PER_STEP) % (total // 10) == 0:
                    print(f"{first + PER_STEP:7} pods: {memory_mib(agent.pid):.1f} MiB", flush=True)
            until(lambda: Client(redis.url).pod("default", f"pod-{total - 1}").ready, "the agent to have kept up", 10)
            print(f"Peak RSS: {memory_mib(agent.pid, 'VmHWM'):.1f} MiB")
            if trouble:
                print("Its last words:", *agent.output().splitlines()[-4:], sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), *sys.argv[2:])
