"""Values as JSON in which `sessionlog erase` can overwrite any text and leave the rest readable.

What JSON lacks is an object with one tag as its key. So is a text that an event already holds.
"""

import base64
import json
import math
from collections.abc import Container, Sequence
from typing import Any

from .. import _wire
from .._errors import InvalidError

# A shorter text costs less to repeat than to point at.
MIN_SHARED_CHARS = 32

_TEXT, _PAIRS, _TUPLE, _UTF8, _BASE64, _FLOAT = _TAGS = ("$t", "$d", "$u", "$s", "$b", "$f")
_FIRST_TEXT = {_TEXT: 0}
_DECODER = json.JSONDecoder()


def encode(value: object, stored_texts: Container[str]) -> tuple[str, tuple[str, ...]]:
    """Return a value's JSON, and the texts that were left out of it."""
    left_out: list[str] = []

    def tree(value: object) -> object:
        match value:
            case str() if len(value) >= MIN_SHARED_CHARS and value in stored_texts:
                left_out.append(value)
                return {_TEXT: len(left_out) - 1}
            case float() if not math.isfinite(value):
                return {_FLOAT: repr(value)}
            case str() | int() | float() | None:
                return value
            case dict() if all(type(key) is str and key not in _TAGS for key in value):
                return {key: tree(item) for key, item in value.items()}
            case dict():
                return {_PAIRS: [[tree(key), tree(item)] for key, item in value.items()]}
            case list():
                return [tree(item) for item in value]
            case tuple():
                return {_TUPLE: [tree(item) for item in value]}
            case bytes():
                try:
                    return {_UTF8: value.decode()}
                except UnicodeDecodeError:
                    return {_BASE64: base64.b64encode(value).decode()}
            case _ if hasattr(value, "model_dump"):
                return tree(value.model_dump(mode="json", exclude_unset=True))
        raise InvalidError(f"a {type(value).__name__} cannot be stored: it has no JSON form")

    return _wire.dumps(tree(value)), tuple(left_out)


def parse(text: str) -> Any:
    """Read JSON with nothing around it, in half the time that `json.loads` takes for a short text."""
    return _DECODER.raw_decode(text)[0]


def decode(text: str, left_out: Sequence[str]) -> Any:
    """Return the value that `encode` was given."""
    value = parse(text)
    tag_count = text.count('{"$')
    # The usual message has one tag, for its content. Finding that needs no walk.
    if tag_count == 1 and type(value) is dict and value.get("content") == _FIRST_TEXT:
        value["content"] = left_out[0]
        return value
    return _untagged(value, left_out) if tag_count else value


def _untagged(tree: Any, left_out: Sequence[str]) -> Any:
    if type(tree) is list:
        return [_untagged(item, left_out) for item in tree]
    if type(tree) is not dict:
        return tree
    match next(iter(tree.items()), None):
        case ("$t", index):
            return left_out[index]
        case ("$d", pairs):
            return {_untagged(key, left_out): _untagged(item, left_out) for key, item in pairs}
        case ("$u", items):
            return tuple(_untagged(items, left_out))
        case ("$s", text):
            return text.encode()
        case ("$b", digits):
            # An erased text may have happened to stand among the digits.
            return base64.b64decode(digits.replace("*", "A"))
        case ("$f", number):
            return float(number)
    return {key: _untagged(item, left_out) for key, item in tree.items()}
