"""The parameters of the page's views. Others are ignored, because chat programs add their own to a link."""

from pydantic import Field

from probewatch.history.totals import Span
from probewatch.history.writer import HistoryWriter
from probewatch.web.parameters import LabelFilters, Name, ParameterError


class PageFilters(LabelFilters):
    id: Name | None = None
    q: Name | None = None
    span: Span = "day"
    skip: int = Field(default=0, ge=0, le=10**7)

    def only(self, *names: str) -> "PageFilters":
        """A filter that a view does not show must not narrow it unseen."""
        return PageFilters(**self.model_dump(include={"cluster", *names}))

    def of_one_cluster(self, writer: HistoryWriter, *required: str) -> "PageFilters":
        for name in required:
            if getattr(self, name) is None:
                raise ParameterError(name, "this view needs it")
        if self.cluster is None and len(writer.presents) > 1:
            raise ParameterError("cluster", "this view needs it, as there are several")
        return self.model_copy(update={"cluster": self.cluster or next(iter(writer.presents), "default")})
