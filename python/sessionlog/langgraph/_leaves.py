"""Values that are not split further, as the graph's serializer writes them."""

from typing import Any

import ormsgpack
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

_UNPACKED = "unpacked"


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
                return _UNPACKED, content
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


def _pack(content: object) -> bytes:
    return ormsgpack.packb(
        content,
        default=lambda extension: ormsgpack.Ext(extension[0], _pack(extension[1])),
        option=ormsgpack.OPT_NON_STR_KEYS | ormsgpack.OPT_PASSTHROUGH_TUPLE,
    )
