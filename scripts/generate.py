"""Writes what is derived from the code: topics/schemas/, and parts of docs/configuration.md and architecture.md."""

import json
import re
from pathlib import Path

import msgspec

from probewatch.contracts.answers import Finding, Incident, Problem, Rollout
from probewatch.contracts.availability import Availability
from probewatch.contracts.batches import Batch, Tick
from probewatch.contracts.bundles import ChangeBundle, StateBundle
from probewatch.contracts.readiness import Snapshot
from probewatch.contracts.records import Change, DeadLetter, NodeSummary, Summary
from probewatch.contracts.states import NodeRecord, PodRecord, Progress, WorkloadRecord
from probewatch.core.node.probe import MOVES
from probewatch.core.node.reconcile.precedence import WAITS
from probewatch.settings import Settings

ROOT = Path(__file__).parents[1]
_OF_TOPICS = (Batch, Tick, Change, Summary, NodeSummary, Snapshot, DeadLetter)
MODELS = {
    model.model_fields["schema_name"].default: model
    for model in (*_OF_TOPICS, Problem, Incident, Finding, Availability, Rollout)
}
STRUCTS = {
    str(struct.__struct_config__.tag): struct
    for struct in (PodRecord, NodeRecord, WorkloadRecord, Progress, StateBundle, ChangeBundle)
}


def generated() -> dict[Path, str]:
    schemas = {name: model.model_json_schema() for name, model in MODELS.items()}
    schemas |= {name: msgspec.json.schema(struct) for name, struct in STRUCTS.items()}
    files = {ROOT / f"topics/schemas/{name}.json": json.dumps(each, indent=2) + "\n" for name, each in schemas.items()}
    rows = "".join(
        f"| `{name}` | {f'`{field.default}`' if field.default else ''} | {field.description} |\n"
        for name, field in Settings.model_fields.items()
    )
    page = ROOT / "docs/configuration.md"
    files[page] = re.sub(r"(?m)(?<=^\|---\|---\|---\|\n)(?:\|.*\n)*", lambda _: rows, page.read_text(), count=1)
    page = ROOT / "docs/architecture.md"
    files[page] = _fill_in(_fill_in(page.read_text(), "states", _state_diagram()), "waits", _table_of_waits())
    return files


def _fill_in(page: str, name: str, text: str) -> str:
    before, mark, rest = page.partition(f"<!-- generated: {name} -->\n")
    return before + mark + text + rest[rest.index("<!-- end -->") :]


def _state_diagram() -> str:
    lines = ["```mermaid", "stateDiagram-v2"]
    for (state, event), move in MOVES.items():
        label = f"{event} / {move.announces}" if move.announces else event
        lines.append(f"  {state} --> {move.to}: {label}")
    return "\n".join([*lines, "```", ""])


def _table_of_waits() -> str:
    lines = ["| What a source reports | Waits for a live log | Waits for live status |", "|---|---|---|"]
    for word, wait in WAITS.items():
        lines.append(f"| {word} | " + " | ".join(f"{seconds:.0f} s" if seconds else "No" for seconds in wait) + " |")
    return "\n".join([*lines, ""])


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
