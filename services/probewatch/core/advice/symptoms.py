"""What a failure's words say about how the probe is aimed. A fact keeps this, and not the words."""

import re

from probewatch.core.advice.history import FAILURES, SAID, ContainerHistory
from probewatch.core.failure_classes import classify

CLOSED = "refused"
# The first that fits wins. Any other failure has its class as its symptom.
_WORDINGS = {
    "plain_server": re.compile(r"server gave HTTP response to HTTPS client"),
    "tls_server": re.compile(r'malformed HTTP [a-z ]+"\\x15\\x03'),  # That is a TLS alert.
    "http2_server": re.compile(r'malformed HTTP [a-z ]+"(?:\\x00\\x00|\\x00\\x04)'),  # That is a frame of HTTP/2.
    "other_protocol": re.compile(r"malformed HTTP |first record does not look like a TLS handshake|server preface"),
    "no_health_service": re.compile(r"does not implement the grpc health protocol|code = Unimplemented"),
    "unknown_service": re.compile(r'code = NotFound|responded with "SERVICE_UNKNOWN"'),
    # The kubelet's gRPC client keeps trying a port that is closed, or that speaks something else, until its time is up.
    CLOSED: re.compile(r"^timeout: failed to connect service"),
}
_OF_ANY_PROBE = {
    "no_such_port": re.compile(r'^strconv\.Atoi: parsing "|^port \S+ not found'),
    "no_such_command": re.compile(
        r"exec(?: failed)?: .*(?:executable file not found|no such file or directory)|executable file `.*` not found"
        r"|^(?:/\S*/)?(?:ba|da|a)?sh: (?:(?:line )?\d+: )?(?:exec: )?[^\s:]+: (?:command )?not found"
    ),
}
_SILENCES = (CLOSED, "timeout", "reset")  # A container also gives these while it starts or is stopped.


def symptom_of(message: str | None, failure_class: str | None) -> str | None:
    if not message:
        return failure_class
    wordings = _OF_ANY_PROBE if failure_class == "exec" else _OF_ANY_PROBE | _WORDINGS
    found = (symptom for symptom, wording in wordings.items() if wording.search(message))
    return next(found, None) or failure_class or classify(message)


def lasting_symptom(history: ContainerHistory, probe: str) -> str | None:
    """How the probe fails once the container is up. It is None if the pods disagree."""
    by_pod: dict[str, list[str]] = {}
    for fact in history.select(*FAILURES, "errored", SAID, probe=probe):
        if symptom := fact.symptom or fact.failure_class:
            by_pod.setdefault(fact.pod, []).append(symptom)
    found = {_lasting(symptoms) for symptoms in by_pod.values()}
    if len(found) > 1:
        found.discard(CLOSED)
    return found.pop() if len(found) == 1 else None


def _lasting(symptoms: list[str]) -> str:
    answers = [each for each in symptoms if each not in _SILENCES]
    return (answers or symptoms)[-1]
