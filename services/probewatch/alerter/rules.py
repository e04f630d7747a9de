"""Alert rules: which problems page, after how long, and for whom."""

from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from probewatch.alerter.state import Subject
from probewatch.contracts.faults import BY_CONDITION, FAULTS
from probewatch.contracts.times import parse_duration
from probewatch.contracts.vocabulary import ProbeKind
from probewatch.errors import ProbewatchError
from probewatch.settings.configuration import merge, unknown_key

Duration = Annotated[float, Field(ge=0), BeforeValidator(lambda v: parse_duration(v) if isinstance(v, str) else v)]
Patterns = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]

DEFAULTS: dict[str, dict[str, Any]] = {
    fault.alert: {
        "when": fault.condition,
        "for": fault.wait,
        "hold": fault.hold,
        "severity": fault.severity,
        "unless_explained": fault.unless_explained,
    }
    for fault in FAULTS
    if fault.alert
}
CONDITIONS = [fault.condition for fault in FAULTS if fault.alert and fault.condition]


def _known_condition(name: str) -> str:
    if name not in CONDITIONS:
        raise ValueError(f"it must be one of {', '.join(CONDITIONS)}")
    return name


class Rule(BaseModel):
    model_config = ConfigDict(extra="forbid")

    when: Annotated[str, AfterValidator(_known_condition)]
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
        fault = BY_CONDITION.get(condition)
        return self.when == condition or (fault is not None and self.when == fault.also_fires)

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
