"""An alert's labels, which are its identity, and its annotations, which tell a person what to do."""

import re
import shlex
from collections.abc import Callable
from itertools import islice

from probewatch.alerter.problem_table import Problem
from probewatch.alerter.state import Subject
from probewatch.contracts.faults import BY_CONDITION
from probewatch.contracts.text import MESSAGE_LIMIT, printable
from probewatch.contracts.times import rfc3339, to_datetime
from probewatch.core.links import absolute, link, link_to_subject

PODS_NAMED = 10
OVERFLOW = "_other"


def labels(name: str, severity: str, subject: Subject) -> dict[str, str]:
    """A workload's pods share an alert. No text from a probe is among the labels."""
    own = subject._asdict() | {"alertname": name, "severity": severity}
    del own["labels"]
    pod_labels = {_prometheus_name(key): value for key, value in subject.labels}
    return {key: value for key, value in sorted((pod_labels | own).items()) if value}


def overflow_labels(name: str, severity: str, cluster: str) -> dict[str, str]:
    """Those of the one alert that takes the problems of a rule that has too many alerts."""
    return labels(name, severity, Subject(cluster, OVERFLOW, OVERFLOW))


def _prometheus_name(label: str) -> str:
    """Prometheus allows only letters, digits and `_`, forbids a leading digit, and reserves a leading `__`."""
    name = re.sub(r"[^a-zA-Z0-9_]", "_", label)
    return re.sub(r"^(?=\d|__)", "label_", name)


def annotations(
    alert_labels: dict[str, str],
    members: dict[str, Problem],
    runbook_url: str,
    more_about: Callable[[Problem], dict[str, str]],
) -> dict[str, str]:
    """They describe the member that joined or changed last. The work does not grow with the number of members."""
    problem = next(reversed(members.values()))
    trouble = problem.trouble
    fault = BY_CONDITION[problem.condition]
    summary = f"{problem.subject.name} {fault.headline or fault.words}"
    if alert_labels.get("workload") == OVERFLOW:
        summary += f", as are {len(members) - 1} more that have no alert of their own because there are too many"
    elif len(members) > 1:
        summary += f" ({len(members)} pods)"
    message, failures = _last_failure(problem)
    texts = {
        "summary": summary,
        "description": ": ".join(filter(None, [_what_happened(problem), message])),
        "message": message or "",
        "failures": failures,
        "since": rfc3339(to_datetime(trouble.since)),
        "pods": _pod_names(members) if problem.pod else "",
        "explain": shlex.join(_command_for(problem)),
        "runbook": fault.advice,
        "runbook_url": runbook_url,
    } | more_about(problem)
    return {name: printable(text[: 2 * MESSAGE_LIMIT]) for name, text in texts.items() if text}


def _what_happened(problem: Problem) -> str | None:
    """While a probe goes on failing, the count at which it reached its threshold would mislead."""
    trouble = problem.trouble
    if trouble.failures and not trouble.exact and trouble.kind == "never_ready":
        return trouble.evidence or f"container {trouble.container} is not passing its readiness probe"
    said = trouble.description or trouble.evidence
    return None if said and said in BY_CONDITION[trouble.kind].words else said  # The summary has those words.


def _command_for(problem: Problem) -> list[str]:
    subject = problem.subject
    if subject.namespace and not problem.pod:
        return ["probewatch", "status", "-n", subject.namespace, "--cluster", subject.cluster]
    if not (problem.pod or problem.node):
        return ["probewatch", "doctor"]
    target = f"{problem.subject.namespace}/{problem.pod}" if problem.pod else f"node/{problem.node}"
    return ["probewatch", "explain", target, "--cluster", problem.subject.cluster]


def _last_failure(problem: Problem) -> tuple[str | None, str]:
    """Its message, and the number of failures in words. A pod that is unready has its readiness probe's latest."""
    trouble = problem.trouble
    failure = problem.failure
    if failure and failure.message and trouble.reason == "readiness_probe":
        count = max(failure.failures or 0, trouble.failures or 0)
        return failure.message, f"at least {count}" if count else ""
    if not trouble.failures:
        return trouble.message, ""
    return trouble.message, str(trouble.failures) if trouble.exact else f"at least {trouble.failures}"


def link_to_view(page_url: str, alert_labels: dict[str, str]) -> str:
    """The page's view of the alert's workload, pod or node."""
    cluster = alert_labels.get("cluster", "")
    has_a_subject = alert_labels.keys() & {"namespace", "node"}
    if alert_labels.get("workload") == OVERFLOW or not has_a_subject:
        return absolute(page_url, link("", cluster=cluster))
    namespace, workload, pod, node = (alert_labels.get(name) for name in ("namespace", "workload", "pod", "node"))
    return absolute(page_url, link_to_subject(cluster, namespace, workload, pod, node))


def _pod_names(members: dict[str, Problem]) -> str:
    names = ", ".join(sorted(problem.pod or "" for problem in islice(members.values(), PODS_NAMED)))
    if len(members) > PODS_NAMED:
        names += f" and {len(members) - PODS_NAMED} more"
    return names
