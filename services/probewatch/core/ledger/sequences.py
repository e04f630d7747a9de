"""Lets each batch be applied once, however often it arrives and however late.

A sender repeats a batch if Kafka's acknowledgement is lost. A batch that was skipped or could not be applied may still
come, when it is fed back from dead letters. If the ledger can no longer tell which of the two it is, it says so.
"""

from probewatch.contracts.batches import Batch
from probewatch.core.ledger.state.node import LedgerState, MissingBatches
from probewatch.errors import ProbewatchError

MAX_SENDERS = 32
MAX_MISSING_RANGES = 64


class TooOldError(ProbewatchError):
    pass


def accept_once(state: LedgerState, batch: Batch) -> bool:
    """Records the batch's sequence number, and returns whether it is new."""
    sender = _sender(batch)
    number = batch.sequence
    last = state.sequences.get(sender, -1)
    if number <= last:
        return _accept_if_missing(state, sender, number)
    if number > max(last + 1, 1):
        _note_missing(state, MissingBatches(sender, last + 1, number - 1))
    # The sender moves to the end, so that the first one is always the one that was heard longest ago.
    state.sequences.pop(sender, None)
    state.sequences[sender] = number
    if len(state.sequences) > MAX_SENDERS:
        _forget_sender(state, next(iter(state.sequences)))
    return True


def note_not_applied(state: LedgerState, batch: Batch) -> None:
    _note_missing(state, MissingBatches(_sender(batch), batch.sequence, batch.sequence))


def _sender(batch: Batch) -> str:
    return f"{batch.source} {batch.epoch}"


def _forget_sender(state: LedgerState, sender: str) -> None:
    del state.sequences[sender]
    state.unsure_through.pop(sender, None)
    state.missing_batches = [missing for missing in state.missing_batches if missing.sender != sender]


def _note_missing(state: LedgerState, missing: MissingBatches) -> None:
    state.missing_batches.append(missing)
    if len(state.missing_batches) > MAX_MISSING_RANGES:
        oldest = state.missing_batches.pop(0)
        state.unsure_through[oldest.sender] = max(oldest.last, state.unsure_through.get(oldest.sender, 0))


def _accept_if_missing(state: LedgerState, sender: str, number: int) -> bool:
    for missing in state.missing_batches:
        if missing.sender == sender and missing.first <= number <= missing.last:
            state.missing_batches.remove(missing)
            if missing.first < number:
                _note_missing(state, MissingBatches(sender, missing.first, number - 1))
            if number < missing.last:
                _note_missing(state, MissingBatches(sender, number + 1, missing.last))
            return True
    if number <= state.unsure_through.get(sender, -1):
        raise TooOldError(
            f"it was not applied, because it may be a repeat: over {MAX_MISSING_RANGES} runs of this node's batches "
            "have been missing since, and the record of this one is gone"
        )
    return False
