"""Decodes `otlp_proto`, the encoding in which the OpenTelemetry Collector writes logs to Kafka by default."""

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

from probewatch.sources.values import Json

MAX_BYTES = 8 * 1024 * 1024
_RESOURCE_LOGS_TAG = b"\x0a"


def otlp_json_of(value: bytes) -> Json | None:
    """The value that `otlp_json` would have given, or None if these are no OTLP logs.

    Trace and span IDs differ: they are in base64, where OTLP JSON has hex. Events have none.
    Try JSON first, because the byte with which these logs begin is also a newline.
    """
    if not value.startswith(_RESOURCE_LOGS_TAG):
        return None
    if len(value) > MAX_BYTES:
        raise ValueError(f"its {len(value)} bytes are more than the limit of {MAX_BYTES} for OTLP logs")
    try:
        return json_format.MessageToDict(LogsData.FromString(value), use_integers_for_enums=True)
    except DecodeError:
        return None
