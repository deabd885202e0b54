"""Reading a session without its lock."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

from . import _native, _wire
from ._waiting import slices
from ._wire import Object

if TYPE_CHECKING:
    from ._store import Store


@dataclass(frozen=True)
class Event:
    """One event of a log. `match event: case Event("user_message", {"content": text}): ...`."""

    type: str
    payload: Object
    """Its fields. Those that are empty, zero or false may be left out."""
    sequence: int
    time: str
    """RFC 3339, in UTC."""
    session_id: str
    turn_id: str | None = None
    actor: Object | None = None
    scope: Object | None = None
    inherited: bool = False
    """Whether it repeats history that is counted elsewhere."""

    @classmethod
    def _of(cls, line: str) -> Self:
        return cls(**json.loads(line))


class MessageCall(NamedTuple):
    """A tool call in a message."""

    id: str
    name: str
    input: str


@dataclass(frozen=True)
class Message:
    """One message of the conversation."""

    role: str
    """`system`, `user`, `assistant` or `tool`."""
    text: str
    calls: tuple[MessageCall, ...]
    sequence: int
    """Its first event, by which `rewind` names it."""


class Reader:
    """Reads one session while any process writes it. Each call sees all that was acknowledged before it."""

    def __init__(self, store: "Store", session_id: str) -> None:
        """Use `Store.reader` or `Session.reader`."""
        self._store = store
        self.id = session_id

    def __repr__(self) -> str:
        return f"<sessionlog.Reader {self.id}>"

    def state(self, at: int | None = None) -> Object:
        """Return the goal, tasks, grants, requests and usage, now or just after the event `at`."""
        state: Object = json.loads(self._store._store.state(self.id, _wire.sequence("at", at)))
        return state

    def messages(self, at: int | None = None) -> list[Message]:
        """Return the conversation, now or just after the event `at`."""
        rows = self._store._store.messages(self.id, _wire.sequence("at", at))
        return [Message(role, text, tuple(map(MessageCall._make, calls)), seq) for seq, role, text, calls in rows]

    def events(
        self, *, after: int | None = None, through: int | None = None, types: Iterable[str] | None = None
    ) -> Iterator[Event]:
        """Iterate over the stored events."""
        return _events(self._open(after, through, types, follow=False), None)

    def watch(
        self, *, after: int | None = None, types: Iterable[str] | None = None, timeout: float | None = None
    ) -> Iterator[Event]:
        """Iterate over the stored events, and then over new ones as they are written or published.

        It ends when the session is deleted, or when none has come for `timeout` seconds.
        """
        return _events(self._open(after, None, types, follow=True), timeout)

    def blob(self, ref: str) -> bytes:
        """Return a long output or an image, by the `ref` that its event names."""
        return self._store._store.blob(self.id, ref)

    def _open(
        self, after: int | None, through: int | None, types: Iterable[str] | None, *, follow: bool
    ) -> _native.Events:
        names = None if types is None else [types] if isinstance(types, str) else list(types)
        after, through = _wire.sequence("after", after), _wire.sequence("through", through)
        return self._store._store.events(self.id, after, through, names, follow)


def _events(source: _native.Events, timeout: float | None) -> Iterator[Event]:
    while True:
        page = None
        for milliseconds in slices(timeout):
            page = source.page(milliseconds)
            if page != []:
                break
        if not page:
            return
        yield from map(Event._of, page)
