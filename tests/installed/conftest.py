"""The real image and chart on two real nodes. One cluster serves all of these tests, so they run one at a time."""

import pytest

from tests.servers import images
from tests.servers.cluster import Cluster
from tests.servers.control_plane import ADDRESS
from tests.servers.kafka import Kafka
from tests.servers.workloads import Workloads
from tests.support.chart import NAMESPACE
from tests.support.release import THIS_VERSION, Release, checkout
from tests.support.topics import Topics


@pytest.fixture(scope="package")
def cluster():
    ours = images.probewatch_images({version: checkout(version) for version in (THIS_VERSION, images.LAST_RELEASE)})
    with Cluster([*ours, images.redis_image(), images.kafka_image()]) as started:
        yield started


@pytest.fixture(scope="module")
def kafka(cluster, tmp_path_factory):
    """Pods reach it as the Service `kafka`, which is the chart's default, or at port 9094 of the first node."""
    by_name = (f"{ADDRESS}:9092", f"kafka.{NAMESPACE}.svc:9092")
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "kafka", "namespace": NAMESPACE}}
    endpoints = {"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4"}
    endpoints["metadata"] = service["metadata"] | {"labels": {"kubernetes.io/service-name": "kafka"}}
    cluster.apply(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}},
        service | {"spec": {"clusterIP": "None"}},
        endpoints | {"endpoints": [{"addresses": [ADDRESS]}]},
    )
    listeners = {"BY_NAME": by_name, "BY_ADDRESS": (f"{ADDRESS}:9094",) * 2}
    with Kafka(tmp_path_factory.mktemp("kafka"), for_pods=listeners) as broker:
        yield broker


@pytest.fixture
def topics(kafka):
    """The chart creates them. `values` gives it this test's own prefix."""
    topics = Topics(kafka, create=False)
    prefix = topics.settings.topic_prefix
    topics.values = {"config": {"topic_prefix": prefix, "group_prefix": prefix, "partitions": 2}}
    topics.values_by_address = topics.values | {"kafka": {"brokers": f"{ADDRESS}:9094"}}
    return topics


@pytest.fixture
def release(cluster):
    release = Release(cluster)
    yield release
    print(release.describe())
    release.remove()


@pytest.fixture
def workloads(cluster):
    yield Workloads(cluster)
    cluster.kubectl("delete", "deployments,pods", "--all", "--wait=false")
    cluster.reset_verbosity()
    for plan in cluster.controls.glob("*.plan"):
        plan.unlink()
