"""The agent's saved state as bytes. What an earlier release saved is converted when it is read."""

from typing import Any

import msgspec

from probewatch.agent import state_from_0_1
from probewatch.core.node.state import NodeState
from probewatch.sources.kubelet_log.live import Position


class Saved(msgspec.Struct):
    machine: NodeState
    log_name: str | None = None
    log_position: Position | None = None


class _Stored(msgspec.Struct):
    node: dict[str, Any]  # 0.1.0 kept its state here. Later releases leave it empty, and fill `machine`.
    machine: NodeState | None = None
    log_name: str | None = None
    log_position: Position | None = None


def encode(saved: Saved) -> bytes:
    return msgspec.msgpack.encode(_Stored({}, saved.machine, saved.log_name, saved.log_position))


def decode(data: bytes) -> Saved:
    """Raises `msgspec.DecodeError` for bytes that are no release's."""
    stored = msgspec.msgpack.decode(data, type=_Stored)
    try:
        machine = stored.machine or state_from_0_1.convert(stored.node)
    except (KeyError, TypeError, ValueError) as error:
        raise msgspec.DecodeError(f"the state of 0.1.0 is damaged ({error!r})") from error
    return Saved(machine, stored.log_name, stored.log_position)
