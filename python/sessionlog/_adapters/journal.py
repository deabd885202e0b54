"""One framework's sessions in a store: reading them without a lock, and writing them in turn with others."""

import asyncio
import contextlib
import logging
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Self, TypeVar

from .. import _native
from .._errors import ConflictError, DivergedError, Error, NotFoundError, RefusedError, StorageError
from .._remote import Remote
from .._store import Store
from .._waiting import until_free
from .._wire import Path
from .erased import Erased
from .records import FORMAT_PREFIX, Batch, Log

_T = TypeVar("_T")
_logger = logging.getLogger("sessionlog")

LOCK_TIMEOUT_SECONDS = 30
# Taking and releasing the lock costs more than a write, so it is kept for the next write of a burst.
_KEEP_IDLE_SECONDS = 0.05
_KEEP_BUSY_SECONDS = 2.0
# Long enough for a process that polls for the lock to get it.
_YIELD_SECONDS = 0.01
_CACHED_SESSIONS = 64
# A session's first record, which holds its key, is among its first events.
_KEY_WITHIN_EVENTS = 8


class Journal:
    """One session. Threads take turns with it."""

    def __init__(self, journals: "Journals", session_id: str, key: str) -> None:
        self.id = session_id
        self.key = key
        self._journals = journals
        self._store = journals.store
        self._mutex = threading.RLock()
        self._erased: Erased = {}
        self._log = Log(journals.format, self._erased)
        self._forgotten: Log | None = None
        self._tail: _native.Tail | None = None
        self._session: _native.Session | None = None
        self._depth = 0
        self._is_locked = False
        self._last_write = 0.0
        self._keeper: threading.Thread | None = None

    @contextlib.contextmanager
    def reading(self, *, pull: bool = True) -> Iterator[Log]:
        """Give all that is stored. With a remote, that includes what other hosts have pushed."""
        with self._mutex:
            if pull and not self._is_locked:
                self._pull()
            with self._forgetting_on_failure():
                yield self.refresh()

    @contextlib.contextmanager
    def writing(self) -> Iterator[_native.Session]:
        """Hold the session's lock, creating the session if need be. With a remote, the end pushes."""
        with self._mutex:
            held = self._session if self._is_locked else None
            session = held or self._lock()
            self._depth += 1
            try:
                with self._forgetting_on_failure():
                    if held is None or not self._log.sequences:
                        self._claim(session)
                    session.take_in_mail()
                    yield session
            except StorageError:
                # The handle is poisoned, and has let go.
                self._close()
                raise
            finally:
                self._depth -= 1
                if self._depth == 0:
                    self._release_soon()

    def write(self, build: Callable[[Batch], _T]) -> _T:
        """Store the batch that `build` fills. If its events are refused, the record is stored without them."""
        with self.writing() as session:
            batch = Batch(self.refresh(), takes_events=True)
            result = build(batch)
            try:
                batch.store(session)
            except RefusedError as error:
                if not batch.events:
                    raise
                _logger.warning("a message of %s is saved, but is missing from its log: %s", self.id, error)
                self._forget()
                batch = Batch(self.refresh(), takes_events=False)
                result = build(batch)
                batch.store(session)
            # What an erasure takes from this batch can be learned only if the batch was read before it.
            self.refresh()
            return result

    def refresh(self) -> Log:
        """Read what is new, inside `reading` or `writing`."""
        page = None
        if self._tail is not None:
            with contextlib.suppress(StorageError):
                page = self._tail.read(self._log.format)
        # What was read before is void if the session was deleted, repaired or had text erased.
        if page is None or any(row[1] == "text_erased" for row in page["rows"]):
            self._forget()
            self._tail = self._store._store.tail(self.id)
            page = self._tail.read(self._log.format)
        if page is not None:
            self._log.extend(page)
        if self._forgotten is not None:
            forgotten, self._forgotten = self._forgotten, None
            self._log.note_erasure(forgotten)
        return self._log

    def begin_run(self) -> None:
        """Let erased text be stored again. A run that begins now has not read it, so it can only be new input."""
        with self._mutex:
            self._erased.clear()

    def release(self) -> None:
        """Let go of the lock now."""
        with self._mutex:
            if self._is_locked and self._session:
                self._is_locked = False
                try:
                    self._session.let_go()
                except DivergedError:
                    self._follow()
                    raise

    def delete(self) -> None:
        """Delete the session. A remote would bring it back, so a tied one is only marked as empty."""
        if self._store._remote is None:
            with self._mutex:
                self._close()
                until_free(lambda: self._store.delete(self.id), LOCK_TIMEOUT_SECONDS)
                self._forget()
                self._forgotten = None
        elif self.exists():
            self.write(lambda batch: batch.set_record("clear"))

    def exists(self) -> bool:
        """Say whether the framework has written to it."""
        with self.reading() as log:
            return bool(log.sequences)

    def record_key(self, batch: Batch) -> None:
        """Record the framework's name for the session, which its id may only be a hash of."""
        batch.set_record("key", batch.add_value(self.key))

    def _forget(self) -> None:
        self._forgotten = self._forgotten or self._log
        self._tail, self._log = None, Log(self._journals.format, self._erased)

    @contextlib.contextmanager
    def _forgetting_on_failure(self) -> Iterator[None]:
        # Ctrl-C can stop a fold halfway, and a view may remember values of a batch that was never stored.
        try:
            yield
        except BaseException:
            self._forget()
            raise

    def _claim(self, session: _native.Session) -> None:
        log = self.refresh()
        if log.sequences:
            return
        if log.texts:
            raise ConflictError(f"the session {self.id} holds another program's conversation: choose another id")
        batch = Batch(log, takes_events=False)
        self.record_key(batch)
        batch.store(session)

    def _lock(self) -> _native.Session:
        def attempt() -> _native.Session:
            if self._session is not None:
                with contextlib.suppress(NotFoundError):
                    self._session.take_turn()
                    return self._session
            return self._store._store.open(self.id, self._journals.workspace)

        try:
            self._session = until_free(attempt, LOCK_TIMEOUT_SECONDS)
        except DivergedError:
            self._follow()
            self._session = until_free(attempt, LOCK_TIMEOUT_SECONDS)
        self._is_locked = True
        return self._session

    def _pull(self) -> None:
        if (remote := self._store._remote) is None:
            return
        try:
            until_free(lambda: remote.pull(self._store, self.id), LOCK_TIMEOUT_SECONDS)
        except NotFoundError:
            pass
        except DivergedError:
            self._follow()

    def _follow(self) -> None:
        """Go on from the host that pushed first."""
        self._close()
        self._forget()
        if (remote := self._store._remote) is not None:
            fork = until_free(lambda: remote.follow(self._store, self.id), LOCK_TIMEOUT_SECONDS)
            _logger.warning("another host wrote to %s first. What this one wrote is kept as %s", self.id, fork)

    def _close(self) -> None:
        session, self._session, self._is_locked = self._session, None, False
        if session is not None:
            # It is being given up because of an error, or is about to be deleted.
            with contextlib.suppress(Error):
                session.close()

    def _release_soon(self) -> None:
        if self._store._remote is not None:
            # Letting go pushes, and the next worker must find this write.
            self.release()
            return
        self._last_write = time.monotonic()
        if self._keeper is None:
            keeper = threading.Thread(target=self._release_when_idle, name=f"sessionlog {self.id}")
            try:
                keeper.start()
            except RuntimeError:  # The interpreter is ending.
                self.release()
            else:
                self._keeper = keeper

    def _release_when_idle(self) -> None:
        deadline = time.monotonic() + _KEEP_BUSY_SECONDS
        while time.monotonic() < min(deadline, self._last_write + _KEEP_IDLE_SECONDS):
            time.sleep(_KEEP_IDLE_SECONDS / 2)
        with self._mutex:
            self._keeper = None
            try:
                self.release()
            except Error as error:
                # Every write was synced before it returned, so nothing is lost.
                _logger.warning("failed to close %s: %s", self.id, error)
            if time.monotonic() >= deadline:
                time.sleep(_YIELD_SECONDS)


class Journals:
    """The sessions of one framework, by the framework's own keys."""

    def __init__(self, framework: str, folder: Path, remote: Remote | str | None, workspace: Path) -> None:
        self.format = FORMAT_PREFIX + framework
        self.store = Store(folder, remote=remote)
        self.workspace = os.path.abspath(workspace)
        self._caches: dict[int, tuple[threading.Lock, OrderedDict[str, Journal]]] = {}

    def _cache(self) -> tuple[threading.Lock, OrderedDict[str, Journal]]:
        # A forked child can use neither its parent's handles nor its mutexes.
        return self._caches.get(os.getpid()) or self._caches.setdefault(os.getpid(), (threading.Lock(), OrderedDict()))

    def __getitem__(self, key: str) -> Journal:
        mutex, cache = self._cache()
        with mutex:
            if key not in cache:
                cache[key] = Journal(self, Store.id_for(key), key)
                if len(cache) > _CACHED_SESSIONS:
                    cache.popitem(last=False)
            cache.move_to_end(key)
            return cache[key]

    def all(self) -> Iterator[Journal]:
        """Yield each session that the framework has written, pulling them first if there is a remote."""
        if (remote := self.store._remote) is not None:
            # A session that has diverged is set right when it is read.
            with contextlib.suppress(DivergedError):
                until_free(lambda: remote.pull(self.store), LOCK_TIMEOUT_SECONDS)
        for session_id in self.store.session_ids():
            try:
                key = self._key_of(session_id)
            except NotFoundError:
                continue
            if key is not None:
                yield self[key]

    def _key_of(self, session_id: str) -> str | None:
        first = self.store.reader(session_id).events(through=_KEY_WITHIN_EVENTS, types=["source_record"])
        if not any(event.payload["format"] == self.format for event in first):
            return None
        if Store.id_for(session_id) == session_id:
            return session_id
        with Journal(self, session_id, "").reading(pull=False) as log:
            keys = [log.value(record.arguments[0]) for record in log.records() if record.operation == "key"]
        # A copy also has its source's key.
        return next((key for key in keys if Store.id_for(key) == session_id), None)

    def release(self) -> None:
        """Let go of every lock now."""
        mutex, cache = self._cache()
        with mutex:
            journals = list(cache.values())
        for journal in journals:
            journal.release()


class Storage:
    """The part of an adapter that has the store. A `with` block closes it."""

    store: Store
    """The store, for reading and answering. A session's id is `store.id_for` the framework's own."""

    def _open(self, framework: str, folder: Path, remote: Remote | str | None, workspace: Path) -> None:
        self._journals = Journals(framework, folder, remote, workspace)
        self.store = self._journals.store

    def close(self) -> None:
        """Release the sessions' locks now, and not a moment after the last write. It stays usable."""
        self._journals.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)
