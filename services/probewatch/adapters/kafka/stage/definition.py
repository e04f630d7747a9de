"""What a stage must provide."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct

from probewatch.adapters.kafka.producer import Message

Loss = Literal["retention", "topic_replaced"]
OnError = Callable[[Exception], None]


class StageFold(Protocol):
    """The state of one partition. The same records must always give the same messages."""

    @property
    def state(self) -> Struct: ...

    def apply(self, value: bytes, broker_time: float, on_error: OnError) -> list[Message]:
        """A record that cannot be used goes to `on_error`, and from there to dead letters."""

    def lose_input(self, until: float, cause: Loss) -> list[Message]: ...


class Table(Protocol):
    """A compacted topic that shows the folds' state. It is written after each round, not for each record."""

    async def open(self, number: int, fold: StageFold, next_offset: int, latest_time: float | None) -> None:
        """The partition has been loaded, and nothing has been folded into it yet."""

    def close(self, number: int) -> None: ...

    async def write(self, folds: dict[int, tuple[StageFold, float]]) -> None:
        """Each fold comes with the time that it has reached. Trouble with this topic must not hold up the others."""


class Stage(NamedTuple):
    name: str
    input_topic: str  # It must have the broker's timestamps, and takes the stage's ticks too.
    state_topic: str
    open_fold: Callable[[bytes | None], StageFold]  # It is given the saved `state` as MessagePack, if there is one.
    table: Table | None = None
