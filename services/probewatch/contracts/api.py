"""The replies of the HTTP API. The commands print from the same ones, whatever they have read."""

from typing import Generic, TypeVar

from pydantic import Field

from probewatch.contracts.records import Model
from probewatch.contracts.times import Timestamp

MAX_PAGE_SIZE = 1000
Item = TypeVar("Item", bound=Model)


class Basis(Model):
    """What an answer rests on. An empty answer means that all is well only if `unsure` is empty too."""

    source: str
    time: Timestamp = Field(description="The answer is true as of this. For a recording, it is the end.")
    pods: int | None = Field(default=None, description="How many were looked at. Problems have it.")
    nodes: int | None = Field(default=None, description="How many those pods are on.")
    workloads: int | None = Field(default=None, description="How many were looked at. Problems and findings have it.")
    unsure: list[str] = Field(default=[], description="Why the answer may not show the present.")
    limits: list[str] = Field(default=[], description="What the source cannot show, or no longer holds.")
    doubts: list[str] = Field(default=[], description="Trouble on which no advice can be given yet.")


class Reply(Model, Generic[Item]):
    """One page of an answer."""

    items: list[Item]
    next: str | None = Field(default=None, description="Give it as `cursor` for the next page. Null on the last.")
    basis: Basis


class Cluster(Model):
    name: str
    pods: int
    nodes: int


class Refusal(Model):
    error: str
    parameter: str | None = Field(default=None, description="The one that is at fault.")
