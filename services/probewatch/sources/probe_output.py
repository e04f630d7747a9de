"""Decides what is kept of a probe's output. The settings hold for the whole process, so no reader lacks them."""

from probewatch.contracts.secrets import use_own_patterns
from probewatch.contracts.text import clean_message
from probewatch.core.failure_classes import only_its_class
from probewatch.settings import Settings

_drops_output = False


def use_settings(settings: Settings) -> None:
    global _drops_output
    _drops_output = settings.drop_probe_output
    use_own_patterns(settings.redact)


def clean_output(output: str) -> str:
    cleaned = clean_message(output)
    return only_its_class(cleaned) if _drops_output and cleaned else cleaned
