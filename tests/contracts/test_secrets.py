"""One table for both directions: what must be hidden, and what must still be shown."""

import json

import pytest

from probewatch.contracts.secrets import redact, use_own_patterns
from probewatch.contracts.text import MESSAGE_LIMIT, clean_message
from probewatch.core.failure_classes import classify
from tests.support.secrets import CASES, SECRET

HIDING = [case for case in CASES if SECRET in case.text]


@pytest.mark.parametrize(("text", "wanted"), CASES)
def test_the_secret_goes_and_the_rest_stays(text, wanted):
    assert clean_message(text) == wanted == clean_message(wanted)


@pytest.mark.parametrize("text", [case.text for case in HIDING])
def test_the_secret_goes_wherever_its_text_is_cut_or_quoted(text):
    for padding in range(MESSAGE_LIMIT - len(text), MESSAGE_LIMIT, 7):
        assert SECRET[:4] not in clean_message("x" * padding + " " + text)
    assert SECRET not in clean_message(json.dumps({"status": "DOWN", "error": text}))


@pytest.mark.parametrize("form", ['command timed out: "{}" timed out after 1s', 'command "{}" timed out'])
def test_a_long_script_that_timed_out_is_cut_and_is_still_a_timeout(form):
    cleaned = clean_message(form.format(f"bash -ec check {SECRET}\\n" + "echo more\\n" * 900))
    assert (SECRET in cleaned, "bash -ec check" in cleaned, classify(cleaned)) == (False, True, "timeout")


def test_an_operators_own_patterns():
    use_own_patterns([r"ACME-\d{4,}", r"tenant (?P<secret>\w+)", r"red|x*"])
    try:
        once = redact("ACME-12345 and ACME-1 of tenant blue")
        assert once == "[redacted] and ACME-1 of tenant [redacted]" == redact(once)
    finally:
        use_own_patterns([])
