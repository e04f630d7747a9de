import pytest

from probewatch.contracts.text import MESSAGE_LIMIT, clean_message, printable
from probewatch.core.failure_classes import classify


@pytest.mark.parametrize(
    "message",
    [
        "cannot reach postgres://shop:hunter2x@db:5432/shop",
        "redis://:hunter2x@cache",
        "amqp://user:p@ss/hunter2x@broker",
        "user:hunter2x@tcp(db:3306)/shop",
        'Get "http://10.0.0.1/health?x=1&access_token=hunter2x": EOF',
        "http://h/?X-Amz-Signature=hunter2x&sig=hunter2x&apiKey=hunter2x",
        "Authorization: Bearer hunter2x",
        "authorization: Basic hunter2x",
        "sent bearer hunter2x",
        '{"password": "a hunter2x"}',
        "host=db password=hunter2x sslmode=off",
        "x" * (MESSAGE_LIMIT - 25) + " mysql://root:hunter2x-and-more-of-it@db",
    ],
)
def test_credentials_are_redacted(message):
    assert "hunter2" not in clean_message(message)


@pytest.mark.parametrize(
    "message",
    [
        'Get "http://10.0.0.1:8080/@me?verbose=1": dial tcp [2001:db8::7]:8080: connect: connection refused',
        "token expired",
    ],
)
def test_ordinary_output_is_left_alone(message):
    assert clean_message(message) == message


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
