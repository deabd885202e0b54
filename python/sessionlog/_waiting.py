"""Waiting in short slices, between which Python sees Ctrl-C and asyncio can cancel."""

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from ._errors import Error, InvalidError, LockedError

T = TypeVar("T")

SLICE_MS = 100


def slices(timeout: float | None) -> Iterator[int]:
    """Yield how many milliseconds to wait next, at least once, until `timeout` seconds have passed."""
    if timeout is not None and not timeout >= 0:
        raise InvalidError(f"timeout: must be at least 0 seconds, not {timeout}")
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    while True:
        yield round(max(0, min(SLICE_MS, (deadline - time.monotonic()) * 1000)))
        if time.monotonic() >= deadline:
            return


def until_free(attempt: Callable[[], T], timeout: float | None, busy: type[Error] = LockedError) -> T:
    """Repeat an attempt for as long as it raises `busy` and there is time."""
    pause = 0.0005
    for _ in slices(timeout):
        try:
            return attempt()
        except busy:
            if timeout == 0:
                raise
            time.sleep(pause)
            pause = min(pause * 2, 0.005)
    return attempt()
