"""Puts a node's answers into the form that view.lua takes."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Annotated, Literal

from msgspec import DecodeError, Meta, Raw, Struct, json

from probewatch.contracts.readiness import CLUSTERS_KEY, Answer, Entry, Keys, Snapshot
from probewatch.contracts.states import Time
from probewatch.contracts.times import rfc3339, to_datetime

_RENEWED = {"confirmed_at"}  # It changes with each renewal, which is no change of the answer.


class EncodedEntry(Struct, gc=False):
    """An `Entry` whose answer has not been read. Most answers are as they were, and never need to be."""

    answer: Raw
    confirmed: Time
    created: float
    owns_ips: bool

    def fingerprint(self) -> str:
        return blake2b(self.answer, digest_size=10, salt=f"{self.owns_ips}".encode()).hexdigest() + f" {self.created}"

    def decoded(self) -> Entry:
        answer = Answer.model_validate_json(bytes(self.answer))
        return Entry(answer=answer, confirmed=self.confirmed, created=self.created, owns_ips=self.owns_ips)


class EncodedSnapshot(Struct, gc=False):
    cluster: str
    node: str
    version: Annotated[int, Meta(ge=0, le=2**63 - 1)]
    sent: Time
    entries: list[EncodedEntry]
    schema: Literal["readiness.v1"] = "readiness.v1"


_decode = json.Decoder(EncodedSnapshot).decode


def read_snapshot(value: bytes) -> EncodedSnapshot:
    try:
        return _decode(value)
    except (DecodeError, UnicodeError, RecursionError):  # The model decides what is valid, and words the error.
        return _decode(Snapshot.model_validate_json(value).encode())


class _StoredPod(Struct, array_like=True, gc=False):
    uid: str
    name: str
    keys: list[str]  # The first is its UID's.
    state: str
    answer: str
    digest: str
    created: str
    expires: str
    fingerprint: str


class Update:
    """`confirmed` has the time from which each answer's lease runs."""

    def __init__(
        self,
        snapshot: Snapshot | EncodedSnapshot,
        lease: float,
        role: str,
        confirmed: Sequence[float],
        *,
        gone: Sequence[str] | None = None,
        ahead_by: float = 0,
    ) -> None:
        self._keys = Keys(snapshot.cluster)
        self._sent = snapshot.sent
        self._lease = lease - ahead_by
        self.node_key = self._keys.node(snapshot.node)
        self._pods: list[_StoredPod] = []
        self._renewed: dict[str, tuple[str, str, str]] = {}
        self._heading = {
            "version": str(snapshot.version),
            "whole": gone is None,
            "gone": gone or (),
            "channel": self._keys.channel(snapshot.node),
            "lease": str(lease),
            "expires": self._expires(snapshot.sent),
            "valid_until": f"{min(confirmed, default=snapshot.sent) + self._lease:.3f}",
            "clusters_key": CLUSTERS_KEY,
            "writer": f"{role}:{snapshot.cluster}",
        }

    def renew(self, fingerprint: str, confirmed: float) -> None:
        """Takes it that Redis has this answer. The script says if it has not."""
        self._renewed[fingerprint] = (fingerprint, _as_text(confirmed), self._expires(confirmed))

    def add(self, entry: Entry, fingerprint: str = "") -> None:
        self._renewed.pop(fingerprint, None)
        answer = entry.answer
        uid = answer.pod_uid or ""
        content = answer.__pydantic_serializer__.to_json(answer, exclude=_RENEWED).decode()
        keys = [self._keys.uid(uid), self._keys.pod(answer.namespace or "", answer.pod or "")]
        if entry.owns_ips:
            keys += map(self._keys.ip, answer.ips)
        stored = _StoredPod(
            uid=uid,
            name=f"{answer.namespace}/{answer.pod}",
            keys=keys,
            state=answer.state,
            answer=f'{content[:-1]},"confirmed_at":"{_as_text(entry.confirmed)}"}}',  # A renewal replaces this ending.
            digest=blake2b(f"{content}{entry.owns_ips}".encode(), digest_size=8).hexdigest(),
            created=str(entry.created),
            expires=self._expires(entry.confirmed),
            fingerprint=fingerprint,
        )
        self._pods.append(stored)

    def encode(self) -> bytes:
        return json.encode(self._heading | {"pods": self._pods, "renewed": list(self._renewed.values())})

    def _expires(self, confirmed: float) -> str:
        return str(int((min(confirmed, self._sent) + self._lease) * 1000))


@lru_cache(maxsize=16)
def _as_text(confirmed: float) -> str:
    """Most of a node's pods were confirmed at the same moment."""
    return rfc3339(to_datetime(confirmed))
