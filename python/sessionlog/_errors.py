"""Exceptions, by what the caller should do next."""


class Error(Exception):
    """Any failure of sessionlog."""

    kind: str = "internal"
    """The engine's word for it, as `sessionlog --json` prints it."""


class RefusedError(Error):
    """The input is wrong, or the state does not allow it. Nothing was written."""


class InvalidError(RefusedError, ValueError):
    """The input is malformed or past a limit."""

    kind = "invalid"


class NotFoundError(RefusedError, LookupError):
    """There is no such session, event, request or file."""

    kind = "not_found"


class ExistsError(RefusedError):
    """The id is taken."""

    kind = "exists"


class StaleError(RefusedError):
    """The call or permit is out of date. Take the next step."""

    kind = "stale"


class ConflictError(RefusedError):
    """It cannot be done in the present state."""

    kind = "conflict"


class ForbiddenError(RefusedError):
    """A rule forbids it, or this actor may not do it."""

    kind = "forbidden"


class UnsupportedError(RefusedError):
    """This release cannot do it, or a newer one wrote the data."""

    kind = "unsupported"


class LockedError(Error):
    """Another writer has the session. Wait, or use a reader."""

    kind = "locked"


class DamagedError(Error):
    """Stored bytes no longer verify. See `sessionlog verify` and `sessionlog repair`."""

    kind = "damaged"


class DivergedError(Error):
    """Two hosts have continued one session differently. See `Remote.follow`."""

    kind = "diverged"


class RemoteError(Error):
    """A request to the remote went on failing. Try again later."""

    kind = "remote"


class StorageError(Error):
    """The disk failed, or the log was replaced while it was read. Open the session again."""

    kind = "io"


_BY_KIND: dict[str, type[Error]] = {
    **{error.kind: error for error in (*RefusedError.__subclasses__(), *Error.__subclasses__())},
    **dict.fromkeys(("invalid_input", "invalid_policy", "unknown_format"), InvalidError),
    **dict.fromkeys(("poisoned", "replaced", "changed"), StorageError),
    "newer": UnsupportedError,
    "internal": Error,
}


def error_of_kind(kind: str, message: str) -> Error:
    """Make the exception for one of the engine's errors. The native module calls this."""
    error = _BY_KIND.get(kind, Error)(message)
    error.kind = kind
    return error
