"""The parameters that the API and the page take, and the cursors of their pages."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Annotated, Any, TypeVar

import msgspec
from pydantic import BaseModel, ConfigDict, Field, model_validator

from probewatch.contracts.api import MAX_PAGE_SIZE
from probewatch.contracts.records import KINDS
from probewatch.contracts.times import DEFAULT_SPAN, parse_moment
from probewatch.core.availability.units import milliseconds
from probewatch.core.selection import Labels, Selection, parse_labels
from probewatch.errors import ProbewatchError
from probewatch.history.writer import HistoryWriter

T = TypeVar("T", bound=tuple[Any, ...])
Name = Annotated[str, Field(max_length=400)]
Moment = Annotated[str, Field(max_length=64, examples=["2h", "2026-03-04T10:05:00Z"])]
_AFTER_THE_TIME = "."
_NO_CURSOR = "it is not the `next` of a page of this route"


class ParameterError(ProbewatchError):
    def __init__(self, parameter: str, reason: str) -> None:
        super().__init__(f"{parameter}: {reason}")
        self.parameter = parameter


class Filters(BaseModel):
    cluster: Name | None = Field(default=None, description="By default, all.")
    namespace: Name | None = None
    workload: Name | None = Field(default=None, description="KIND/NAME as kubectl takes it, or only the name.")
    node: Name | None = None
    pod: Name | None = None
    since: Moment | None = Field(
        default=None,
        description="A time, or a duration before now. By default 24h before `until`, or a whole recording.",
    )
    until: Moment | None = Field(default=None, description="The same. It is not part of the span.")
    cursor: str | None = Field(default=None, max_length=4000, description="`next` of the page before.")

    @model_validator(mode="before")
    @classmethod
    def _without_empty(cls, values: dict[str, Any]) -> dict[str, Any]:
        """A form sends the fields that were left empty, and a pasted name often has a space around it."""
        stripped = {name: value.strip() if isinstance(value, str) else value for name, value in values.items()}
        return {name: value for name, value in stripped.items() if value != ""}

    def now(self, writer: HistoryWriter) -> float:
        """A cursor begins with the time of its first page, so that a duration means the same span on every page."""
        pinned, has_one, _ = (self.cursor or "").partition(_AFTER_THE_TIME)
        if not has_one:
            return milliseconds(writer.now) / 1000
        if not (pinned.isascii() and pinned.isdecimal() and len(pinned) < 15):
            raise ParameterError("cursor", _NO_CURSOR)
        return int(pinned) / 1000

    def pinned(self, cursor: str | None, writer: HistoryWriter) -> str | None:
        return cursor and f"{milliseconds(self.now(writer))}{_AFTER_THE_TIME}{cursor}"

    def selection(self, writer: HistoryWriter) -> Selection:
        now = self.now(writer)
        since = _moment("since", self.since, now)
        until = _moment("until", self.until, now)
        if since is None:
            since = max(0, (now if until is None else until) - DEFAULT_SPAN) if writer.is_live else 0
        if until is not None and until < since:
            raise ParameterError("until", "it is before `since`")
        return Selection(self.cluster, self.namespace, self.pod, self.workload, self.node, (), since, until)


class LabelFilters(Filters):
    labels: Name | None = Field(
        default=None,
        description="KEY=VALUE pairs, separated by commas, that the workload, its pods or its namespace has now.",
        examples=["team=shop"],
    )

    def selection(self, writer: HistoryWriter) -> Selection:
        return super().selection(writer)._replace(labels=_labels(self.labels))


class PagedFilters(Filters):
    model_config = ConfigDict(extra="forbid")  # A mistyped filter must not give everything.

    limit: int = Field(default=100, ge=1, le=MAX_PAGE_SIZE, description="A page can have fewer and not be the last.")


class WorkloadFilters(PagedFilters, LabelFilters):
    pass


class ChangeFilters(PagedFilters):
    kind: list[Name] = Field(default=[], max_length=40, description="Only these kinds. It can be repeated.")
    of_nodes: bool = Field(
        default=False, description="Only the changes of nodes themselves, with the gaps that reach into the span."
    )

    def selection(self, writer: HistoryWriter) -> Selection:
        kinds = tuple(filter(None, self.kind))
        if not set(kinds) <= set(KINDS):  # A mistyped one must not look like a quiet cluster.
            raise ParameterError("kind", f"there is no such kind. They are {', '.join(KINDS)}")
        return super().selection(writer)._replace(kinds=kinds)


def _moment(parameter: str, text: str | None, now: float) -> float | None:
    try:
        return None if text is None else parse_moment(text, now)
    except ValueError as error:
        raise ParameterError(parameter, str(error)) from None


def _labels(selector: str | None) -> Labels:
    try:
        return parse_labels(selector)
    except ValueError as error:
        raise ParameterError("labels", str(error)) from None


def to_cursor(place: tuple[Any, ...]) -> str:
    return urlsafe_b64encode(msgspec.json.encode(place)).decode().rstrip("=")


def from_cursor(cursor: str | None, shape: type[T]) -> T | None:
    if cursor is None:
        return None
    try:
        place: T = msgspec.json.decode(urlsafe_b64decode(cursor.rpartition(_AFTER_THE_TIME)[2] + "=="), type=shape)
        if all(abs(each) < 2**63 for each in place if isinstance(each, int)):
            return place
    except (ValueError, msgspec.DecodeError):
        pass
    raise ParameterError("cursor", _NO_CURSOR)
