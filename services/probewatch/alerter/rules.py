"""Alert rules: which problems page, after how long, and for whom."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PrivateAttr, ValidationError

from probewatch.alerter.state import Subject
from probewatch.contracts.faults import BY_CONDITION, FAULTS
from probewatch.contracts.times import parse_duration
from probewatch.contracts.vocabulary import Impact, ProbeKind
from probewatch.errors import ProbewatchError
from probewatch.settings.configuration import merge, unknown_key

M = TypeVar("M", bound=BaseModel)
EVERY_RULE = "*"
FOR_EVERY_RULE = ("except_namespaces", "except_workloads", "except_labels", "by_impact")

DEFAULTS: dict[str, dict[str, Any]] = {
    fault.alert: {
        "when": fault.condition,
        "for": fault.wait,
        "hold": fault.hold,
        "severity": fault.severity,
        "unless_explained": fault.unless_explained,
        "by_impact": fault.severity == "critical" and fault.condition != "blind",
    }
    for fault in FAULTS
    if fault.alert
}
CONDITIONS = [fault.condition for fault in FAULTS if fault.alert and fault.condition]


def _known_condition(name: str) -> str:
    if name not in CONDITIONS:
        raise ValueError(f"it must be one of {', '.join(CONDITIONS)}")
    return name


def _fits_a_namespace(pattern: str) -> str:
    if re.search(r"[^a-z0-9*?-]", re.sub(r"\[.+?\]", "?", pattern)):
        raise ValueError(f"{pattern!r} can match no namespace, as those have only small letters, digits and dashes")
    return pattern


def _fits_a_workload(pattern: str) -> str:
    """The empty pattern stands for a node, and for a pod that has no workload."""
    plain = re.sub(r"\[.+?\]", "?", pattern)
    parts = plain.split("/")
    has_enough_parts = len(parts) > 1 or bool(re.search(r"[*?]", plain))
    begins_with_a_kind = re.match(r"[A-Z*?]", parts[-2] if len(parts) > 1 else plain)
    if pattern and not (has_enough_parts and len(parts) <= 3 and begins_with_a_kind and " " not in plain):
        raise ValueError(f"{pattern!r} can match no workload. Write Deployment/web, */web or shop/Deployment/web")
    return pattern


def as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


Duration = Annotated[float, Field(ge=0), BeforeValidator(lambda v: parse_duration(v) if isinstance(v, str) else v)]
Patterns = Annotated[list[str], BeforeValidator(as_list)]
Namespaces = Annotated[list[Annotated[str, AfterValidator(_fits_a_namespace)]], BeforeValidator(as_list)]
Workloads = Annotated[list[Annotated[str, AfterValidator(_fits_a_workload)]], BeforeValidator(as_list)]


class Exceptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    except_namespaces: Namespaces = []
    except_workloads: Workloads = []
    except_labels: dict[str, Patterns] = {}

    def leave_out(self, subject: Subject) -> bool:
        labels = dict(subject.labels)
        return (
            _matches(subject.namespace, self.except_namespaces)
            or _is_among(subject, self.except_workloads)
            or any(key in labels and _matches(labels[key], values) for key, values in self.except_labels.items())
        )


class Selector(Exceptions):
    """Rules and routes choose their workloads in the same way."""

    namespaces: Namespaces = ["*"]
    workloads: Workloads = ["*"]
    labels: dict[str, Patterns] = {}

    def covers(self, subject: Subject) -> bool:
        labels = dict(subject.labels)
        return (
            _matches(subject.namespace, self.namespaces)
            and _is_among(subject, self.workloads)
            and all(key in labels and _matches(labels[key], values) for key, values in self.labels.items())
            and not self.leave_out(subject)
        )


class Rule(Selector):
    when: Annotated[str, AfterValidator(_known_condition)]
    wait: Duration = Field(default=0, alias="for")
    hold: Duration = 0
    unless_explained: bool = False
    enabled: bool = True
    severity: str = "warning"
    by_impact: bool = False
    impact: Annotated[list[Impact], BeforeValidator(as_list)] = []
    runbook: str | None = None
    probes: list[ProbeKind] = []
    _own_keys: frozenset[str] = PrivateAttr(default=frozenset())
    _of_every_rule: Exceptions = PrivateAttr(default_factory=Exceptions)

    def place(self, own_keys: frozenset[str], of_every_rule: Exceptions) -> None:
        """`own_keys` are those that the user has set, which stand whatever the impact."""
        self._own_keys = own_keys
        self._of_every_rule = of_every_rule

    def sets_by_impact(self, key: str) -> bool:
        return self.by_impact and key not in self._own_keys

    def is_about(self, condition: str) -> bool:
        fault = BY_CONDITION.get(condition)
        return self.when == condition or (fault is not None and self.when == fault.also_fires)

    def covers(self, subject: Subject) -> bool:
        is_pod = bool(subject.workload or subject.pod)
        probe = subject.probe or ("readiness" if is_pod else None)
        is_left_out = subject.namespace is not None and self._of_every_rule.leave_out(subject)
        return super().covers(subject) and (not self.probes or probe in self.probes) and not is_left_out


def _matches(value: str | None, patterns: list[str]) -> bool:
    return any(fnmatchcase(value or "", pattern) for pattern in patterns)


def _is_among(subject: Subject, patterns: list[str]) -> bool:
    for pattern in patterns:
        if pattern.count("/") == 2:
            name = subject.workload_key
        else:
            name = f"Pod/{subject.pod}" if subject.pod and pattern.startswith("Pod/") else subject.workload
        if fnmatchcase(name or "", pattern):
            return True
    return False


def validated(model: type[M], fields: Mapping[str, Any], where: str) -> M:
    known = [field.alias or name for name, field in model.model_fields.items()]
    if unknown := next((key for key in fields if key not in known), None):
        raise unknown_key(where, unknown, known)
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise ProbewatchError(f"{where}: bad {first['loc'][0]}: {first['msg'].removeprefix('Value error, ')}") from None


def load_rules(overrides: dict[str, dict[str, Any]]) -> dict[str, Rule]:
    overrides = dict(overrides)
    shared = dict(overrides.pop(EVERY_RULE, {}))
    if unknown := next((key for key in shared if key not in FOR_EVERY_RULE), None):
        raise unknown_key(f"rule {EVERY_RULE}, which takes only {', '.join(FOR_EVERY_RULE)}", unknown, FOR_EVERY_RULE)
    follows_impact = shared.pop("by_impact", True)
    if not isinstance(follows_impact, bool):
        raise ProbewatchError(f"rule {EVERY_RULE}: bad by_impact: it must be true or false")
    exceptions = validated(Exceptions, shared, f"rule {EVERY_RULE}")
    defaults = {name: each | {"by_impact": each["by_impact"] and follows_impact} for name, each in DEFAULTS.items()}
    rules = {}
    for name, fields in merge(defaults, overrides).items():
        if "when" not in fields:
            raise unknown_key("rules (a new rule needs `when`)", name, DEFAULTS)
        rules[name] = validated(Rule, fields, f"rule {name}")
        rules[name].place(frozenset(overrides.get(name, ())), exceptions)
    return {name: rule for name, rule in rules.items() if rule.enabled}
