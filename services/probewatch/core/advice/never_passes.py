"""The finding about a probe that no replica has passed.

Its symptom chooses a rule of `wrong_aims`. The container's other probes, its declared ports and the revision before
then say how sure that is, and what is safe to change.
"""

from probewatch.contracts.records import ProbeSettings
from probewatch.contracts.vocabulary import PROBE_KINDS
from probewatch.core.advice.history import Advice
from probewatch.core.advice.origin import Origin
from probewatch.core.advice.passes import Passes, Patience
from probewatch.core.advice.symptoms import CLOSED, lasting_symptom
from probewatch.core.advice.wrong_aims import RULES, Case, Diagnosis, Fields, Sibling, aimed_like


def never_passes(passes: Passes, origin: Origin) -> Advice | None:
    """A probe that kills comes first, since it also keeps the readiness probe from passing."""
    kinds = ("startup", "liveness", "readiness")
    found = {kind: diagnosis for kind in kinds if (diagnosis := _diagnose(passes, origin, kind))}
    if not found:
        return None
    (kind, lead), *others = found.items()
    evidence = [*lead.evidence, *(f"It also {each.summary}." for _, each in others)]
    changes = {kind: each.fields for kind, each in found.items() if each.fields}
    if lead.fields is None:
        return Advice("never_passes", kind, lead.summary, evidence, None, lead.backtest)
    changes = dict.fromkeys(_with_the_same_aim(passes, kind), lead.fields) | changes
    change = {f"{kind}Probe": fields for kind, fields in changes.items()}
    return Advice("never_passes", kind, lead.summary, evidence, change, lead.backtest)


def _diagnose(passes: Passes, origin: Origin, kind: str) -> Diagnosis | None:
    history = passes.history
    probe = history.probe(kind)
    symptom = lasting_symptom(history, kind)
    if symptom is None or passes.has_passed(kind):
        return None
    if probe is None:
        return _from_words_alone(passes, kind, symptom)
    is_of_the_mesh = origin.is_behind_a_mesh and symptom == "http_500"
    rule = RULES.get(CLOSED if is_of_the_mesh else symptom)
    is_remote = kind in history.declared.probes_with_host  # The pod's ports and probes say nothing of another host.
    if rule is None or (is_remote and symptom == CLOSED):
        return None
    case = Case(history, kind, probe, symptom, [] if is_remote else _siblings(passes, kind))
    diagnosis = rule(case)
    if diagnosis and is_of_the_mesh:
        diagnosis = _behind_a_mesh(diagnosis, kind)
    elif diagnosis and origin.earlier_probes is not None and not is_remote:
        diagnosis = _beside_the_revision_before(diagnosis, case, origin.earlier_probes.get(kind))
    tried = passes.tried(kind, diagnosis.patience) if diagnosis else None
    return diagnosis._replace(evidence=[tried, *diagnosis.evidence]) if diagnosis and tried else None


def _from_words_alone(passes: Passes, kind: str, symptom: str) -> Diagnosis | None:
    """An Event does not have the probe's settings. Then only words that leave no doubt count, and give no patch."""
    rule = RULES.get(symptom)
    diagnosis = rule(Case(passes.history, kind, ProbeSettings(), symptom, [])) if rule else None
    if diagnosis is None or diagnosis.patience is not Patience.NONE:
        return None
    return Diagnosis(diagnosis.summary, diagnosis.evidence, Patience.NONE)


def _siblings(passes: Passes, failing: str) -> list[Sibling]:
    """Those that are proven come first."""
    history = passes.history
    found = []
    for kind in PROBE_KINDS:
        probe = history.probe(kind)
        if probe is None or kind == failing or kind in history.declared.probes_with_host:
            continue
        is_proven = passes.has_passed(kind)
        if is_proven or passes.has_never_failed(kind):
            found.append(Sibling(kind, probe, history.number_of(probe.port), is_proven))
    return sorted(found, key=lambda each: not each.is_proven)


def _behind_a_mesh(diagnosis: Diagnosis, kind: str) -> Diagnosis:
    summary = f"answers its {kind} probe with 500, through its mesh: either the app says so, or it cannot be reached"
    evidence = ["The mesh turns a refusal into 500.", *diagnosis.evidence[1:]]
    return Diagnosis(f"{summary} on the probe's port", evidence, Patience.LONG)


def _beside_the_revision_before(diagnosis: Diagnosis, case: Case, earlier: ProbeSettings | None) -> Diagnosis:
    """That revision was well."""
    if earlier is None:
        return diagnosis._replace(
            evidence=[*diagnosis.evidence, "The revision before was well, and had no such probe."]
        )
    if _aim_of(earlier) == _aim_of(case.probe):
        if not diagnosis.may_be_the_app:
            return diagnosis
        summary = f"no longer passes a {case.kind} probe that the revision before passed: look at the app, or roll back"
        backtest = "The probe has not changed, so to change it could hide an outage."
        return Diagnosis(summary, diagnosis.evidence, diagnosis.patience, backtest=backtest)
    aim = " ".join(str(each) for each in _aim_of(earlier) if each)
    diagnosis = diagnosis._replace(evidence=[*diagnosis.evidence, f"The revision before passed it as {aim}."])
    if case.symptom != CLOSED:  # A port that is new may only be slow to open.
        diagnosis = diagnosis._replace(patience=min(diagnosis.patience, Patience.SHORT))
    fields: Fields | None = None if diagnosis.is_the_app else aimed_like(earlier, case.probe, case.history)
    if fields is None or (diagnosis.fields and not diagnosis.may_be_the_app):
        return diagnosis
    backtest = "The patch brings back the probe of the revision before. Whether this one passes it is not known."
    return diagnosis._replace(fields=fields, backtest=backtest)


def _aim_of(probe: ProbeSettings) -> tuple[object, ...]:
    return probe.handler, probe.scheme, probe.port, probe.path


def _with_the_same_aim(passes: Passes, kind: str) -> list[str]:
    """They would fail next, once the first is mended."""
    probes = passes.history.settings.probes or {}
    alike = (other for other, probe in probes.items() if _aim_of(probe) == _aim_of(probes[kind]))
    return [other for other in alike if not passes.has_passed(other)]
