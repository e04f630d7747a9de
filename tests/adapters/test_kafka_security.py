"""Every way to log in, through the admin client, the producer, the reader and faust."""

import base64
import json
import time

import pytest
from aiokafka.protocol.admin import CreateAclsRequest

from probewatch.adapters.kafka.topics import admin_client
from tests.servers.alerts import Receiver
from tests.servers.kafka import PASSWORD, Kafka
from tests.support.commands import assert_one_line_error, printed, probewatch
from tests.support.records import batch
from tests.support.topics import Topics, finish

# These are the numbers of an ACL's parts in Kafka's protocol.
TOPIC = 2
GROUP = 3
LITERAL = 3
PREFIXED = 4
READ = 3
WRITE = 4
ALLOW = 3


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    with Kafka(tmp_path_factory.mktemp("kafka"), secure=True) as broker:
        yield broker


def token():
    parts = ({"alg": "none"}, {"sub": "sre", "iat": time.time() - 5, "exp": time.time() + 3600})
    return "".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)


def login(kafka, folder, way, secret=PASSWORD, user="sre"):
    listener = way if way in ("TLS", "MUTUAL") else "SASL"
    options = {"kafka": f"127.0.0.1:{kafka.ports[listener]}", "kafka_ca": kafka.authority.ca}
    if way == "MUTUAL":
        options["kafka_cert"], options["kafka_key"] = kafka.authority.issue("client", "/CN=sre")
    if listener == "SASL":
        (folder / "secret").write_text(secret + "\n")
        options |= {"kafka_sasl": way, "kafka_user": user, "kafka_password_file": folder / "secret"}
    return options


@pytest.mark.parametrize("way", ["TLS", "MUTUAL", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"])
def test_every_client_logs_in(kafka, folder, services, way):
    secret = token() if way == "OAUTHBEARER" else PASSWORD
    topics = Topics(kafka, create=False)
    options = topics.options | login(kafka, folder, way, secret)
    assert {outcome["status"] for outcome in printed("topics", "apply", partitions=1, **options)} == {"created"}
    worker = topics.compactor(services, log_level="debug", **options)
    topics.send("transitions", batch(1, time.time(), "pod_ready"))
    topics.wait_for("pod_ready")
    assert secret not in worker.output()


def test_a_compactor_runs_with_no_right_to_read_its_outputs(kafka, folder, services):
    topics = Topics(kafka, partitions=1)
    prefix = topics.settings.topic_prefix
    rights = [(TOPIC, prefix, PREFIXED, WRITE), (GROUP, prefix, PREFIXED, READ)]
    rights += [(TOPIC, prefix + name, LITERAL, READ) for name in ("transitions", "compactor-state")]

    async def grant():
        async with admin_client(topics.settings) as admin:
            for *resource, operation in rights:
                await admin._send_request(CreateAclsRequest(*resource, "User:nobody", "*", operation, ALLOW))

    finish(grant())
    topics.send("transitions", batch(1, time.time(), "pod_ready"))
    topics.compactor(services, **login(kafka, folder, "PLAIN", user="nobody"))
    topics.wait_for("pod_ready")


def test_a_token_is_fetched_with_client_credentials(kafka, folder, topics):
    with Receiver() as issuer:
        issuer.reply = {"access_token": token()}
        options = topics.options | login(kafka, folder, "OAUTHBEARER")
        assert printed("tail", "--no-follow", kafka_oauth_url=f"{issuer.url}/token", **options) == []
    assert f"client_secret={PASSWORD}".encode() in issuer.received[0][1]


@pytest.mark.parametrize("command", ["topics apply", "compactor"])
@pytest.mark.parametrize("way", ["PLAIN", "SCRAM-SHA-512", "OAUTHBEARER"])
def test_a_refused_login_is_one_line(kafka, folder, way, command):
    done = probewatch(*command.split(), **login(kafka, folder, way, "wrong-secret"))
    assert_one_line_error(done, "refused the login")
    assert "wrong-secret" not in done.stderr


def test_a_missing_permission_and_an_unknown_ca_are_one_line(kafka, folder):
    assert_one_line_error(
        probewatch("topics", "apply", **login(kafka, folder, "PLAIN", user="nobody")), "Authorization failed"
    )
    assert_one_line_error(probewatch("tail", kafka=f"127.0.0.1:{kafka.ports['TLS']}", kafka_tls=True), "--kafka-ca")
