"""How to reach and log in to Kafka, and how topics are named and created."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, PositiveInt, SecretStr

from probewatch.settings.fields import Addresses, Concern, Url, setting


def _as_kafka_writes_it(value: object) -> object:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():  # Helm can write a large whole number as 2.592e+09.
        return str(int(value))
    return str(value) if isinstance(value, int | float) else value


Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]
TopicSetting = Annotated[str, BeforeValidator(_as_kafka_writes_it)]


class KafkaSettings(Concern):
    kafka: Addresses | None = setting(None, "Brokers, as HOST:PORT,HOST:PORT.")
    topic_prefix: str = setting("probewatch.", "Put before each topic's name.", pattern=r"^[a-zA-Z0-9._-]{0,200}$")
    group_prefix: str = setting(
        "probewatch.", "Put before each consumer group's name.", pattern=r"^[a-zA-Z0-9_.-]{0,200}$"
    )
    kafka_tls: bool = setting(False, "Use TLS. A CA or a certificate implies it.")
    kafka_ca: Path | None = setting(None, "CA bundle for the brokers; the system's by default.")
    kafka_cert: Path | None = setting(None, "Client certificate, for mutual TLS.")
    kafka_key: Path | None = setting(None, "That certificate's key.")
    kafka_sasl: Mechanism | None = setting(None, "SASL mechanism.")
    kafka_user: str | None = setting(None, "SASL user, or OAuth client ID.")
    kafka_password: SecretStr | None = setting(None, "SASL password, OAuth client secret, or the token itself.")
    kafka_password_file: Path | None = setting(None, "A file with that secret. It is read at each new connection.")
    kafka_oauth_url: Url | None = setting(None, "Token endpoint for OAuth client credentials.")
    kafka_oauth_scope: str | None = setting(None, "Scope to ask that endpoint for.")
    kafka_aws_region: str | None = setting(None, "The brokers' region, for AWS_MSK_IAM.")
    kafka_compression: Literal["zstd", "lz4", "snappy", "gzip", "none"] = setting("zstd", "How records are compressed.")
    topic_config: dict[str, dict[str, TopicSetting]] = setting(
        {}, "Kafka's settings for new topics, by topic or under `all`. An empty value leaves one to the broker."
    )
    partitions: PositiveInt | None = setting(None, "Partitions of each partitioned topic, in place of its YAML's.")
    replication: PositiveInt | None = setting(None, "Replicas of new topics; 3, or as many as there are brokers.")

    def topic(self, name: str) -> str:
        return self.topic_prefix + name
