"""Copies of sessions on S3 or in a folder."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from . import _native

if TYPE_CHECKING:
    from ._store import Store


class Remote:
    """`s3://bucket/prefix` or `file:///folder`. Pass it to `Store` to tie the two, or push and pull."""

    def __init__(
        self, url: str, *, settings: Mapping[str, str] | None = None, ambient_credentials: bool = False
    ) -> None:
        """Open a remote. This sends no request.

        `settings` takes the place of the environment's `AWS_*` variables. With `ambient_credentials` and no
        keys, the cloud's metadata service is asked for the role of this machine.
        """
        self._options = (url, None if settings is None else list(settings.items()), ambient_credentials)
        self._opened = _native.Remote(*self._options)

    @property
    def _remote(self) -> _native.Remote:
        # Its threads do not survive a fork.
        if self._opened.is_inherited():
            self._opened = _native.Remote(*self._options)
        return self._opened

    def push(self, store: "Store", session_id: str | None = None) -> int:
        """Send what is new in one session or in all, and return the number of events."""
        return self._remote.push(store._store, session_id)

    def pull(self, store: "Store", session_id: str | None = None) -> int:
        """Fetch what is new in one session or in all, and return the number of events."""
        return self._remote.pull(store._store, session_id)

    def follow(self, store: "Store", session_id: str) -> str | None:
        """Go on from the remote's copy after a `DivergedError`.

        Close the session first. This store's events are kept as a fork, whose id is returned.
        """
        return self._remote.follow(store._store, session_id)
