"""The ledger's outputs before they have an id. Sealing derives the id from the content, so a repeat has the same."""

from typing import Any

from msgspec import json

from probewatch.contracts.records import Change, NodeSummary, Summary, key_of, with_id

BLANK_CHANGE = {
    field.alias or name: None if field.is_required() else field.get_default(call_default_factory=True)
    for name, field in Change.model_fields.items()
}


class ChangeDraft:
    """A change's JSON fields. They come from validated input, and a model for each would slow the fold."""

    __slots__ = ("fields", "id")

    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields
        self.id = ""

    def key(self) -> bytes:
        fields = self.fields
        return key_of(fields["cluster"], fields["namespace"], fields["pod"] or fields["node"])

    def seal(self) -> bytes:
        """Sets `id`, and returns the record encoded."""
        self.id, encoded = with_id(json.encode(self.fields))
        return encoded

    def sealed(self) -> Change:
        return Change.model_validate_json(self.seal())


Draft = ChangeDraft | Summary | NodeSummary
