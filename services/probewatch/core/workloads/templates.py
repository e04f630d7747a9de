"""What is kept of a pod template, and how two of them differ.

A template is a table of named parts. A part that may be secret is only a digest, so that its change can be told and
its value cannot.
"""

import zlib

from msgspec import Struct, json

from probewatch.contracts.batches import MAX_CHANGE_LENGTH, MAX_CHANGES
from probewatch.contracts.vocabulary import ProbeKind
from probewatch.core.pods import ProbeSpec

DIGEST = "#"  # A digest follows this, at the end of a part's value. What comes before it may be shown.
CONTAINER = "container "


class ContainerTemplate(Struct, gc=False, omit_defaults=True):
    probes: dict[ProbeKind, ProbeSpec] = {}
    sidecar: bool = False
    cpu_limit: str | None = None
    cpu_request: str | None = None
    ports: dict[str, int] = {}
    other_ports: tuple[int, ...] = ()
    # This has each probe that differed in the revision before, or None if that had no such probe.
    earlier_probes: dict[ProbeKind, ProbeSpec | None] = {}


class Template(Struct, gc=False, omit_defaults=True):
    containers: dict[str, ContainerTemplate] = {}  # Only those that have a probe are here.
    parts: dict[str, str] = {}  # The keys are what a person calls them. A workload's state leaves these out.
    managed_by: str | None = None  # This controller of the workload would undo a patch.
    is_manual: bool = False  # A new template replaces no pod by itself.


decode_template = json.Decoder(Template).decode


def pack(template: Template) -> bytes:
    """The collector holds three of them for each workload."""
    return zlib.compress(json.encode(template), 1)


def unpack(packed: bytes) -> Template:
    return decode_template(zlib.decompress(packed))


def differences(old: Template, new: Template) -> tuple[str, ...]:
    """They are in the order of the new template's parts, which has images and probes first."""
    came_or_went = {key for key in old.parts.keys() ^ new.parts.keys() if key.startswith(CONTAINER)}
    implied = tuple(f" of {key.removeprefix(CONTAINER)}" for key in came_or_went)
    found = [
        _in_words(key, old.parts.get(key), new.parts.get(key))[:MAX_CHANGE_LENGTH]
        for key in new.parts | old.parts
        if old.parts.get(key) != new.parts.get(key) and not key.endswith(implied)
    ]
    if len(found) > MAX_CHANGES:
        found[MAX_CHANGES - 1 :] = [f"and {len(found) - MAX_CHANGES + 1} more"]
    return tuple(found)


def _in_words(key: str, old: str | None, new: str | None) -> str:
    before = _shown(old)
    after = _shown(new)
    if new is None:
        return f"{key} was removed"
    if old is None:
        return f"{key} was added: {after}" if after else f"{key} was added"
    if before == after:
        return f"{key} changed"
    words_before = before.split()
    words_after = after.split()
    gone = " ".join(word for word in words_before if word not in words_after)
    come = " ".join(word for word in words_after if word not in words_before)
    return f"{key}: {gone or 'none'} -> {come or 'none'}"


def _shown(value: str | None) -> str:
    return (value or "").rpartition(DIGEST)[0]
