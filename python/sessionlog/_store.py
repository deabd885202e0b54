"""A folder of sessions."""

import json
import os
import tempfile
import warnings
from collections.abc import Iterator
from typing import Self

from . import _native, _wire
from ._errors import InvalidError
from ._reader import Reader
from ._remote import Remote
from ._session import Session
from ._steps import Ask
from ._waiting import slices, until_free
from ._wire import Answer, Object, Path


class Store:
    """A folder of sessions. Threads and forked processes can share it, and it needs no closing."""

    def __init__(
        self,
        folder: Path,
        *,
        remote: Remote | str | None = None,
        synced: bool = True,
        read_only: bool = False,
    ) -> None:
        """Open a store, creating it unless it is `read_only`.

        With a `remote`, opening a session pulls it, and starting a call or closing pushes it. Without `synced`,
        a write survives its process but perhaps not a power cut. A call's start is always synced.
        """
        self._remote = Remote(remote) if isinstance(remote, str) else remote
        self._options: tuple[Path | None, bool, bool] = (os.path.abspath(folder), synced, read_only)
        self._opened = self._open_store()

    @classmethod
    def in_memory(cls) -> Self:
        """Return a store with no files, for tests. In a forked child it is empty."""
        store = cls.__new__(cls)
        store._remote, store._options = None, (None, True, False)
        store._opened = store._open_store()
        return store

    def __repr__(self) -> str:
        return f"<sessionlog.Store {self._options[0] or 'in memory'}>"

    def _open_store(self) -> _native.Store:
        return _native.Store(*self._options, self._remote._remote if self._remote else None)

    @property
    def _store(self) -> _native.Store:
        # Another thread of the parent may have held one of its mutexes at the fork.
        if self._opened.is_inherited():
            self._opened = self._open_store()
        return self._opened

    @staticmethod
    def id_for(key: str) -> str:
        """Return the session id that stands for any text. A valid id stands for itself."""
        if not _wire.is_unicode(key):
            raise InvalidError(f"the key {key!r} is not valid Unicode")
        return _native.id_for_key(key)

    def open(self, session_id: str, workspace: Path | None = None, *, timeout: float | None = 0) -> Session:
        """Lock a session and return its handle. With a `workspace`, the session is created if need be.

        Raises `LockedError` if another writer still has it after `timeout` seconds.
        """
        return Session(self, until_free(lambda: self._store.open(session_id, workspace), timeout))

    def reader(self, session_id: str) -> Reader:
        """Return a reader, which takes no lock."""
        self._store.require(session_id)
        return Reader(self, session_id)

    def session_ids(self) -> list[str]:
        """Return the ids of all sessions."""
        return self._store.session_ids()

    def fork(
        self, source: str, session_id: str | None = None, *, at: int | None = None, keep_grants: bool = False
    ) -> Session:
        """Copy a session, whole or up to the event `at`, and return the copy's handle."""
        return Session(self, self._store.fork(source, session_id, _wire.sequence("at", at), keep_grants))

    def delete(self, session_id: str) -> bool:
        """Delete a session from this store, but not from a remote. Returns whether there was one."""
        return self._store.delete(session_id)

    def watch(self, timeout: float | None = None) -> Iterator[tuple[str, str]]:
        """Yield ("appeared", "changed" or "gone", session id), until nothing has for `timeout` seconds."""
        return _changes(self._store.changes(), timeout)

    # These work whether or not some process has the session open.

    def inbox(self) -> list[Ask]:
        """Return what waits for a person, in every session. A warning names those that cannot be read."""
        pending, unreadable = self._store.inbox()
        if unreadable:
            warnings.warn(f"these sessions cannot be read: {', '.join(unreadable)}", stacklevel=2)
        return [Ask._of(json.loads(request)) for request in pending]

    def answer(self, request: Ask, response: Answer, text: str = "", *, by: str = "") -> None:
        """Answer a request, as `Session.answer` does. A second answer raises `NotFoundError`."""
        self._store.post(request.session_id, _wire.answer(request.id, response, text, by))

    def send(self, session_id: str, text: str, *, by: str = "") -> None:
        """Add the user's message to a session."""
        self._store.post(session_id, _wire.command("send", message={"content": text}, actor=_wire.user(by)))

    def cancel(self, session_id: str, reason: str = "", *, by: str = "") -> bool:
        """Stop a session's turn. Returns whether there was anything to stop."""
        return self._store.post(session_id, _wire.command("cancel", reason=reason, actor=_wire.user(by)))

    # The audit.

    def import_transcripts(self, *paths: Path) -> list[Object]:
        """Import what is new in other agents' files or folders; with none, in their usual folders.

        Returns, for each session, its `session_id`, `format` and how many events were `appended`.
        """
        sessions: list[Object] = json.loads(self._store.import_transcripts(list(paths) or None))
        return sessions

    def tables(self) -> dict[str, list[Object]]:
        """Return the rows of `sessions`, `turns`, `calls`, `usage`, `files` and `decisions`, by table."""
        tables = {}
        with tempfile.TemporaryDirectory() as folder:
            for name in json.loads(self._store.save_tables(folder)):
                with open(os.path.join(folder, f"{name}.jsonl"), "rb") as rows:
                    tables[name] = [json.loads(row) for row in rows]
        return tables


def _changes(source: _native.Changes, timeout: float | None) -> Iterator[tuple[str, str]]:
    while changes := next(filter(None, map(source.page, slices(timeout))), None):
        yield from changes
