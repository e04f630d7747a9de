"""Where the collector reads Events, and when it takes an agent for missing."""

from pydantic import PositiveFloat

from probewatch.settings.fields import Concern, setting


class CollectorSettings(Concern):
    events_topic: str | None = setting(None, "Read Events from this Kafka topic, and not from the API server.")
    agent_timeout: PositiveFloat = setting(90.0, "Seconds of an agent's silence before the collector follows its pods.")
