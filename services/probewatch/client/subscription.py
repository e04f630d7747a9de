"""Tells from a channel's sequence and heartbeats whether a subscriber's picture is whole and fresh."""

import time
from dataclasses import dataclass
from typing import Literal, NamedTuple

from probewatch.contracts.readiness import Answer, Notice


@dataclass(frozen=True)
class Update:
    """`sync` replaces all that is known, `change` and `gone` are about one pod, and `lost` makes every pod unknown."""

    type: Literal["sync", "change", "gone", "lost"]
    answers: tuple[Answer, ...] = ()
    pod_uid: str | None = None


class _Position(NamedTuple):
    stream: str
    sequence: int


class Tracker:
    def __init__(self) -> None:
        self.needs_sync = True
        self._position: _Position | None = None
        self._valid_until = 0.0
        self._reported_lost = False

    @property
    def is_lost(self) -> bool:
        return self._position is None

    def wait(self) -> float:
        return 1.0 if self._position is None else max(0, min(1.0, self._valid_until - time.time()))

    def synced(self, node_fields: dict[bytes, bytes], answers: list[Answer] | None) -> list[Update]:
        self.needs_sync = False
        if answers is None or b"valid_until" not in node_fields:
            return self.lose()
        self._position = _Position(node_fields[b"stream"].decode(), int(node_fields[b"sequence"]))
        self._valid_until = float(node_fields[b"valid_until"])
        self._reported_lost = False
        return [Update("sync", tuple(answers))] if time.time() < self._valid_until else self.lose()

    def hear(self, message: bytes | None) -> list[Update]:
        if message is None:
            return self.lose() if self._position and time.time() >= self._valid_until else []
        notice = Notice.model_validate_json(message)
        # A heartbeat repeats the last sequence number, and any other notice takes the next one.
        previous = notice.sequence if notice.type == "heartbeat" else notice.sequence - 1
        if self._position and self._position.stream == notice.stream and previous < self._position.sequence:
            return []  # The last sync already included it.
        if self._position != _Position(notice.stream, previous):  # Redis does not resend what a subscriber missed.
            self.needs_sync = True
            return []
        self._position = _Position(notice.stream, notice.sequence)
        self._valid_until = notice.valid_until or self._valid_until
        if time.time() >= self._valid_until:  # This subscriber has fallen a whole lease behind.
            return self.lose()
        if notice.type == "gone":
            return [Update("gone", pod_uid=notice.pod_uid)]
        return [Update("change", (notice.answer,), notice.pod_uid)] if notice.answer else []

    def lose(self) -> list[Update]:
        self._position = None
        if self._reported_lost:
            return []
        self._reported_lost = True
        return [Update("lost")]
