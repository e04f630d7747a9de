"""`otlp_proto` is decoded to what the Collector's own marshaler writes as `otlp_json`."""

import json

import pytest

from probewatch.collector.otlp_logs import MAX_BYTES, otlp_json_of
from tests.servers.otel_collector import marshal
from tests.support.otlp_events import from_k8s_events, from_k8sobjects
from tests.support.records import event

pytestmark = pytest.mark.usefixtures("outside_programs")


@pytest.mark.parametrize("receiver", [from_k8sobjects, from_k8s_events])
def test_both_encodings_give_the_same_value(receiver):
    logs = receiver(event("Readiness probe failed: größer\nals gedacht", count=4))
    assert otlp_json_of(marshal(logs, "otlp_proto")) == json.loads(marshal(logs, "otlp_json"))


def test_other_bytes_are_not_taken_for_logs():
    whole = marshal(from_k8sobjects(event()), "otlp_proto")
    for value in (b"", b"not json", b"\n" + json.dumps(event()).encode()[:-1], whole[:-1], whole[:40]):
        assert otlp_json_of(value) is None
    with pytest.raises(ValueError, match="more than the limit"):
        otlp_json_of(whole * (MAX_BYTES // len(whole) + 1))
