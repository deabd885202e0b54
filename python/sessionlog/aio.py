"""`Store`, `Session` and `Reader` for asyncio. Their methods are those of the originals, run on worker threads.

A task that is canceled during a write does not undo it: the next step shows what happened.
"""

import asyncio
import contextlib
import functools
import inspect
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from . import _native, _reader, _session, _store
from ._errors import LockedError
from ._policy import Need
from ._reader import Event
from ._remote import Remote
from ._steps import Api, Call, Format, Idle, Running, Step, Wait
from ._waiting import SLICE_MS, slices
from ._wire import Path

__all__ = ["Reader", "Session", "Store"]

_P = ParamSpec("_P")
_S = TypeVar("_S")
_T = TypeVar("_T")

# Waiting polls, so that any number of tasks can wait without a thread each.
_POLL_SECONDS = 0.02


class _Twin(Generic[_S]):
    sync: _S
    """The blocking original."""


def _twin(
    method: Callable[Concatenate[_S, _P], _T],
) -> Callable[Concatenate[_Twin[_S], _P], Coroutine[Any, Any, _T]]:
    @functools.wraps(method)
    async def twin(self: _Twin[_S], /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return await asyncio.to_thread(method, self.sync, *args, **kwargs)

    return twin


async def _poll(look: Callable[[int], _T], is_news: Callable[[_T], object], timeout: float | None) -> _T | None:
    for milliseconds in slices(timeout):
        found = await asyncio.to_thread(look, 0)
        if is_news(found):
            return found
        await asyncio.sleep(min(milliseconds / 1000, _POLL_SECONDS))
    return None


async def _until_free(attempt: Callable[[], _T], timeout: float | None) -> _T:
    for _ in slices(timeout):
        try:
            return await asyncio.to_thread(attempt)
        except LockedError:
            if timeout == 0:
                raise
            await asyncio.sleep(_POLL_SECONDS)
    return await asyncio.to_thread(attempt)


async def _events(open_: Callable[[], _native.Events], timeout: float | None) -> AsyncIterator[Event]:
    source = await asyncio.to_thread(open_)
    while page := await _poll(source.page, lambda page: page != [], timeout):
        for line in page:
            yield Event._of(line)


def _abandon(running: Running, work: asyncio.Future[Awaitable[object] | None]) -> None:
    """Clear up after a tool's thread whose caller was canceled."""
    if work.cancelled():
        # The event loop is ending. The thread gives the call up when it does.
        return
    if error := work.exception():
        logging.getLogger("sessionlog").warning("the result of %s was not recorded: %s", running.call.name, error)
    elif inspect.iscoroutine(awaitable := work.result()):
        awaitable.close()
    running._claim.release()


class Reader(_Twin[_reader.Reader]):
    """The twin of `sessionlog.Reader`."""

    def __init__(self, reader: _reader.Reader) -> None:
        self.sync = reader
        self.id = reader.id

    state = _twin(_reader.Reader.state)
    messages = _twin(_reader.Reader.messages)
    blob = _twin(_reader.Reader.blob)

    def events(
        self, *, after: int | None = None, through: int | None = None, types: Iterable[str] | None = None
    ) -> AsyncIterator[Event]:
        """Iterate over the stored events."""
        return _events(lambda: self.sync._open(after, through, types, follow=False), None)

    def watch(
        self, *, after: int | None = None, types: Iterable[str] | None = None, timeout: float | None = None
    ) -> AsyncIterator[Event]:
        """Iterate over the stored events and then over new ones, until none has come for `timeout` seconds."""
        return _events(lambda: self.sync._open(after, None, types, follow=True), timeout)


class Session(_Twin[_session.Session]):
    """The twin of `sessionlog.Session`."""

    def __init__(self, session: _session.Session) -> None:
        self.sync = session
        self.id = session.id
        self.reader = Reader(session.reader)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    close = _twin(_session.Session.close)
    execute = _twin(_session.Session.execute)
    set_instructions = _twin(_session.Session.set_instructions)
    apply_policy = _twin(_session.Session.apply_policy)
    ensure_goal = _twin(_session.Session.ensure_goal)
    next_step = _twin(_session.Session.next_step)
    reply = _twin(_session.Session.reply)
    fail_request = _twin(_session.Session.fail_request)
    authorize = _twin(_session.Session.authorize)
    start = _twin(_session.Session.start)
    finish = _twin(_session.Session.finish)
    apply_tool = _twin(_session.Session.apply_tool)
    answer = _twin(_session.Session.answer)
    send = _twin(_session.Session.send)
    cancel = _twin(_session.Session.cancel)
    pause = _twin(_session.Session.pause)
    resume = _twin(_session.Session.resume)
    rewind = _twin(_session.Session.rewind)
    plan_compaction = _twin(_session.Session.plan_compaction)
    hand_back = _twin(_session.Session.hand_back)
    let_go = _twin(_session.Session.let_go)
    lease = _twin(_session.Session.lease)
    take_over = _twin(_session.Session.take_over)
    append = _twin(_session.Session.append)
    publish = _twin(_session.Session.publish)

    async def steps(self, api: Api | Format) -> AsyncIterator[Step]:
        """Yield steps, up to and including an `Idle`. After a `Wait` it sleeps until there may be news."""
        repeats = _session.Repeats()
        while True:
            step = repeats.check(await self.next_step(api))
            try:
                yield step
            except (GeneratorExit, asyncio.CancelledError):
                _session.give_up(step)
                raise
            if isinstance(step, Idle):
                return
            if step == Wait("worker"):
                # The other worker needs the session to record its result.
                await self.let_go()
                await asyncio.sleep(SLICE_MS / 1000)
                await self.take_turn(timeout=None)
            elif isinstance(step, Wait):
                await self.wait(_session.POLL_SECONDS)
            del step

    async def run(self, call: Call, tool: Callable[..., object], needs: Iterable[Need] | None = None) -> bool:
        """Authorize, start, run and finish a call. A tool that is not asynchronous runs on a worker thread.

        A thread cannot be canceled. So after a cancel such a tool runs to its end, its result is recorded, and
        until then the next step is a `Wait`.
        """
        running = await asyncio.to_thread(self.sync._start_if_allowed, call, needs)
        if running is None:
            return False
        work = asyncio.ensure_future(asyncio.to_thread(self._call_tool, running, tool))
        try:
            awaitable = await asyncio.shield(work)
        except asyncio.CancelledError:
            work.add_done_callback(functools.partial(_abandon, running))
            raise
        if awaitable is not None:
            with running:
                try:
                    output = _session.output_text(await awaitable)
                except Exception as error:
                    await self.finish(running, error=error)
                else:
                    await self.finish(running, output)
        return True

    def _call_tool(self, running: Running, tool: Callable[..., object]) -> Awaitable[object] | None:
        """Run a tool and finish its call, unless it returns something to await."""
        with contextlib.ExitStack() as claim:
            claim.enter_context(running)
            try:
                output = tool(**running.call.arguments)
                if inspect.isawaitable(output):
                    claim.pop_all()
                    return output
                text = _session.output_text(output)
            except Exception as error:
                self.sync.finish(running, error=error)
            else:
                self.sync.finish(running, text)
        return None

    async def wait(self, timeout: float | None = None) -> bool:
        """Sleep until another task or process may have news, and say whether that came in time."""
        return bool(await _poll(self.sync._session.wait, bool, timeout))

    async def take_turn(self, timeout: float | None = 30) -> None:
        """Wait for the lock, and catch up with what others have written since `let_go`."""
        await _until_free(self.sync._session.take_turn, timeout)

    async def child(self, running: Running, prompt: str) -> "Session":
        """Create or reopen the sub-agent that does a running call's work."""
        return Session(await asyncio.to_thread(self.sync.child, running, prompt))


class Store(_Twin[_store.Store]):
    """The twin of `sessionlog.Store`."""

    def __init__(
        self,
        folder: Path,
        *,
        remote: Remote | str | None = None,
        synced: bool = True,
        read_only: bool = False,
    ) -> None:
        self.sync = _store.Store(folder, remote=remote, synced=synced, read_only=read_only)

    @classmethod
    def in_memory(cls) -> Self:
        """Return a store with no files, for tests."""
        store = cls.__new__(cls)
        store.sync = _store.Store.in_memory()
        return store

    id_for = staticmethod(_store.Store.id_for)
    session_ids = _twin(_store.Store.session_ids)
    delete = _twin(_store.Store.delete)
    inbox = _twin(_store.Store.inbox)
    answer = _twin(_store.Store.answer)
    send = _twin(_store.Store.send)
    cancel = _twin(_store.Store.cancel)
    import_transcripts = _twin(_store.Store.import_transcripts)
    tables = _twin(_store.Store.tables)

    async def open(self, session_id: str, workspace: Path | None = None, *, timeout: float | None = 0) -> Session:
        """Lock a session and return its handle. With a `workspace`, the session is created if need be."""
        return Session(await _until_free(lambda: self.sync.open(session_id, workspace), timeout))

    async def reader(self, session_id: str) -> Reader:
        """Return a reader, which takes no lock."""
        return Reader(await asyncio.to_thread(self.sync.reader, session_id))

    async def fork(
        self, source: str, session_id: str | None = None, *, at: int | None = None, keep_grants: bool = False
    ) -> Session:
        """Copy a session, whole or up to the event `at`, and return the copy's handle."""
        return Session(await asyncio.to_thread(self.sync.fork, source, session_id, at=at, keep_grants=keep_grants))

    async def watch(self, timeout: float | None = None) -> AsyncIterator[tuple[str, str]]:
        """Yield ("appeared", "changed" or "gone", session id), until nothing has for `timeout` seconds."""
        source = await asyncio.to_thread(self.sync._store.changes)
        while changes := await _poll(source.page, bool, timeout):
            for change in changes:
                yield change
