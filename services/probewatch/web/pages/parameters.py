"""The parameters of the page's views. Others are ignored, because chat programs add their own to a link."""

from typing import Literal

from pydantic import Field

from probewatch.history.totals import Span
from probewatch.history.writer import HistoryWriter
from probewatch.web.parameters import LabelFilters, Moment, Name, ParameterError

Order = Literal["down", "availability", "degraded", "outages", "unknown", "name"]


class PageFilters(LabelFilters):
    id: Name | None = None
    q: Name | None = None
    span: Span | None = None
    skip: int = Field(default=0, ge=0, le=10**7)
    sort: Order = "down"
    row: int = Field(default=0, ge=0, le=10**7)  # The table of workloads begins here.
    tz: Name | None = None
    # The form of the span sends these, as they were typed in the reader's zone.
    typed: bool = False
    start: Moment | None = None
    end: Moment | None = None

    def only(self, *names: str) -> "PageFilters":
        """A filter that a view does not show must not narrow it unseen."""
        return PageFilters(**self.model_dump(include={"cluster", "since", "until", "tz", *names}))

    def of_one_cluster(self, writer: HistoryWriter, *required: str) -> "PageFilters":
        for name in required:
            if getattr(self, name) is None:
                raise ParameterError(name, "this view needs it")
        if self.cluster is None and len(writer.presents) > 1:
            raise ParameterError("cluster", "this view needs it, as there are several")
        return self.model_copy(update={"cluster": self.cluster or next(iter(writer.presents), "default")})
