"""Generated sessions, for testing folds that are written in Python. It needs the extra `testing`."""

from hypothesis import strategies

from . import _native
from ._reader import Event

__all__ = ["sessions"]


def sessions(max_moves: int = 60) -> strategies.SearchStrategy[list[Event]]:
    """Return a Hypothesis strategy for the events of a valid session, from its `session_configured` on.

    A move is something that a host or a person does, and adds a few events. Shrinking leaves moves out.
    """
    seeds = strategies.lists(strategies.integers(0, 2**64 - 1), max_size=max_moves)
    return seeds.map(lambda moves: [Event._of(line) for line in _native.sample(moves)])
