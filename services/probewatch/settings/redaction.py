"""What is taken out of a probe's output before it leaves the process that read it."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from probewatch.settings.fields import Concern, setting


def _one_to_a_line(value: object) -> object:
    """A pattern can hold commas and spaces."""
    return [line for line in value.splitlines() if line] if isinstance(value, str) else value


def _compiles(patterns: list[str]) -> list[str]:
    for number, pattern in enumerate(patterns, 1):
        try:
            re.compile(pattern)
        except (re.error, RecursionError, OverflowError) as error:  # The pattern may be the secret, so it is not shown.
            place = getattr(error, "pos", None) or 0
            raise ValueError(f"pattern {number} is not a regular expression: see its character {place + 1}") from None
    return patterns


Patterns = Annotated[list[str], BeforeValidator(_one_to_a_line), AfterValidator(_compiles)]


class RedactionSettings(Concern):
    redact: Patterns = setting([], "More regular expressions to redact, one to a line.", max_length=100)
    drop_probe_output: bool = setting(False, "Keep only the class of a probe's output.")
