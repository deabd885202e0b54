"""Python values as the JSON of the engine's commands."""

import dataclasses
import functools
import json
import os
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, Literal, TypeAlias

from ._errors import InvalidError

Path: TypeAlias = str | os.PathLike[str]
Object: TypeAlias = dict[str, Any]
Answer: TypeAlias = bool | Literal["allow", "always", "more", "deny", "stop", "text"]


def _plain(value: object) -> object:
    if hasattr(value, "model_dump"):
        # The providers' SDKs fill absent fields with None, which their own APIs refuse to take back.
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Decimal):
        return float(value)
    raise TypeError(f"a {type(value).__name__} has no JSON form")


@functools.cache
def _encoder(ensure_ascii: bool, allow_nan: bool) -> json.JSONEncoder:
    return json.JSONEncoder(separators=(",", ":"), default=_plain, ensure_ascii=ensure_ascii, allow_nan=allow_nan)


def dumps(value: object, *, allow_nan: bool = False) -> str:
    """Write compact JSON that is valid UTF-8."""
    try:
        text = _encoder(False, allow_nan).encode(value)
        return text if is_unicode(text) else _encoder(True, allow_nan).encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidError(f"this cannot be stored: {error}") from error


def is_unicode(text: str) -> bool:
    """Say whether a string has no lone surrogate, and so can be written as UTF-8."""
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


def command(name: str, /, **fields: object) -> str:
    """Write a command. Fields that are None are left out."""
    return dumps({name: {key: value for key, value in fields.items() if value is not None}})


def user(name: str) -> Object:
    """Return the actor for a person."""
    return {"kind": "user", "name": name}


def answer(request_id: str, response: Answer, text: str, by: str) -> str:
    """Write the command that answers a request."""
    if isinstance(response, bool):
        response = "allow" if response else "deny"
    if response in ("deny", "stop", "text"):
        return command("answer", id=request_id, response={response: text}, actor=user(by))
    if response not in ("allow", "always", "more"):
        raise InvalidError(
            f"{response!r} is no answer: give True, False, 'allow', 'always', 'more', 'deny', 'stop' or 'text'"
        )
    if text:
        raise InvalidError(f"the answer {response!r} takes no text")
    return command("answer", id=request_id, response=response, actor=user(by))


def response(value: object) -> object:
    """Turn what a provider's SDK returned into what `reply` takes: an object, or the text of a stream."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        if not value.lstrip().startswith("{"):
            return value
        try:
            return json.loads(value)
        except ValueError as error:
            raise InvalidError(f"the response is not valid JSON: {error}") from error
    if isinstance(value, Mapping) or hasattr(value, "model_dump"):
        return value
    if isinstance(value, Iterable):
        return "".join(f"data: {dumps(event)}\n\n" for event in value)
    raise InvalidError(f"a {type(value).__name__} is not a provider's response")


def sequence(name: str, value: int | None) -> int | None:
    """Check the number of an event."""
    if value is not None and not 0 <= value < 2**64:
        raise InvalidError(f"{name}: events are numbered from 0, and there is no event {value}")
    return value
