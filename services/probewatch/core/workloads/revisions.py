"""Follows one workload's revisions: which is the latest, how it differs from the one before, and if that was well."""

import shlex

from msgspec import Struct, json
from msgspec.structs import replace

from probewatch.contracts.batches import MAX_TEMPLATE_LENGTH, ReportedChange
from probewatch.contracts.vocabulary import PROBE_KINDS
from probewatch.core.workloads.templates import ContainerTemplate, Template, differences, unpack
from probewatch.core.workloads.views import ControllerView, RevisionView

KEPT = 2


class Revisions(Struct, gc=False):
    latest: tuple[RevisionView, ...] = ()  # The newest comes last.
    was_well: dict[str, bool] = {}  # This says whether each had all of its pods ready, if that was seen.
    began_at: float | None = None  # This is when the newest became so, if that was seen.

    def add(self, revision: RevisionView, at: float, *, is_listed: bool) -> None:
        newest = self.latest[-1].name if self.latest else None
        known = [*(each for each in self.latest if each.name != revision.name), revision]
        self.latest = tuple(sorted(known, key=lambda each: (each.number, each.created_at))[-KEPT:])
        self.was_well = {each.name: self.was_well[each.name] for each in self.latest if each.name in self.was_well}
        if self.latest[-1].name != newest:
            self.began_at = None if is_listed else at

    def note_deleted(self, name: str) -> None:
        """It still shows what has changed, but there is no way back to it."""
        self.latest = tuple(replace(each, is_deleted=True) if each.name == name else each for each in self.latest)

    def current(self, own: ControllerView) -> RevisionView | None:
        """It is None from a change of the template until the controller has made a revision of it."""
        if not (self.latest and own.template):
            return None
        newest = self.latest[-1]
        is_the_same = newest.template == own.template or unpack(newest.template).parts == unpack(own.template).parts
        return newest if is_the_same else None

    @property
    def previous(self) -> RevisionView | None:
        return self.latest[-2] if len(self.latest) > 1 else None


def last_change(revisions: Revisions, own: ControllerView, current: RevisionView) -> ReportedChange | None:
    previous = revisions.previous
    if previous is None:
        return None
    at = current.created_at
    if at < previous.created_at:  # A rollback uses an old revision again, and nothing records when.
        at = revisions.began_at or max(own.progressed_at or 0, previous.created_at)
    number = None if previous.is_deleted else previous.number or None
    was_well = revisions.was_well.get(previous.name)
    return ReportedChange(
        at=at,
        revision=current.name,
        changes=differences(unpack(previous.template), unpack(current.template)),
        rollback_command=rollback_command(own.namespace, own.workload or "", number) if number and was_well else None,
        previous_was_well=was_well,
        previous_revision=previous.name,
        previous_number=number,
    )


def rollback_command(namespace: str, workload: str, number: int) -> str:
    return shlex.join(["kubectl", "rollout", "undo", workload.lower(), "-n", namespace, f"--to-revision={number}"])


def template_for_advice(own: Template, previous: RevisionView | None) -> str | None:
    """A template that is too large counts as not read."""
    earlier = unpack(previous.template).containers if previous else own.containers
    for name, container in own.containers.items():
        before = earlier.get(name, ContainerTemplate()).probes
        changed = (kind for kind in PROBE_KINDS if before.get(kind) != container.probes.get(kind))
        container.earlier_probes = {kind: before.get(kind) for kind in changed}
    encoded = json.encode(replace(own, parts={})).decode()
    return encoded if len(encoded) <= MAX_TEMPLATE_LENGTH else None
