import pytest

from probewatch.contracts.text import MESSAGE_LIMIT, clean_message, printable
from probewatch.core.failure_classes import classify


def test_long_and_unprintable_text():
    assert len(clean_message("a://b:" * 50_000)) <= MESSAGE_LIMIT
    assert printable("\x1b[2Jé\n\x9b\u202e") == "\\x1b[2Jé\\n\\x9b\\u202e"


@pytest.mark.parametrize(
    ("message", "is_exec", "expected"),
    [
        ("HTTP probe failed with statuscode: 503", False, "http_503"),
        ("dial tcp 10.0.0.1:80: connect: connection refused", None, "refused"),
        ('Get "http://10.0.0.1/": context deadline exceeded (Client.Timeout exceeded)', None, "timeout"),
        ('service unhealthy (responded with "NOT_SERVING")', False, "grpc_not_serving"),
        ('command "check" timed out after 1s', True, "timeout"),
        ("curl: connection refused", True, "exec"),
        ('Get "http://10.0.0.1/": EOF', False, "reset"),
    ],
)
def test_classes(message, is_exec, expected):
    assert classify(message, is_exec) == expected
