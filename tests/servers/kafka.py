"""One Apache Kafka broker in KRaft mode, on loopback."""

import uuid
from pathlib import Path

import pytest

from tests.servers.certificates import Authority
from tests.servers.programs import KAFKA_JARS, Process, accepts, free_port, program, run
from tests.support.waiting import until

PASSWORD = "correct-horse-9"
_QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
_LOGIN = "org.apache.kafka.common.security"


def random_prefix():
    return f"t{uuid.uuid4().hex[:8]}."


class Kafka(Process):
    """`secure` adds listeners for TLS, mutual TLS and SASL, and a user `nobody` with no permissions.

    `for_pods` adds listeners in a test cluster's network, as {name: (address to listen on, address to advertise)}.
    `plugin` names a Java class of this folder, to compile for the broker.
    """

    def __init__(
        self, folder, *, secure=False, for_pods=None, plugin=None, more_settings=None, java_options=_QUICK_START
    ):
        if not list(KAFKA_JARS.glob("kafka_2.13-*.jar")):
            pytest.skip("Kafka is not installed: run scripts/install-tools")
        protocols = {"PLAIN": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
        protocols |= {"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL"} if secure else {}
        self.ports = {name: free_port() for name in protocols}
        self.address = f"127.0.0.1:{self.ports['PLAIN']}"
        listeners = {name: (f"127.0.0.1:{port}",) * 2 for name, port in self.ports.items()} | (for_pods or {})
        protocols |= dict.fromkeys(for_pods or (), "PLAINTEXT")
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{self.ports['CONTROLLER']}",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAIN",
            "listeners": ",".join(f"{name}://{bound}" for name, (bound, _) in listeners.items()),
            "advertised.listeners": ",".join(f"{name}://{advertised}" for name, (_, advertised) in listeners.items()),
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in protocols.items()),
            "log.dirs": folder / "data",
            "log.index.size.max.bytes": 1 << 20,
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "broker.session.timeout.ms": 3000,
            "broker.heartbeat.interval.ms": 500,
        } | (self._security(folder) if secure else {})
        settings |= more_settings or {}
        properties = folder / "server.properties"
        properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        if plugin:
            source = Path(__file__).with_name(f"{plugin}.java")
            run(program("javac"), "-proc:none", "-cp", f"{KAFKA_JARS}/*", "-d", folder / "plugins", source)
        java = [program("java"), "-Xmx768m", *java_options, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        java += ["-cp", f"{KAFKA_JARS}/*:{folder}/plugins"]
        users = [f"--add-scram=SCRAM-SHA-{bits}=[name=sre,password={PASSWORD}]" for bits in (256, 512)] * secure
        run(*java, "kafka.tools.StorageTool", "format", "-t", "cHJvYmV3YXRjaC10ZXN0cw", "-c", properties, *users)
        super().__init__([*java, "kafka.Kafka", properties], folder / "kafka.log")

    def _security(self, folder):
        self.authority = Authority(folder)
        certificate, key = self.authority.issue("broker", "/CN=broker")
        (folder / "broker.pem").write_text(key.read_text() + certificate.read_text())
        scram = f"{_LOGIN}.scram.ScramLoginModule required;"
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "broker.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.authority.ca,
            "listener.name.mutual.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
            "listener.name.sasl.plain.sasl.jaas.config": f"{_LOGIN}.plain.PlainLoginModule required "
            f'user_sre="{PASSWORD}" user_nobody="{PASSWORD}";',
            "listener.name.sasl.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.sasl.scram-sha-512.sasl.jaas.config": scram,
            "listener.name.sasl.oauthbearer.sasl.jaas.config": f"{_LOGIN}.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="sre";',
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:sre;User:CN=sre",
        }

    def new_prefix(self):
        return random_prefix()

    def start(self):
        super().start()
        until(lambda: accepts(self.ports["PLAIN"]) or not self.is_running(), "Kafka to listen", 120)
        assert self.is_running(), self.output()[-3000:]
        return self
