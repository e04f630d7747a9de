"""Writes what is derived from the code: topics/schemas/ and the table in docs/configuration.md."""

import json
import re
from pathlib import Path

from probewatch.adapters.settings import Settings
from probewatch.contracts.batches import Batch, Tick
from probewatch.contracts.readiness import Snapshot
from probewatch.contracts.records import Change, DeadLetter, NodeSummary, Summary

ROOT = Path(__file__).parents[1]
MODELS = {
    model.model_fields["schema_name"].default: model
    for model in (Batch, Tick, Change, Summary, NodeSummary, Snapshot, DeadLetter)
}


def generated() -> dict[Path, str]:
    files = {
        ROOT / f"topics/schemas/{name}.json": json.dumps(model.model_json_schema(), indent=2) + "\n"
        for name, model in MODELS.items()
    }
    rows = "".join(
        f"| `{name}` | {f'`{field.default}`' if field.default else ''} | {field.description} |\n"
        for name, field in Settings.model_fields.items()
    )
    page = ROOT / "docs/configuration.md"
    return files | {
        page: re.sub(r"(?m)(?<=^\|---\|---\|---\|\n)(?:\|.*\n)*", lambda _: rows, page.read_text(), count=1)
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
