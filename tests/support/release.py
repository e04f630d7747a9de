"""The chart as a Helm release on the two-node cluster, handled with the commands that its users have."""

import json
import os
import subprocess

import yaml

from probewatch.client import Client, UnavailableError
from probewatch.settings.configuration import merge
from tests.servers import images
from tests.servers.programs import program
from tests.support.chart import CHART, NAMESPACE
from tests.support.commands import ROOT
from tests.support.waiting import until

THIS_VERSION = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
# TEST_RELEASE=0.2.0 runs the same tests on that release's image and chart, to show that they catch its faults.
TESTED_VERSION = os.environ.get("TEST_RELEASE", THIS_VERSION)
NAME = "probewatch"
AGENTS_ONLY = {"kafka": {"brokers": ""}}
WITHOUT_ON_CALL = {name: {"enabled": False} for name in ("collector", "alerter", "publisher")}


def checkout(version):
    return ROOT if version == THIS_VERSION else images.release_checkout(version)


class Release:
    def __init__(self, cluster):
        self.cluster = cluster

    def try_helm(self, *words, values=None):
        return subprocess.run(
            [program("helm"), "--namespace", NAMESPACE, *map(str, words)],
            input=json.dumps(values or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=self.cluster.environment(),
        )

    def helm(self, *words, values=None):
        done = self.try_helm(*words, values=values)
        assert done.returncode == 0, done.stdout
        return done.stdout

    def try_install(self, *values, version=TESTED_VERSION, wait=True):
        """With kubeadm's values file, and one compactor, since both nodes share two cores."""
        merged = {"compactor": {"replicas": 1}}
        for each in values:
            merged = merge(merged, each)
        options = ["--create-namespace", f"--values={CHART}/values/kubeadm.yaml", "--values=-", "--timeout=150s"]
        if wait:
            options.append("--wait")
        return self.try_helm("install", NAME, checkout(version) / "deploy/helm/probewatch", *options, values=merged)

    def install(self, *values, **options):
        """Returns the chart's notes."""
        done = self.try_install(*values, **options)
        assert done.returncode == 0, done.stdout
        return done.stdout

    def upgrade(self, *options, version=TESTED_VERSION):
        chart = checkout(version) / "deploy/helm/probewatch"
        self.helm("upgrade", NAME, chart, "--reset-then-reuse-values", *options)

    def wait_for_rollout(self):
        """Until the pods that were replaced are gone too."""
        for name in self.kubectl("get", "daemonsets,deployments", "--output=name").split():
            self.kubectl("rollout", "status", name, "--timeout=180s")
        until(lambda: not any("deletionTimestamp" in pod["metadata"] for pod in self.pods()), "old pods to end", 90, 1)

    def kubectl(self, *words, **options):
        return self.cluster.kubectl("--namespace", NAMESPACE, *words, **options)

    def pods(self, component=None, node=None):
        labels = "app.kubernetes.io/name=probewatch"
        if component:
            labels += f",app.kubernetes.io/component={component}"
        listed = self.cluster.get("pods", "--namespace", NAMESPACE, "--selector", labels)["items"]
        return [pod for pod in listed if node in (None, pod["spec"].get("nodeName"))]

    def restarted_pods(self):
        return [
            pod["metadata"]["name"]
            for pod in self.pods()
            if any(container["restartCount"] for container in pod["status"].get("containerStatuses", ()))
        ]

    def redis_url(self, node):
        return f"unix://{self.cluster.machines[node].path('/run/probewatch/redis.sock')}"

    def client(self, node):
        return Client(self.redis_url(node))

    def wait_for_state(self, node, pod, state):
        with self.client(node) as client:
            until(lambda: state_of(client, pod) == state, f"{pod} to be {state} on {node}")

    def describe(self):
        """For the report of a test that failed."""
        pods = self.kubectl("get", "pods", "--output=wide")
        logs = subprocess.run(
            self.cluster.kubectl_command(
                *("logs", "--namespace", NAMESPACE, "--selector=app.kubernetes.io/name=probewatch"),
                *("--prefix", "--all-containers", "--tail=25", "--ignore-errors", "--max-log-requests=30"),
            ),
            capture_output=True,
            text=True,
        )
        events = self.kubectl("get", "events", "--field-selector=type=Warning")
        return f"{pods}\n{logs.stdout}\n{events}"

    def remove(self):
        """Leaves the nodes as new ones."""
        self.try_helm("uninstall", NAME, "--no-hooks", "--ignore-not-found")
        self.kubectl("delete", "jobs,pods", "--all", "--grace-period=1")
        self.kubectl("delete", "events", "--all", "--wait=false")
        for machine in self.cluster.machines.values():
            machine.run("sh", "-c", "rm -rf /var/lib/probewatch* /run/probewatch")


def state_of(client, pod):
    try:
        return client.pod("default", pod).state
    except UnavailableError:
        return "no Redis"
