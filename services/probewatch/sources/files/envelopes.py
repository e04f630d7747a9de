"""Finds Events inside a parsed JSON value, whatever wraps them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from probewatch.sources.files import otlp
from probewatch.sources.values import MALFORMED, Json, parse_time

_SUBJECTS = ("involvedObject", "regarding", "involved_object", "InvolvedObject", "Regarding")
_SUBJECT = "|".join(_SUBJECTS)
# It finds a key that only an Event has, in JSON, in JSON within a string, or in YAML.
MENTION = re.compile(rf'"(?:{_SUBJECT})\\*"\s*:|^[ -]*(?:{_SUBJECT}):|"k8s\.event\.reason"', re.MULTILINE)
_PROBE_MESSAGE = re.compile(r"(?:Startup|Readiness|Liveness) probe (?:failed|errored)")
_EVENT_TIMES = ("lastTimestamp", "deprecatedLastTimestamp", "series", "eventTime", "firstTimestamp")
_ENVELOPE_TIMES = ("timestamp", "@timestamp", "time")
_NOTICES = ("BOOKMARK", "ERROR", "DISCONNECTED")
_DECODER = json.JSONDecoder(strict=False)


class NoEventError(ValueError):
    """The value is whole, and is about something else."""


def events_in(value: object) -> Iterator[Json]:
    """Yields every Event in the value, for `parse_event`. An empty List and a watch's notices yield nothing.

    Any other value with no Event raises `NoEventError`. If a part tells of a failed probe and is no whole Event, that
    raises `ValueError` after the last Event. A damaged envelope can raise any of `values.MALFORMED`.
    """
    strays: list[str] = []
    is_empty = True
    for event in _search(value, None, strays):
        is_empty = False
        yield event
    if is_empty and isinstance(value, dict) and value.get("type") in _NOTICES:
        return
    if strays:
        raise ValueError(strays[0])
    is_empty_list = value == [] or (isinstance(value, dict) and value.get("items", True) in ([], None))
    if is_empty and not is_empty_list:
        raise NoEventError("it is not an Event")


def _search(value: object, sent_at: object, strays: list[str]) -> Iterator[Json]:
    if isinstance(value, str):
        yield from _search_text(value, sent_at, strays)
    elif isinstance(value, list):
        for item in value:
            yield from _search(item, sent_at, strays)
    elif not isinstance(value, dict):
        return
    elif not value.keys().isdisjoint(_SUBJECTS):
        event = value if "involvedObject" in value else _camel_case(value)
        yield event if any(map(event.get, _EVENT_TIMES)) else _with_time(event, sent_at)
    elif "metadata" in value and "spec" in value:
        return  # It is another object of Kubernetes, and no envelope.
    elif "resourceLogs" in value:
        for record in otlp.log_records(value["resourceLogs"]):
            yield from _search(otlp.as_event(record) or record, None, strays)
    else:
        sent_at = next(filter(None, map(value.get, _ENVELOPE_TIMES)), sent_at)
        for key, field in value.items():
            if key != "old_event":  # eventrouter repeats the version before, which it has sent already.
                yield from _search(field, sent_at, strays)


def _search_text(text: str, sent_at: object, strays: list[str]) -> Iterator[Json]:
    """Log shippers keep an exporter's line as a string."""
    if "{" in text and MENTION.search(text):
        try:
            inner, _ = _DECODER.raw_decode(text, text.index("{"))
        except ValueError:
            strays.append("the Event inside it is not valid JSON")
        else:
            yield from _search(inner, sent_at, strays)
    elif _PROBE_MESSAGE.search(text):
        strays.append("it tells of a probe, but has no involvedObject to say whose it is")


def _with_time(event: Json, sent_at: object) -> Json:
    """GKE's exporter can move an Event's time to its envelope."""
    with suppress(*MALFORMED):
        if parse_time(sent_at):
            return event | {"lastTimestamp": sent_at}
    return event


def _camel_case(value: Any) -> Any:
    """Python's client writes `involved_object`, and .NET's writes `InvolvedObject`."""
    if not isinstance(value, dict):
        return value
    return {_camel_key(key): _camel_case(field) for key, field in value.items()}


@lru_cache(maxsize=256)
def _camel_key(key: str) -> str:
    return re.sub(r"_(\w)", lambda found: found[1].upper(), key[:1].lower() + key[1:])
