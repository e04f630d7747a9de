"""The correlator's own input: the states of whole clusters in one order, so that a replay gives the same incidents."""

from typing import Annotated, Any

from msgspec import Meta, Struct, json

from probewatch.contracts.states import StateRecord, Time


class ForwardedState(Struct, gc=False):
    key: str
    at: Time
    record: Annotated[StateRecord | None, Meta(description="It is null for a tombstone.")]


class StateBundle(Struct, tag_field="schema", tag="state-bundle.v1"):
    sender: Annotated[str, Meta(description="Names one run of a forwarder.")]
    sequence: Annotated[int, Meta(description="0 claims the partition for its sender. Each later one adds 1.")]
    states: list[ForwardedState] = []
    known_until: Annotated[Time | None, Meta(description="All states from before this are forwarded.")] = None


class ChangeBundle(Struct, tag_field="schema", tag="bundle.v1"):
    """0.2.0 forwarded changes. Whatever they did is in the states, so the correlator passes over them."""

    epoch: int
    changes: list[dict[str, Any]] = []
    positions: dict[str, dict[str, Any]] = {}
    known_until: Time | None = None


class _Tick(Struct, tag_field="schema", tag="tick.v1"):
    pass


decode_bundle = json.Decoder(StateBundle | ChangeBundle | _Tick).decode
