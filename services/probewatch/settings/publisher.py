"""How often the publisher writes and repeats Kubernetes Events."""

from pydantic import PositiveFloat

from probewatch.settings.fields import Concern, setting


class PublisherSettings(Concern):
    reminder_interval: PositiveFloat = setting(2700.0, "Seconds between repeats of an Event; less than --event-ttl.")
    remind_for: PositiveFloat = setting(43_200.0, "Seconds for which a problem that has ended is still repeated.")
    event_rate: PositiveFloat = setting(20.0, "Events written per second in the whole cluster, at most.")
