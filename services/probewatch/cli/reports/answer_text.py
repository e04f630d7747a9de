"""What the reports of `status`, `incidents` and `advise` share."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from rich.text import Text

from probewatch.cli.reports.printing import console, warn
from probewatch.contracts.answers import LastChange
from probewatch.contracts.api import Basis
from probewatch.contracts.text import printable
from probewatch.contracts.wording import change_in_words, rollback_in_words

MOST_SHOWN = 50
T = TypeVar("T")


def line(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


def print_lines(lines: Iterable[Text]) -> None:
    screen = console()
    for each in lines:
        screen.print(each, soft_wrap=True)


def change_lines(change: LastChange | None, trouble_since: float | None = None) -> list[Text]:
    if change is None:
        return []
    lines = [line(f"  Changed at {change_in_words(change, trouble_since)}")]
    if change.rollback_command:
        lines.append(line(f"  Roll back: {rollback_in_words(change)}", "dim"))
    return lines


def remark_lines(basis: Basis) -> list[Text]:
    unsure = [line(f"Unsure: {each}", "yellow") for each in basis.unsure]
    return [*unsure, *(line(each, "dim") for each in basis.limits)]


def report_lines(
    heading: str, records: Sequence[T], lines_of: Callable[[T], list[Text]], remarks: list[Text]
) -> list[Text]:
    """The heading, a paragraph for each of the first records, and then the remarks."""
    lines = [line(heading, "bold")]
    for record in records[:MOST_SHOWN]:
        lines += [line(""), *lines_of(record)]
    if len(records) > MOST_SHOWN:
        left_out = f"{len(records) - MOST_SHOWN} more are not shown. Narrow it with -n, or use --output json."
        remarks = [line(left_out), *remarks]
    if records and remarks:
        lines.append(line(""))
    return lines + remarks


def warn_of(remarks: Iterable[str]) -> None:
    """Programs read the standard output, so what is meant for a person goes beside it."""
    for each in remarks:
        warn(each)
