"""Values that are not split further, as the graph's serializer writes them."""

from typing import Any

import ormsgpack
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import (
    EXT_CONSTRUCTOR_KW_ARGS,
    EXT_PYDANTIC_V1,
    EXT_PYDANTIC_V2,
    JsonPlusSerializer,
)

from .._adapters.words import Fixed

_UNPACKED = "unpacked"
_WITH_FIELDS = (EXT_CONSTRUCTOR_KW_ARGS, EXT_PYDANTIC_V1, EXT_PYDANTIC_V2)


def is_transparent(serde: SerializerProtocol) -> bool:
    """Say whether the serializer is the standard one. Any other may be encrypting, so it gets every value."""
    return type(serde) is JsonPlusSerializer


def dump(serde: SerializerProtocol, value: object) -> tuple[str, object]:
    """Return a value's type, and its bytes or their content."""
    type_, data = serde.dumps_typed(value)
    if type_ == "msgpack" and is_transparent(serde):
        # In MessagePack a text has its length before it, which an erasure of escaped text would make wrong.
        try:
            content = _unpack(data)
            if _pack(content) == data:
                return _UNPACKED, _with_fixed_names(content)
        except (ValueError, TypeError):
            pass
    return type_, bytes(data)


def load(serde: SerializerProtocol, type_: str, content: Any) -> Any:
    """Return the value that `dump` was given."""
    return serde.loads_typed(("msgpack", _pack(content)) if type_ == _UNPACKED else (type_, content))


def _unpack(data: bytes) -> Any:
    """Return the content, in which a tuple stands for an extension."""
    return ormsgpack.unpackb(
        data, ext_hook=lambda code, inner: (code, _unpack(inner)), option=ormsgpack.OPT_NON_STR_KEYS
    )


def _with_fixed_names(content: object) -> object:
    """Mark the names that an object is built from: its module, its class, its fields and its constructor."""
    match content:
        case tuple((code, [str(module), str(name), arguments, *method])):
            arguments = _with_fixed_names(arguments)
            if code in _WITH_FIELDS and isinstance(arguments, dict):
                arguments = {Fixed(key) if isinstance(key, str) else key: item for key, item in arguments.items()}
            rest = [Fixed(each) if isinstance(each, str) else each for each in method]
            return code, [Fixed(module), Fixed(name), arguments, *rest]
        case tuple((code, inner)):
            return code, _with_fixed_names(inner)
        case list():
            return [_with_fixed_names(item) for item in content]
        case dict():
            return {key: _with_fixed_names(item) for key, item in content.items()}
    return content


def _pack(content: object) -> bytes:
    return ormsgpack.packb(
        content,
        default=lambda extension: ormsgpack.Ext(extension[0], _pack(extension[1])),
        option=ormsgpack.OPT_NON_STR_KEYS | ormsgpack.OPT_PASSTHROUGH_TUPLE,
    )
