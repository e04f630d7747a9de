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


class Stage(NamedTuple):
    name: str
    input_topic: str  # It must have the broker's timestamps, and takes the stage's ticks too.
    state_topic: str
    open_fold: Callable[[bytes | None], StageFold]  # It is given the saved `state` as MessagePack, if there is one.
