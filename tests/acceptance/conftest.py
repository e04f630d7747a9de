"""Each module here has a node of its own, and runs its servers inside that node's network."""

import pytest

from probewatch.client import Client
from probewatch.settings.configuration import merge
from tests.servers import upstream
from tests.servers.kafka import Kafka
from tests.servers.node import NAME, Node
from tests.servers.workloads import Workloads
from tests.support.chart import Installation
from tests.support.topics import Topics
from tests.support.waiting import until


@pytest.fixture(scope="module", autouse=True)
def node(request):
    upstream.build()
    with Node(**getattr(request.module, "NODE", {})) as started:
        yield started


@pytest.fixture(scope="module")
def kafka(node, tmp_path_factory):
    with Kafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def workloads(node):
    yield Workloads(node)
    if not node.api_server.is_running():
        node.start_api_server()
    node.kubectl("delete", "deployments,pods", "--all", "--force", "--wait=false")


class Site(Installation):
    """The chart, installed with its topics and the node's Redis."""

    def __init__(self, node, services, kafka=None, **values):
        base = {"agent": {"kubelet": {"log": "/var/log/kubelet.log"}}, "kafka": {"brokers": ""}}
        if kafka:
            self.topics = Topics(kafka, create=False)
            prefix = self.topics.settings.topic_prefix
            base["kafka"]["brokers"] = kafka.address
            base["config"] = {"topic_prefix": prefix, "group_prefix": prefix, "partitions": 2, "tick_interval": 1}
        super().__init__(node, services, merge(base, values))
        if kafka:
            until(lambda: self.execute("topics").returncode == 0, "the topics hook")
        self.start_node_redis()
        self.client = Client(self.redis_url)

    def start_agent(self):
        agent = self.start("agent")
        until(lambda: self.client.node(NAME) is not None, "the agent to sync")
        return agent

    def state(self, pod):
        return self.client.pod("default", pod).state

    def wait_for_state(self, pod, state, seconds=60):
        until(lambda: self.state(pod) == state, f"{pod} to be {state}", seconds)


@pytest.fixture
def install(node, services):
    return lambda kafka=None, **values: Site(node, services, kafka, **values)
