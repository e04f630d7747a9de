"""Turns the lines of a pod or Event watch, live or recorded, into observations and reports."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from probewatch.core import observations as seen
from probewatch.runtime import metrics
from probewatch.sources.api_server.events import Event, PodEvent, parse_event, time_of
from probewatch.sources.api_server.pods import parse_pod
from probewatch.sources.values import Json, OnBad, parse_each, unix_time


class EventsSeen(NamedTuple):
    at: float
    events: list[Event]


def pod_observation(line: Json, label_keys: Sequence[str], on_bad: OnBad) -> seen.Observation:
    at = unix_time(line["at"])
    match line["type"]:
        case "LISTED":
            pods = parse_each(line["items"] or (), lambda pod: parse_pod(pod, label_keys), on_bad)
            return seen.PodsListed(at, tuple(pods), bool(line.get("local")))
        case "ADDED" | "MODIFIED" | "DELETED":
            return seen.PodSeen(at, parse_pod(line["object"], label_keys), line["type"] == "DELETED")
        case "BOOKMARK":
            return seen.PodsAlive(at)
        case "DISCONNECTED":
            return seen.PodsLost(at, unix_time(line["since"]) if "since" in line else None)
        case _:
            return seen.Clock(at)


def events_seen(line: Json, on_bad: OnBad) -> EventsSeen:
    listed = line["type"] == "LISTED"
    objects: list[Json] = []
    if listed:
        objects = line["items"] or []
    elif line["type"] in ("ADDED", "MODIFIED"):
        objects = [line["object"]]
    events = [event for event in parse_each(objects, parse_event, on_bad) if event]
    events.sort(key=time_of)
    for event in events:
        if isinstance(event, PodEvent):
            event.report.listed = listed
    return EventsSeen(unix_time(line["at"]), events)


def log_skipped(reason: str) -> None:
    """The `on_bad` of live sources."""
    metrics.DROPPED.labels("damaged_object").inc()
    logging.getLogger("probewatch").warning("skipped an object or an Event, because %s", reason)
