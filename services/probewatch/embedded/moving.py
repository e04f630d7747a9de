"""Moves recorded inputs to another time."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from probewatch.contracts.batches import EventReport


def moved(value: Any, seconds: float, name: str = "") -> Any:
    if isinstance(value, float) and value and (name in ("at", "since") or name.endswith("_at")):
        return value + seconds
    if isinstance(value, EventReport):
        return value.model_copy(update={"first": value.first + seconds, "last": value.last + seconds})
    if isinstance(value, Struct):
        return replace(
            value, **{field: moved(getattr(value, field), seconds, field) for field in value.__struct_fields__}
        )
    if isinstance(value, dict):
        return {key: moved(each, seconds) for key, each in value.items()}
    if hasattr(value, "_fields"):
        return type(value)(*(moved(each, seconds, field) for field, each in value._asdict().items()))
    return type(value)(moved(each, seconds) for each in value) if isinstance(value, list | tuple) else value
