"""Values as JSON in which `sessionlog erase` can overwrite any text and leave the rest readable.

What JSON lacks is an object with one tag as its key. So is a text that an event already holds.
"""

import base64
import json
import math
from collections.abc import Container, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from .. import _wire
from .._errors import InvalidError
from . import words

# A shorter text costs less to repeat than to point at.
MIN_SHARED_CHARS = 32

_TEXT, _PAIRS, _TUPLE, _UTF8, _BASE64, _FLOAT = _TAGS = ("$t", "$d", "$u", "$s", "$b", "$f")
_TAG_START = '{"$'
_CONTENT_FIRST = f'{{"content"{words.MARK}:{{"{_TEXT}":0}}'
_NOTHING: Mapping[Any, Any] = MappingProxyType({})
_scan = json.JSONDecoder().scan_once  # type: ignore[attr-defined]


def encode(
    value: object, stored_texts: Container[str], erased: Mapping[Any, Any] = _NOTHING
) -> tuple[str, tuple[str, ...]]:
    """Return a value's JSON with its fixed words marked, and the texts that were left out of it.

    A string or a number that is a key of `erased` is written as what it has become.
    """
    left_out: list[str] = []

    def tagged(tag: str, content: str) -> str:
        return f'{{"{tag}":{content}}}'

    def write(value: object, is_arguments: bool) -> str:
        if isinstance(value, words.Fixed):
            return write_whole(value)
        if erased and isinstance(value, str | int | float):
            value = erased.get(value, value)
        match value:
            case None:
                return "null"
            case str() if len(value) >= MIN_SHARED_CHARS and value in stored_texts:
                left_out.append(value)
                return tagged(_TEXT, str(len(left_out) - 1))
            case float() if not math.isfinite(value):
                return tagged(_FLOAT, f'"{float(value)}"{words.MARK}')
            case str() | int() | float():
                return _wire.dumps(value)
            case dict() if all(isinstance(key, str) and key not in _TAGS for key in value):
                return "{" + ",".join([write_entry(key, item, is_arguments) for key, item in value.items()]) + "}"
            case dict():
                return tagged(_PAIRS, write([list(pair) for pair in value.items()], is_arguments))
            case list():
                items = value if is_arguments else words.in_list(value)
                return "[" + ",".join([write(item, is_arguments) for item in items]) + "]"
            case tuple():
                return tagged(_TUPLE, write(list(value), is_arguments))
            case bytes():
                try:
                    return tagged(_UTF8, write_whole(value.decode()))
                except UnicodeDecodeError:
                    return tagged(_BASE64, write_whole(base64.b64encode(value).decode()))
            case _ if hasattr(value, "model_dump"):
                return write(value.model_dump(mode="json", exclude_unset=True), is_arguments)
        raise InvalidError(f"a {type(value).__name__} cannot be stored: it has no JSON form")

    def write_entry(key: str, item: object, is_arguments: bool) -> str:
        if not is_arguments:
            key, item = words.in_entry(key, item)
        return f"{write_whole(key)}:{write(item, is_arguments or key in words.ARGUMENTS)}"

    def write_whole(text: str) -> str:
        # A marked word is found again by its quotes, so it must need no escape.
        if isinstance(text, words.Fixed) and text.isprintable() and '"' not in text and "\\" not in text:
            return f'"{text}"{words.MARK}'
        return _wire.dumps(erased.get(text, text))

    body = write(value, False)
    # The usual message has one tag, for the content that it begins with. It is implied, so reading needs no walk.
    if body.startswith(_CONTENT_FIRST) and body.count(_TAG_START) == 1:
        body = "{" + body.removeprefix(_CONTENT_FIRST).removeprefix(",")
    return body, tuple(left_out)


def parse(text: str) -> Any:
    """Read the JSON that a text begins with, in half the time that `json.loads` takes for a short one."""
    return _scan(text, 0)[0]


def decode(text: str, left_out: Sequence[str]) -> Any:
    """Return the value that `encode` was given."""
    return with_tags_read(parse(text), text, left_out)


def with_tags_read(tree: Any, text: str, left_out: Sequence[str]) -> Any:
    """Do the same for a `text` that has been parsed already."""
    if _TAG_START in text:
        return _untagged(tree, left_out)
    return {"content": left_out[0], **tree} if left_out else tree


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
