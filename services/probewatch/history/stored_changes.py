"""A change as the history stores it: without its defaults, and without the longest fields that have a column.

It is read with msgspec, which does that several times faster than pydantic. The struct is derived from `Change`, so the
two have the same fields, defaults and bounds. It has no methods, so it is only for the history's own work. msgspec is
the stricter of the two, and what it refuses is left to pydantic.
"""

import operator
from datetime import datetime
from functools import reduce
from types import UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

from msgspec import DecodeError, Meta, Struct, defstruct, field, json, structs
from pydantic import AwareDatetime
from pydantic.fields import FieldInfo

from probewatch.contracts.records import Change, Model
from probewatch.contracts.times import LATEST_TIME

_IN_COLUMNS = {name: Change.model_fields[name].default for name in ("id", "pod", "node")}
# This is SQL for a row's change with those put back. One of format 1 has them already, and is left as it is.
WHOLE_CHANGE = "CAST(json_insert(CAST(record AS TEXT), '$.id', id, '$.pod', pod, '$.node', node) AS BLOB)"


class QuickChange(NamedTuple):
    change: Change
    to_store: bytes


def _struct_like(model: type[Model]) -> type[Struct]:
    fields = []
    for name, info in model.model_fields.items():
        options: dict[str, Any] = {"name": info.alias or name}
        if not info.is_required():
            options["default"] = info.get_default(call_default_factory=True)
        fields.append((name, _with_bounds(_type_like(info.annotation), info), field(**options)))
    return defstruct(model.__name__, fields, kw_only=True, omit_defaults=True, gc=False)


def _type_like(annotation: Any) -> Any:
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Annotated:
        return _with_bounds(_type_like(arguments[0]), arguments[1])
    if origin in (Union, UnionType):
        return reduce(operator.or_, map(_type_like, arguments))
    if origin in (dict, tuple):
        return origin[tuple(map(_type_like, arguments))]
    if annotation is AwareDatetime:
        return Annotated[datetime, Meta(tz=True)]
    if isinstance(annotation, type) and issubclass(annotation, Model):
        return _struct_like(annotation)
    return annotation


def _with_bounds(annotation: Any, info: FieldInfo) -> Any:
    names = ("gt", "ge", "lt", "le")
    bounds = {name: getattr(each, name) for each in info.metadata for name in names if hasattr(each, name)}
    return Annotated[annotation, Meta(**bounds)] if bounds else annotation


_DECODER: json.Decoder[Any] = json.Decoder(_struct_like(Change))


def decode_quickly(value: bytes) -> QuickChange | None:
    try:
        change = _DECODER.decode(value)
    except (DecodeError, UnicodeError, RecursionError):
        return None
    if not 0 <= change.time.timestamp() <= LATEST_TIME:
        return None
    return QuickChange(change, json.encode(structs.replace(change, **_IN_COLUMNS)))


def to_store(change: Change) -> bytes:
    return change.encode_briefly(without=set(_IN_COLUMNS))


def decode_stored(record: bytes) -> Change:
    try:
        change: Change = _DECODER.decode(record)
    except (DecodeError, TypeError):
        return Change.model_validate_json(record)
    return change
