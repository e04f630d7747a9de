"""Where an alerter gets its states and changes from, and where it saves its own state."""

from collections.abc import Callable
from typing import Protocol

from probewatch.adapters.kafka.changes import ChangeFeed, ChangeHandler
from probewatch.adapters.kafka.states import StateReader
from probewatch.contracts.states import StateKey, Update
from probewatch.contracts.times import HOUR
from probewatch.core.problems.freshness import Freshness
from probewatch.runtime.service import together
from probewatch.settings import Settings

EVIDENCE_SPAN = 6 * HOUR  # A new alerter reads this much history, for the findings in its alerts.


class Handler(ChangeHandler, Protocol):
    def update(self, updates: list[Update]) -> None: ...
    def inherited_keys(self) -> list[StateKey]: ...


class Feed(Protocol):
    @property
    def is_loaded(self) -> bool:
        """The handler has every state. Until then, no alert may be taken for resolved."""

    @property
    def gives_news(self) -> bool:
        """The changes that it gives are no longer history."""

    @property
    def own_trouble(self) -> str | None:
        """A trouble of this process that a person must hear of, though the states are right."""

    def freshness(self, now: float) -> Freshness: ...
    async def run(self) -> None: ...
    async def save(self) -> None: ...


FeedFor = Callable[[Handler], Feed]


class KafkaFeed:
    own_trouble = None

    def __init__(self, settings: Settings, handler: Handler, started_at: float) -> None:
        self._settings = settings
        self._handler = handler
        self._changes = ChangeFeed(settings, "alerter", handler, since=started_at - EVIDENCE_SPAN)
        self._states: StateReader | None = None

    @property
    def is_loaded(self) -> bool:
        return self._states is not None and self._states.is_loaded.is_set()

    @property
    def gives_news(self) -> bool:
        return self._changes.caught_up.is_set()

    def freshness(self, now: float) -> Freshness:
        if self._states:
            return self._states.freshness(self._settings.cluster, now)
        trouble = self._changes.follower.dependency.trouble or "Kafka has not answered."
        return Freshness(obstacle=f"Nothing has been read: {trouble}")

    async def run(self) -> None:
        await together(self._changes.run(), self._read_states())

    async def save(self) -> None:
        await self._changes.save()

    async def _read_states(self) -> None:
        async def apply(updates: list[Update]) -> None:
            self._handler.update(updates)

        await self._changes.is_restored.wait()
        held = self._handler.inherited_keys()
        self._states = StateReader(self._settings, apply, self._settings.cluster.__eq__, held=held, with_replays=True)
        del held
        await self._states.run()
