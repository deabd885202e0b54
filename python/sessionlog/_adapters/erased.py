"""Recognising erased text in the hands of a run that read it before the erasure."""

import contextlib
import json
import re
from typing import Any, TypeAlias

Erased: TypeAlias = dict[Any, Any]
"""What each erased string or number has become. It is held in memory only."""

# An erasure takes at least four bytes. It turns text into stars, and a number in JSON into a zero and spaces.
_OVERWRITTEN = re.compile(rb"\*{4,}|(?<=[:,\[ ])0 {3,}")


def note(erased: Erased, before: str, after: str) -> None:
    """Note a text that an erasure may have changed, and if it is JSON, each string and number in it."""
    if before != after and _is_overwritten(before, after):
        erased.setdefault(before, after)
        try:
            # Pairs keep two keys apart that have become the same stars.
            trees = [json.loads(text, object_pairs_hook=list) for text in (before, after)]
        except (ValueError, RecursionError):
            return
        _note_leaves(erased, *trees)


def _is_overwritten(before: str, after: str) -> bool:
    return len(before.encode()) == len(after.encode()) and ("*" in after or "0 " in after)


def _note_leaves(erased: Erased, before: object, after: object) -> None:
    if isinstance(before, list | tuple) and isinstance(after, list | tuple):
        for pair in zip(before, after, strict=False):
            _note_leaves(erased, *pair)
    elif before != after and isinstance(before, str | int | float):
        erased.setdefault(before, after)


def could_be(stored: str, arguments: str) -> bool:
    """Say whether a call's stored arguments are these, but for what an erasure has overwritten."""
    expected, masked = stored.encode(), bytearray(arguments.encode())
    if len(masked) == len(expected):
        for match in _OVERWRITTEN.finditer(expected):
            masked[match.start() : match.end()] = match[0]
        if masked == expected:
            return True
    return blurred(stored) == blurred(arguments)


def is_in(text: str) -> bool:
    """Say whether a text looks as if something was erased from it."""
    return _OVERWRITTEN.search(text.encode()) is not None


def blurred(text: str) -> str:
    """Return a form of a text that is the same for its copies in an event and in a record.

    An erasure leaves them different, since each escape becomes stars too, and loading drops a number's spaces.
    """
    with contextlib.suppress(ValueError, RecursionError):
        text = json.dumps(json.loads(text))
    return re.sub(r"\*{4,}", "****", text)
