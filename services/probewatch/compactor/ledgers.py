"""The compactor's fold of one partition: bytes in, messages for `changes` and `summaries` out."""

from msgspec import msgpack
from pydantic import ValidationError

from probewatch.adapters.kafka.producer import Message
from probewatch.adapters.kafka.stage.definition import Loss, OnError
from probewatch.contracts.batches import MAX_BATCH_BYTES, decode_input
from probewatch.contracts.cloud_events import change_headers, summary_headers
from probewatch.core.ledger.drafts import ChangeDraft, Draft
from probewatch.core.ledger.fold import Fold
from probewatch.core.ledger.policy import Policy

MAX_OUTPUT_BYTES = 900_000


class Ledgers:
    def __init__(self, policy: Policy, saved: bytes | None) -> None:
        self._policy = policy
        self.state = msgpack.decode(saved, type=Fold) if saved else Fold()

    def apply(self, value: bytes, broker_time: float, on_error: OnError) -> list[Message]:
        try:
            if len(value) > MAX_BATCH_BYTES:
                raise OverflowError(f"its {len(value)} bytes are more than the limit of {MAX_BATCH_BYTES}")
            drafts = self.state.draft(decode_input(value), broker_time, self._policy, on_error)
        except (ValidationError, OverflowError) as error:
            on_error(error)
            return []
        messages = []
        for draft in drafts:
            try:
                messages.append(_message_for(draft))
            except Exception as error:  # It is this one output that cannot be sent. The others can.
                on_error(error)
        return messages

    def lose_input(self, until: float, cause: Loss) -> list[Message]:
        return [_message_for(draft) for draft in self.state.lose_input(until, self._policy, cause)]


def _message_for(draft: Draft) -> Message:
    value = draft.seal()
    if len(value) > MAX_OUTPUT_BYTES:
        raise OverflowError("it gives a record that is too large for Kafka")
    if isinstance(draft, ChangeDraft):
        return Message("changes", draft.key(), value, None, change_headers(draft.id, draft.fields))
    return Message("summaries", draft.key(), value, None, summary_headers(draft))
