"""A short, stable name for the way a probe failed."""

import re

MAX_CLASSES = 8

_HTTP = re.compile(r"HTTP probe failed with statuscode: (\d{3})")
_GRPC = re.compile(r'service unhealthy \(responded with "(\w{1,32})"\)|error: health rpc probe failed:.*?code = (\w+)')
_EXEC_TIMEOUT = re.compile(r'command (?:".*" )?timed out', re.DOTALL)
_NETWORK = re.compile(r'Get "?https?://|(?:dial|read|write) tcp|timeout: |error: |context deadline exceeded')
_TIMEOUT = re.compile(r"deadline exceeded|i/o timeout|Client\.Timeout|handshake timeout|timed out|^timeout")
_URL = re.compile(r'"?https?://\S*')
# These are Go's wordings on Linux and on Windows. The first that fits wins, so no route to the resolver is `dns`.
_NETWORK_CLASSES = {
    "refused": re.compile(r"actively refused it"),
    "timeout": re.compile(r"did not properly respond after a period of time"),
    "dns": re.compile(r"\blookup [^\s:]+(?: on \S+)?: |no such host|No such host is known"),
    "unreachable": re.compile(
        r"no route to host|(?:network|host) is (?:unreachable|down)|an unreachable (?:host|network)"
    ),
    "tls": re.compile(r"\btls: |\bx509: |server gave HTTP response to HTTPS client"),
    "reset": re.compile(
        r"connection reset|broken pipe|\bEOF\b|server closed idle connection|connection abort"
        r"|connection was (?:forcibly closed|aborted)"
    ),
}
DROPPED = "[output dropped]"
_WORDS_OF_CLASS = {
    "refused": "connection refused",
    "timeout": "timed out",
    "dns": "no such host",
    "unreachable": "connect: no route to host",
    "tls": "tls: failed",
    "reset": "connection reset",
}


def classify(message: str, is_exec: bool | None = None) -> str:
    """A command's own output is never interpreted: it may quote any error of its own."""
    if _EXEC_TIMEOUT.match(message):
        return "timeout"
    if is_exec:
        return "exec"
    if found := _HTTP.match(message):
        return f"http_{found[1]}"
    if found := _GRPC.match(message):
        return f"grpc_{(found[1] or found[2]).lower()[:32]}"
    if is_exec is None and not _NETWORK.match(message):
        return "other"
    if "connection refused" in message:
        return "refused"
    if _TIMEOUT.search(message):
        return "timeout"
    error = _URL.sub("", message)  # A probe's path can hold any word.
    return next((name for name, wording in _NETWORK_CLASSES.items() if wording.search(error)), "other")


def only_its_class(message: str) -> str:
    """Fixed words that have the same class as the message, whatever kind of probe it is from."""
    if _EXEC_TIMEOUT.match(message):
        return f"command timed out {DROPPED}"
    name = classify(message, is_exec=False)
    if name.startswith("http_"):
        return f"HTTP probe failed with statuscode: {name.removeprefix('http_')} {DROPPED}"
    if name.startswith("grpc_"):
        return f'service unhealthy (responded with "{name.removeprefix("grpc_").upper()}") {DROPPED}'
    if name == "other":
        return DROPPED
    return f"{'error: ' if _NETWORK.match(message) else ''}{_WORDS_OF_CLASS[name]} {DROPPED}"


def count_class(classes: dict[str, int], name: str, failures: int) -> None:
    if name not in classes and len(classes) >= MAX_CLASSES:
        name = "other"
    classes[name] = classes.get(name, 0) + failures
