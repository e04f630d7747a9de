"""Alert rules: which problems page, after how long, and for whom."""

from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from probewatch.alerter.state import Subject
from probewatch.contracts.times import parse_duration
from probewatch.contracts.vocabulary import ProbeKind
from probewatch.errors import ProbewatchError
from probewatch.settings.configuration import merge, unknown_key

Condition = Literal[
    "startup_failed", "liveness_killed", "unready", "never_ready", "flapping", "errored", "stalled", "node_silent",
    "node_not_ready", "unschedulable", "image_pull", "config_error", "volume", "sandbox", "init_failing", "crash_loop",
    "oom_loop",
]  # fmt: skip
# A loop of kills keeps their alert firing, however long the kubelet waits between them.
_ALSO_FIRES = {"startup_loop": "startup_failed", "liveness_loop": "liveness_killed"}
Duration = Annotated[float, Field(ge=0), BeforeValidator(lambda v: parse_duration(v) if isinstance(v, str) else v)]
Patterns = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]

DEFAULTS: dict[str, dict[str, Any]] = {
    # Alertmanager sends no notice of an alert that resolves within its group_wait, so a kill's alert is held open.
    "StartupProbeExhausted": {"when": "startup_failed", "hold": "5m", "severity": "critical"},
    "KilledByLivenessProbe": {"when": "liveness_killed", "hold": "5m", "severity": "critical"},
    "PodUnready": {"when": "unready", "for": "5m", "severity": "critical", "unless_explained": True},
    "PodNeverReady": {"when": "never_ready", "for": "10m", "severity": "critical", "unless_explained": True},
    "ReadinessFlapping": {"when": "flapping", "unless_explained": True},
    "ProbeCannotRun": {"when": "errored", "for": "2m"},
    "ProbeStalled": {"when": "stalled", "for": "2m"},
    "NodeAgentSilent": {"when": "node_silent", "for": "10m", "unless_explained": True},
    # A node reboots in about this time, and its pods are evicted after five minutes.
    "NodeNotReady": {"when": "node_not_ready", "for": "2m", "severity": "critical"},
    # An autoscaler needs minutes to add a node, and a disk to move to another.
    "PodUnschedulable": {"when": "unschedulable", "for": "5m", "severity": "critical"},
    "VolumeMountFailing": {"when": "volume", "for": "5m", "severity": "critical"},
    # The kubelet tries each of these several times in three minutes, so one that passes by itself pages nobody.
    "ImagePullFailing": {"when": "image_pull", "for": "3m", "severity": "critical"},
    "ContainerConfigError": {"when": "config_error", "for": "3m", "severity": "critical"},
    "PodSandboxFailing": {"when": "sandbox", "for": "3m", "severity": "critical"},
    "InitContainerFailing": {"when": "init_failing", "for": "3m", "severity": "critical"},
    "CrashLooping": {"when": "crash_loop", "for": "3m", "severity": "critical"},
    "OutOfMemoryLooping": {"when": "oom_loop", "for": "3m", "severity": "critical"},
}


class Rule(BaseModel):
    model_config = ConfigDict(extra="forbid")

    when: Condition
    wait: Duration = Field(default=0, alias="for")
    hold: Duration = 0
    unless_explained: bool = False
    enabled: bool = True
    severity: str = "warning"
    runbook: str | None = None
    namespaces: Patterns = ["*"]
    except_namespaces: Patterns = []
    workloads: Patterns = ["*"]
    except_workloads: Patterns = []
    probes: list[ProbeKind] = []
    labels: dict[str, Patterns] = {}

    def is_about(self, condition: str) -> bool:
        return self.when in (condition, _ALSO_FIRES.get(condition))

    def covers(self, subject: Subject) -> bool:
        is_pod = bool(subject.workload or subject.pod)
        probe = subject.probe or ("readiness" if is_pod else None)
        labels = dict(subject.labels)
        return (
            _matches(subject.namespace, self.namespaces)
            and not _matches(subject.namespace, self.except_namespaces)
            and _matches(subject.workload, self.workloads)
            and not _matches(subject.workload, self.except_workloads)
            and (not self.probes or probe in self.probes)
            and all(key in labels and _matches(labels[key], wanted) for key, wanted in self.labels.items())
        )


def _matches(value: str | None, patterns: list[str]) -> bool:
    return any(fnmatchcase(value or "", pattern) for pattern in patterns)


def load_rules(overrides: dict[str, dict[str, Any]]) -> dict[str, Rule]:
    rules = {}
    known = [field.alias or name for name, field in Rule.model_fields.items()]
    for name, fields in merge(DEFAULTS, overrides).items():
        if unknown := next((key for key in fields if key not in known), None):
            raise unknown_key(f"rule {name}", unknown, known)
        if "when" not in fields:
            raise unknown_key("rules (a new rule needs `when`)", name, DEFAULTS)
        try:
            rules[name] = Rule.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            raise ProbewatchError(
                f"rule {name}: bad {first['loc'][0]}: {first['msg'].removeprefix('Value error, ')}"
            ) from None
    return {name: rule for name, rule in rules.items() if rule.enabled}
