"""An alert's labels, which are its identity, and its annotations, which tell a person what to do."""

import re
import shlex
from collections.abc import Callable
from itertools import islice

from probewatch.alerter.rules import Rule
from probewatch.alerter.state import Problem, Subject
from probewatch.contracts.records import Change
from probewatch.contracts.text import MESSAGE_LIMIT, printable
from probewatch.contracts.times import rfc3339, to_datetime
from probewatch.contracts.wording import REASON_WORDS, describe
from probewatch.core.links import absolute, link, link_to_subject
from probewatch.core.problems.conditions import BLOCKED

PODS_NAMED = 10
OVERFLOW = "_other"
_HEADLINES = {
    "startup_failed": "used up its startup probe's threshold",
    "liveness_killed": "was killed by its liveness probe",
    "unready": "is not ready",
    "never_ready": "has never become ready",
    "flapping": "keeps changing its readiness",
    "errored": "has a probe that cannot run",
    "stalled": "has a probe that is no longer called",
    "node_silent": "has an agent that stopped reporting",
    "node_not_ready": "is not ready",
} | {kind: REASON_WORDS[reason] for reason, kind in BLOCKED.items()}
_ADVICE = {
    "startup_failed": "The container was killed before it started. If it is only slow, raise failureThreshold.",
    "liveness_killed": "A timeout suggests load or a deadlock. A refusal means that the server had stopped listening.",
    "unready": "The description says what keeps the pod unready. It gets no traffic from its Services meanwhile.",
    "never_ready": "Check the readiness probe's path and port, and what the application waits for.",
    "flapping": "The pod keeps leaving its Services. Look for a probe that times out under load.",
    "errored": "The kubelet ignores this probe. Most often its command is not in the image.",
    "stalled": "The kubelet no longer calls this probe. Look at the node's container runtime.",
    "node_silent": "The node is down, or its agent is, or it cannot reach Kafka. Run `probewatch doctor`.",
    "node_not_ready": "Look at the machine and its kubelet. A workload pages too only if it has no ready pod left.",
    "unschedulable": "The description is the scheduler's. Lower the requests, mend the selectors, or add a node.",
    "image_pull": "Check the image's name and tag, the registry, and the pod's imagePullSecrets.",
    "config_error": "The description names what is wrong. Most often a Secret, a ConfigMap or a key is missing.",
    "volume": "The description names the volume. Create what it refers to, or look at its storage driver.",
    "sandbox": "Look at the node's network plugin and container runtime. The node may be out of addresses.",
    "init_failing": "Read the init container's last output with `kubectl logs --previous`.",
    "crash_loop": "Read the container's last output with `kubectl logs --previous`. If it is new, roll it back.",
    "oom_loop": "Raise the container's memory limit, or find what uses the memory.",
    "startup_loop": "Each start is killed. If it is only slow, raise failureThreshold. `probewatch advise` can tell.",
    "liveness_loop": "Each start is killed. `probewatch advise` tells a slow start from a wrong port or path.",
}


def labels(name: str, rule: Rule, subject: Subject) -> dict[str, str]:
    """A workload's pods share an alert. No text from a probe is among the labels."""
    own = subject._asdict() | {"alertname": name, "severity": rule.severity}
    del own["labels"]
    pod_labels = {_prometheus_name(key): value for key, value in subject.labels}
    return {key: value for key, value in sorted((pod_labels | own).items()) if value}


def overflow_labels(name: str, rule: Rule, cluster: str) -> dict[str, str]:
    """Those of the one alert that takes the problems of a rule that has too many alerts."""
    return labels(name, rule, Subject(cluster, OVERFLOW, OVERFLOW, None, None, None, None, ()))


def _prometheus_name(label: str) -> str:
    """Prometheus allows only letters, digits and `_`, forbids a leading digit, and reserves a leading `__`."""
    name = re.sub(r"[^a-zA-Z0-9_]", "_", label)
    return re.sub(r"^(?=\d|__)", "label_", name)


def annotations(
    alert_labels: dict[str, str],
    members: dict[str, Problem],
    runbook_url: str,
    more_about: Callable[[Change], dict[str, str]],
) -> dict[str, str]:
    """They describe the member that joined or changed last. The work does not grow with the number of members."""
    problem = next(reversed(members.values()))
    change = problem.change
    if problem.ended_at is None and problem.condition in ("unready", "never_ready", "flapping"):
        change.exact = False  # The probe goes on failing, and no change counts those failures until it passes.
    subject = f"{change.namespace}/{change.workload or change.pod}" if change.pod else f"Node {change.node}"
    summary = f"{subject} {_HEADLINES[problem.condition]}"
    if alert_labels.get("workload") == OVERFLOW:
        summary += f", as are {len(members) - 1} more that have no alert of their own because there are too many"
    elif len(members) > 1:
        summary += f" ({len(members)} pods)"
    description = describe(change)
    if change.message and change.message not in description:
        description = ": ".join(filter(None, [description, change.message]))
    failures = ""
    if change.failures:
        failures = str(change.failures) if change.exact else f"at least {change.failures}"
    target = f"{change.namespace}/{change.pod}" if change.pod else f"node/{change.node}"
    explain = ["probewatch", "explain", target, "--cluster", change.cluster]
    texts = {
        "summary": summary,
        "description": description,
        "message": change.message or "",
        "failures": failures,
        "since": rfc3339(to_datetime(max(0, problem.began_at))),
        "pods": _pod_names(members) if change.pod else "",
        "explain": shlex.join(explain),
        "runbook": _ADVICE[problem.condition],
        "runbook_url": runbook_url,
    } | more_about(change)
    return {name: printable(text[: 2 * MESSAGE_LIMIT]) for name, text in texts.items() if text}


def link_to_view(page_url: str, alert_labels: dict[str, str]) -> str:
    """The page's view of the alert's workload, pod or node."""
    cluster = alert_labels.get("cluster", "")
    if alert_labels.get("workload") == OVERFLOW:
        return absolute(page_url, link("", cluster=cluster))
    namespace, workload, pod, node = (alert_labels.get(name) for name in ("namespace", "workload", "pod", "node"))
    return absolute(page_url, link_to_subject(cluster, namespace, workload, pod, node))


def _pod_names(members: dict[str, Problem]) -> str:
    names = ", ".join(sorted(problem.place.pod or "" for problem in islice(members.values(), PODS_NAMED)))
    if len(members) > PODS_NAMED:
        names += f" and {len(members) - PODS_NAMED} more"
    return names
