"""The ways into other pipelines that need a broker. They are in one file so that they share it."""

import json
import socket
import time
from datetime import datetime

from aiokafka import AIOKafkaConsumer, TopicPartition
from cloudevents.core.bindings.kafka import KafkaMessage, from_binary_event

from probewatch.contracts.batches import PodName, decode_input
from probewatch.contracts.records import ProbeSettings, decode_record
from tests.model.simulation import TEN_O_CLOCK
from tests.servers.certificates import Authority
from tests.servers.otel_collector import UNWANTED, OtlpReceiver, marshal
from tests.servers.otlp_stand_in import OtlpStandIn, reply
from tests.support.assessments import fail, healthy, in_order, recover, replicas
from tests.support.commands import DEMO, assert_one_line_error, pick, printed, probewatch
from tests.support.otlp_events import from_k8s_events, from_k8sobjects
from tests.support.records import batch, change, event
from tests.support.secrets import SECRET
from tests.support.topics import Topics, finish
from tests.support.waiting import until

ODD_POD = PodName(namespace="läden", name="web\r\nce_type: other", workload="Job/" + "x" * 2000)


def cloud_events(topics, topic):
    """What the SDK makes of each record, beside the record itself."""

    async def read():
        async with AIOKafkaConsumer(bootstrap_servers=topics.settings.kafka, auto_offset_reset="earliest") as consumer:
            consumer.assign([TopicPartition(topics.settings.topic(topic), number) for number in range(2)])
            return [await consumer.getone() for _ in stored]

    stored = topics.stored(topic)
    return [
        (from_binary_event(KafkaMessage(dict(each.headers), each.key, each.value)), each) for each in finish(read())
    ]


def test_changes_and_summaries_are_cloud_events(topics, services):
    topics.compactor(services)
    topics.send("transitions", batch(1, time.time(), "pod_unready", cluster="a b", pods={"uid-web": ODD_POD}))
    assert probewatch("replay", DEMO, cluster="shop:eu", **topics.options).returncode == 0
    until(lambda: pick(topics.records("summaries"), schema="node-summary.v1"), "the summaries", every=0.3)
    topics.wait_for("pod_unready", cluster="a b")
    check_headers_of_changes_and_summaries(topics)


def test_each_revision_of_an_incident_is_a_cloud_event(topics, agents, services):
    now = time.time() - TEN_O_CLOCK
    web, cart, mail = (replicas(name, "node-a", "node-b") for name in ("web", "cart", "mail"))
    agents.report(*healthy(*web, *cart, *mail), *in_order(fail(now - 30, *web, *cart)))
    topics.stage("correlator", services)
    until(topics.incidents, "the incident", every=0.3)
    agents.report(*recover(time.time() - TEN_O_CLOCK, *web, *cart))
    until(lambda: all(each["ended"] for each in topics.incidents()), "the incident's end", every=0.3)
    check_headers_of_incidents(topics)


def check_headers_of_changes_and_summaries(topics):
    types = set()
    for cloud_event, stored in cloud_events(topics, "changes") + cloud_events(topics, "summaries"):
        record = json.loads(stored.value)
        headers = cloud_event.get_attributes()
        assert (cloud_event.get_data(), stored.key) == (record, decode_record(stored.value).key())
        assert headers["id"] == record["id"]
        assert headers["time"] == datetime.fromisoformat(record.get("time") or record["hour"])
        assert headers["type"] == ".".join(filter(None, ["probewatch", record["schema"], record.get("kind")]))
        assert (headers["datacontenttype"], dict(stored.headers)["ce_specversion"]) == ("application/json", b"1.0")
        assert headers.get("namespace") == record["namespace"]
        if record["cluster"] == "shop:eu":
            assert headers["source"] == "/probewatch/shop:eu"
            assert headers["subject"] == stored.key.decode().removeprefix("shop:eu/")
            assert headers.get("workload") == record["workload"]
        elif record["pod"]:
            assert headers["source"] == "/probewatch/a%20b"
            assert headers["subject"] == "l%C3%A4den/web%0D%0Ace_type%3A%20other"
            assert headers["workload"] == ODD_POD.workload[:512]
        types.add(headers["type"])
    assert {"probewatch.change.v1.restarted", "probewatch.summary.v1", "probewatch.node-summary.v1"} <= types


def check_headers_of_incidents(topics):
    events = [each for each, _ in cloud_events(topics, "incidents")]
    assert len({(cloud_event.get_source(), cloud_event.get_id()) for cloud_event in events}) == len(events) > 1
    for cloud_event, state, field in ((events[0], "open", "began"), (events[-1], "ended", "ended")):
        record = cloud_event.get_data()
        assert cloud_event.get_type() == f"probewatch.incident.v1.{state}"
        assert (cloud_event.get_subject(), cloud_event.get_extension("scope")) == (record["incident_id"], "shared")
        assert cloud_event.get_time() == datetime.fromisoformat(record[field])


def start_exporter(topics, services, receiver, **options):
    return services.start("exporter", otlp_endpoint=receiver.url, **topics.options | options)


def send_changes(topics, seconds, **fields):
    changes = [change("pod_ready", second, pod=f"web-{second}", **fields) for second in seconds]
    topics.send("changes", *changes)
    return {each.id for each in changes}


def test_the_collectors_receiver_gets_a_change_with_kubernetes_names_over_mutual_tls(topics, services, folder):
    authority = Authority(folder)
    served = authority.issue("receiver", "/CN=receiver")
    client = authority.issue("exporter", "/CN=exporter")
    tls = {"cert_file": str(served[0]), "key_file": str(served[1]), "client_ca_file": str(authority.ca)}
    details = {"container": "app", "probe": "liveness", "cause": "liveness_probe", "exit_code": 137, "restart_count": 2}
    details |= {"labels": {"team": "läden"}, "evidence": ("it failed",), "probes": {"liveness": ProbeSettings(port=80)}}
    restarted = change("restarted", 1.123, **details)
    of_node = change("node_back", 2, pod=None)
    topics.send("changes", change("failed", cluster="another"), restarted, restarted, of_node)
    with OtlpReceiver(folder, tls=tls) as receiver:
        start_exporter(topics, services, receiver, otlp_ca=authority.ca, otlp_cert=client[0], otlp_key=client[1])
        until(lambda: {restarted.id, of_node.id} <= set(receiver.ids()), "the changes")
        assert len(receiver.ids()) == 2
        records = {record["eventName"]: record for request in receiver.requests() for record in request}
    record = records["probewatch.change.restarted"]
    assert record["resource"] == {
        "k8s.cluster.name": "default",
        "k8s.node.name": "node-a",
        "k8s.namespace.name": "shop",
        "k8s.deployment.name": "web",
        "k8s.pod.name": "web-1",
        "k8s.pod.uid": "uid-web-1",
        "k8s.pod.label.team": "läden",
        "k8s.container.name": "app",
        "k8s.container.restart_count": 2,
    }
    assert record["timeUnixNano"] == f"{int(TEN_O_CLOCK) + 1}123000000"
    assert (record["severityText"], record["severityNumber"]) == ("ERROR", 17)
    assert record["body"] == {"stringValue": "restarted: killed by its liveness probe (exit code 137)"}
    expected = {"kind": "restarted", "schema": "change.v1", "exit_code": 137, "exact": True, "evidence": ["it failed"]}
    assert {name: record["attributes"][f"probewatch.{name}"] for name in expected} == expected
    assert record["attributes"]["probewatch.probes"]["liveness"]["port"] == 80
    assert records["probewatch.change.node_back"]["resource"].keys() == {"k8s.cluster.name", "k8s.node.name"}


def test_nothing_is_lost_to_an_outage_of_the_receiver_or_a_kill_of_the_exporter(topics, services, folder):
    def saves():
        return sum(record.value is not None for record in topics.stored("service-state"))

    with OtlpReceiver(folder) as receiver:
        first = start_exporter(topics, services, receiver, snapshot_interval=0.1)
        early = send_changes(topics, range(1200))
        until(lambda: set(receiver.ids()) == early, "the first changes")
        assert max(map(len, receiver.requests())) <= 500

        receiver.kill()
        during_outage = send_changes(topics, range(1200, 1300))
        until(lambda: "cannot reach" in first.output(), "the outage to be logged")
        receiver.start()
        until(lambda: set(receiver.ids()) == early | during_outage, "the changes of the outage")

        # The exporter dies with changes that it has read and could not send. It saves between two tries.
        receiver.kill()
        unsent = send_changes(topics, range(1300, 1400))
        with socket.create_server(("127.0.0.1", receiver.port)) as hanging_up:
            hanging_up.settimeout(60)
            for _ in range(2):
                hanging_up.accept()[0].close()
            first.kill()
        unread = send_changes(topics, range(1400, 1500))
        receiver.start()
        second = start_exporter(topics, services, receiver)
        until(lambda: set(receiver.ids()) == early | during_outage | unsent | unread, "every change")
        assert sum(each in early for each in receiver.ids()) == len(early)

        # Its place is of no use in a topic that is created anew, and it goes on with that topic's first change.
        topics.recreate("changes")
        anew = send_changes(topics, range(1500, 1510))
        until(lambda: anew <= set(receiver.ids()), "the changes of the new topic")
        saves_before = saves()
        assert second.terminate() == 0
        assert "created anew" in second.output()
        assert saves() == saves_before + 1


def test_a_change_that_is_refused_goes_to_dead_letters_and_takes_no_other_with_it(topics, services, folder):
    unwanted = change("failing", message=UNWANTED)
    large = change("failing", message="x" * 60_000)
    too_late = change("failing", 200_000_000_000)
    wanted = send_changes(topics, range(20))
    topics.send("changes", unwanted, large, too_late, b"not json")
    wanted |= send_changes(topics, range(20, 40))
    with OtlpReceiver(folder, max_request_body_size=50_000) as receiver:
        start_exporter(topics, services, receiver)
        until(lambda: len(receiver.ids()) >= len(wanted), "the other changes")
        assert sorted(receiver.ids()) == sorted(wanted)
        until(lambda: len(topics.records("dead-letters")) == 4, "the dead letters")
    reasons = "\n".join(letter["reason"] for letter in topics.records("dead-letters"))
    for phrase in ("500: Permanent error: a record is not wanted", "too large", "out of range", "Invalid JSON"):
        assert phrase in reasons


def test_no_change_goes_to_dead_letters_while_the_receiver_answers_500_to_every_record(topics, services):
    sent = send_changes(topics, range(400))
    with OtlpStandIn() as receiver:
        # So does the Collector while its backend fails.
        receiver.reply_to = lambda request: reply(500 if request.records else 200)
        exporter = start_exporter(topics, services, receiver)
        until(lambda: sum(not each.ids for each in receiver.requests) >= 3, "several checks")
        assert "takes no record at all" in exporter.output()
        receiver.reply_to = lambda _: reply(200)
        until(lambda: len(receiver.taken) >= len(sent), "the changes")
    assert sorted(receiver.taken) == sorted(sent)
    assert topics.records("dead-letters") == []


def test_refused_changes_are_sent_again_once_and_their_letters_hold_no_secret(topics, services, folder):
    (folder / "headers").write_text(f"X-Tenant: {SECRET}")
    ours = send_changes(topics, range(3))
    others = send_changes(topics, [3], cluster="other")
    stubborn = {min(ours)}

    def refuse(ids):
        def reply_to(request):
            is_refused = ids & set(request.ids)
            return (
                reply(400, f"not for {request.headers['X-Tenant']}".encode(), "text/plain")
                if is_refused
                else reply(200)
            )

        receiver.reply_to = reply_to

    with OtlpStandIn() as receiver:
        options = topics.options | {"otlp_headers_file": folder / "headers"}
        refuse(ours | others)
        exporters = [
            start_exporter(topics, services, receiver, cluster=each, **options) for each in ("default", "other")
        ]
        until(lambda: len(topics.records("dead-letters")) == 4, "the dead letters")
        assert "not for ***" in topics.records("dead-letters")[0]["reason"]
        assert SECRET not in str([topics.records("dead-letters"), *(each.output() for each in exporters)])

        def resend():
            return probewatch("dead-letters", "resend", otlp_endpoint=receiver.url, **options)

        receiver.reply_to = lambda _: reply(500)
        assert_one_line_error(resend(), "takes no record at all")
        refuse(stubborn)
        partly = resend()
        assert (partly.returncode, "1 could not be sent" in partly.stderr) == (2, True)
        assert set(receiver.taken) == ours - stubborn
        refuse(set())
        done = resend()
        assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "1 sent")
    assert sorted(receiver.taken) == sorted(ours)
    assert len(printed("dead-letters", "list", **topics.options)) == len(others)


def test_the_collector_reads_what_an_opentelemetry_collector_writes_to_kafka(kafka, topics, services):
    values = []
    expected = set()
    for receiver in (from_k8sobjects, from_k8s_events):
        for encoding in ("otlp_proto", "otlp_json"):
            message = f"{receiver.__name__} in {encoding}"
            count = len(values) + 2
            values.append(marshal(receiver(event(f"Readiness probe failed: {message}", message, count)), encoding))
            expected.add(
                ("node-a", "uid-web", "app", "readiness", message, count, TEN_O_CLOCK + 300, TEN_O_CLOCK + 540)
            )
    exported = Topics(kafka, partitions=1)
    exported.send("changes", values[0][:-1], *values)
    services.start(
        "collector", events_topic=exported.settings.topic("changes"), **topics.options, env={"KUBECONFIG": "/none"}
    )

    def reports():
        return {
            (sent.node, each.pod_uid, each.container, each.probe, each.message, each.count, each.first, each.last)
            for sent in (decode_input(stored.value) for stored in topics.stored("transitions"))
            for each in sent.events
        }

    until(lambda: len(reports()) == len(expected), "the Events", every=0.3)
    assert reports() == expected
    assert [letter["offset"] for letter in topics.records("dead-letters")] == [0]
