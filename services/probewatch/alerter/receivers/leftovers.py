"""Finds the alerts that an Alertmanager shows as firing, and that their sender has forgotten.

An alert there outlives its sender by days, so one whose end was never delivered would be stuck. That happens when the
Alertmanager is away for longer than a resolved alert is kept, when the alerter crashes before it saves an alert or
loses its state, and when an alert fires again under another incident's label before its end is sent. To ask the
Alertmanager what it has covers all of these, which no list of undelivered ends could.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from msgspec import Raw, Struct, json

from probewatch.alerter.receivers.base import timestamp
from probewatch.alerter.state import Alert, alert_key
from probewatch.settings import Settings

SENDER_ANNOTATION = "probewatch_sender"
# A live sender repeats each alert every minute. So what has been repeated within this time is another alerter's.
FORGOTTEN_AFTER = 240.0


class _Listed(Struct, rename="camel", gc=False):
    labels: dict[str, str]
    annotations: dict[str, str]
    starts_at: datetime
    updated_at: datetime


def sender_name(settings: Settings, namespace: str | None) -> str:
    """Alerters that share an Alertmanager differ in one of these, and a new one takes over its forerunner's alerts."""
    return " ".join(filter(None, (settings.cluster, settings.topic_prefix, namespace)))


def ends_of_leftovers(listing: bytearray, sender: str, known: Mapping[str, Alert], now: float) -> list[dict[str, Any]]:
    """What to post to resolve them. `now` is by the Alertmanager's clock, since it ignores an end in its future."""
    ends = []
    for encoded in json.decode(listing, type=list[Raw]):  # A storm's alerts would take much memory all at once.
        listed = json.decode(encoded, type=_Listed)
        is_own = listed.annotations.get(SENDER_ANNOTATION) == sender
        is_forgotten = now - listed.updated_at.timestamp() > FORGOTTEN_AFTER
        if is_own and is_forgotten and not is_firing(listed.labels, known):
            times = {"startsAt": timestamp(min(listed.starts_at.timestamp(), now)), "endsAt": timestamp(now)}
            ends.append({"labels": listed.labels, "annotations": listed.annotations} | times)
    return ends


def is_firing(labels: dict[str, str], known: Mapping[str, Alert]) -> bool:
    alert = known.get(alert_key(labels))
    return alert is not None and alert.firing and alert.labels == labels
