"""Waiting for a checkpoint that LangGraph is still saving in the background."""

import asyncio
import concurrent.futures
import contextlib
from collections.abc import Callable, Iterator


class Arrivals:
    """Tells those who wait that a checkpoint is stored. A wait ends early if nothing at all is being saved."""

    def __init__(self) -> None:
        self._waiting: dict[concurrent.futures.Future[None], str] = {}
        self._count = 0

    def announce(self, checkpoint_id: str) -> None:
        """Say that a checkpoint has been stored."""
        self._count += 1
        for future, awaited in self._waiting.copy().items():
            if awaited == checkpoint_id:
                with contextlib.suppress(concurrent.futures.InvalidStateError):
                    future.set_result(None)

    @contextlib.contextmanager
    def _expecting(self, checkpoint_id: str) -> Iterator[concurrent.futures.Future[None]]:
        future: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._waiting[future] = checkpoint_id
        try:
            yield future
        finally:
            del self._waiting[future]

    def wait(self, checkpoint_id: str, is_stored: Callable[[], bool], patience: float) -> bool:
        """Say whether the checkpoint came before `patience` seconds had passed with no checkpoint coming."""
        with self._expecting(checkpoint_id) as future:
            if is_stored():
                return True
            count = None
            while count != self._count and not future.done():
                count = self._count
                concurrent.futures.wait([future], patience)
            return future.done()

    async def await_(self, checkpoint_id: str, is_stored: Callable[[], bool], patience: float) -> bool:
        """Do the same without holding a worker thread, which the checkpoint's own save needs."""
        with self._expecting(checkpoint_id) as future:
            if await asyncio.to_thread(is_stored):
                return True
            count, arrival = None, asyncio.wrap_future(future)
            while count != self._count and not future.done():
                count = self._count
                await asyncio.wait([arrival], timeout=patience)
            return future.done()
