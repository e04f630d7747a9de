"""Takes the secrets out of what a recording keeps, and leaves each line's syntax as the kubelet wrote it.

A value is unquoted first, because a pattern that fits a text may not fit it once it is escaped.
"""

import json
import re

from probewatch.contracts.secrets import REDACTED, redact
from probewatch.sources.api_server.events import PROBE_MESSAGE
from probewatch.sources.kubelet_log.klog import HEADER, PAIR, value_of
from probewatch.sources.probe_output import clean_output

# An operator's pattern must not change what a line is about.
_NAMES = {
    "msg",
    "pod",
    "podUID",
    "containerName",
    "containerID",
    "probeType",
    "probeResult",
    "probe",
    "status",
    "event",
}
# The kubelet logs a probe's command when the runtime fails to run it, and at --v=4 its command and headers each time.
_COMMANDS = ("cmd", "execCommand", "headers")
_STRUCTURED_MESSAGE = re.compile(r'"[^"\n]*"')


def redacted_object(value: object, key: str = "") -> object:
    """For what the API server gives."""
    if isinstance(value, dict):
        return {name: redacted_object(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [redacted_object(each) for each in value]
    return _redacted_message(value) if isinstance(value, str) and key in ("message", "note") else value


def redacted_entry(entry: str) -> str:
    """For an entry of the kubelet's log."""
    if entry.startswith("{"):
        fields = json.loads(entry)
        message = fields.get("msg")
        cleaned = {key: _redacted_field(message, key, each) for key, each in fields.items()}
        if isinstance(message, str) and not message.startswith(("Probe ", "SyncLoop")):
            cleaned["msg"] = _redacted_message(message)
        return json.dumps(cleaned, separators=(",", ":"))
    header = HEADER.match(entry)
    start = header.end() if header else 0
    quoted = _STRUCTURED_MESSAGE.match(entry, start)
    if quoted is None:
        return entry[:start] + _redacted_message(entry[start:])
    pieces = [entry[: quoted.end()]]
    at = quoted.end()
    for pair in PAIR.finditer(entry, at):
        pieces.append(redact(entry[at : pair.start()]))
        if pair[1] in _COMMANDS:  # Old kubelets do not quote its words, so it is not known where it ends.
            return "".join([*pieces, f' {pair[1]}="{REDACTED}"'])
        pieces.append(f" {pair[1]}={_redacted_text_field(quoted[0][1:-1], pair[1], pair[2])}")
        at = pair.end()
    return "".join([*pieces, redact(entry[at:])])


def _redacted_text_field(message: str, key: str, raw: str) -> str:
    if key in _NAMES:
        return raw
    if not raw.startswith(('"', "<\n")):
        return redact(raw)
    value = value_of(raw)
    cleaned = _redacted_field(message, key, value)
    return raw if cleaned == value else json.dumps(cleaned, ensure_ascii=False)


def _redacted_field(message: object, key: str, value: object) -> object:
    if key in _COMMANDS:
        return REDACTED
    if key in _NAMES:
        return value
    if isinstance(value, dict):
        return {name: _redacted_field(message, name, each) for name, each in value.items()}
    if isinstance(value, list):
        return [_redacted_field(message, key, each) for each in value]
    if not isinstance(value, str):
        return value
    is_output = key == "output" or (message, key) == ("Probe errored", "err")
    return clean_output(value) if is_output else _redacted_message(value)


def _redacted_message(message: str) -> str:
    found = PROBE_MESSAGE.search(message)
    if found is None:
        return redact(message)
    return redact(message[: found.start()]) + found[0] + clean_output(message[found.end() :])
