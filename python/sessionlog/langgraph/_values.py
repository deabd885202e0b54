"""A graph's values, split so that each part is stored once however many checkpoints hold it.

A list, a dictionary, a `Send` and a delta channel's snapshot are sequences of parts. A sequence is stored as the
longest beginning that an earlier one shares, and the rest. A part is the number of a value, or a little JSON.
"""

import hashlib
import itertools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.types import Send
from pydantic import BaseModel

from .._adapters import trees, words
from .._adapters.records import Batch, Log
from . import _leaves
from ._messages import Line, as_messages, line_of

_Part: TypeAlias = int | str
_Prefix: TypeAlias = tuple[int, int]
"""A stored sequence, and how many of its parts."""

_JSON, _MESSAGE, _LEAF = "j", "m", "x"
_LIST, _DICT, _SEND, _SNAPSHOT = "l", "d", "s", "n"
_FROM_PARTS: dict[str, Callable[[list[Any]], object]] = {
    _LIST: lambda parts: parts,
    _DICT: lambda parts: dict(zip(parts[::2], parts[1::2], strict=True)),
    _SEND: lambda parts: Send(parts[0], parts[1], timeout=parts[2]),
    _SNAPSHOT: lambda parts: _DeltaSnapshot(parts[0]),
}
_EMPTY: _Prefix = (0, 0)
_MAX_INLINE_CHARS = 128
# It stands between the parts in a sequence's JSON, and in no part.
_SEPARATOR = ",\t"

_MESSAGE_TYPES: dict[str, type[BaseMessage]] = {
    "ai": AIMessage,
    "human": HumanMessage,
    "system": SystemMessage,
    "tool": ToolMessage,
}
_MESSAGE_NAMES = {type_: name for name, type_ in _MESSAGE_TYPES.items()}
# The fields that a message is stored without, if they have these values. Stored messages depend on them.
_BLANKS: dict[str, Callable[[], dict[str, Any]]] = {
    "ai": lambda: {
        "content": "", "additional_kwargs": {}, "response_metadata": {}, "type": "ai", "name": None, "id": None,
        "tool_calls": [], "invalid_tool_calls": [], "usage_metadata": None,
    },
    "human": lambda: {
        "content": "", "additional_kwargs": {}, "response_metadata": {}, "type": "human", "name": None, "id": None,
    },
    "system": lambda: {
        "content": "", "additional_kwargs": {}, "response_metadata": {}, "type": "system", "name": None, "id": None,
    },
    "tool": lambda: {
        "content": "", "additional_kwargs": {}, "response_metadata": {}, "type": "tool", "name": None, "id": None,
        "tool_call_id": "", "artifact": None, "status": "success",
    },
}  # fmt: skip
# For each type: its class, its blank, and the names of its fields if this version of LangChain has just those.
_BUILDERS = {
    name: (
        type_,
        _BLANKS[name],
        set(type_.model_fields) if _BLANKS[name]().keys() == type_.model_fields.keys() else None,
    )
    for name, type_ in _MESSAGE_TYPES.items()
}
_FIELDS, _EXTRAS = operator.attrgetter("__dict__"), operator.attrgetter("__pydantic_extra__")
_MIN_CONVERSATION_MESSAGES = 16
_new = object.__new__
_set_fields, _set_field_names, _set_extras, _set_private = (
    vars(BaseModel)[slot].__set__
    for slot in ("__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")
)


class _NotPlainError(Exception):
    pass


def _plain_copy(value: Any) -> Any:
    """Copy a value that is made of JSON's types alone."""
    type_ = type(value)
    if type_ is str or type_ is int or type_ is bool or value is None or type_ is float:
        return value
    if type_ is list:
        return [_plain_copy(item) for item in value]
    if type_ is dict and all(type(key) is str for key in value):
        return {key: _plain_copy(item) for key, item in value.items()}
    raise _NotPlainError


class _Known:
    """A message as it was when it was last saved."""

    __slots__ = ("fields", "line", "number", "type")

    def __init__(self, message: BaseMessage) -> None:
        self.type = type(message)
        self.fields = _plain_copy(message.__dict__)
        self.line = line_of(message)
        self.number: int | None = None


class _Memory:
    """What lets a writer find the parts that are stored already."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._value_count = 0
        self.longer: dict[tuple[_Prefix, _Part], _Prefix] = {}
        self.messages: dict[object, _Known] = {}
        self.conversation: list[_Known] = []
        """The long list of messages that was saved last, which the next one usually extends."""
        self.encrypted: dict[bytes, int] = {}

    def catch_up(self) -> None:
        for number in range(self._value_count, len(self._log.headers)):
            kind, _, _, *details = self._log.headers[number]
            if kind in _FROM_PARTS:
                prefix = (details[0], details[1])
                for part in _own_parts(self._log, number):
                    prefix = self.longer.setdefault((prefix, part), (number, prefix[1] + 1))
        self._value_count = len(self._log.headers)


def _own_parts(log: Log, number: int) -> list[_Part]:
    """Return the parts that a sequence adds to its beginning."""
    parts: list[Any] = log.headers[number][5:]
    if None not in parts:
        return parts
    inline = iter(log.stored(number)[0][1:-1].split(_SEPARATOR))
    return [next(inline) if part is None else part for part in parts]


class Writer:
    """Adds values to one batch."""

    def __init__(self, batch: Batch, serde: SerializerProtocol) -> None:
        self._batch = batch
        self._serde = serde
        self._is_transparent = _leaves.is_transparent(serde)
        self._memory = batch.log.view(_Memory)
        # Holding the message keeps its address from being used again.
        self._compared: dict[int, tuple[BaseMessage, _Known | None]] = {}
        self._compared_lists: dict[int, tuple[list[Any], list[_Known] | None]] = {}

    def line(self, message: BaseMessage) -> Line:
        """Return what a message says."""
        known = self._known(message)
        return known.line if known else line_of(message)

    def lines(self, items: list[Any]) -> list[Line]:
        """Return what the messages in a list say."""
        if conversation := self._conversation(items):
            return [known.line for known in conversation]
        return [self.line(message) for message in as_messages(items)]

    def add(self, value: object) -> int:
        """Return the number of a value, storing what is new in it."""
        if type(value) is list and len(value) == 1 and type(value[0]) in _MESSAGE_NAMES:
            # Most nodes write a list of one message. A negative number stands for that, and needs no value.
            return ~self.add(value[0])
        part = self._part(value)
        return part if isinstance(part, int) else self._batch.add_encoded(part, (), _JSON)

    def _known(self, message: BaseMessage) -> _Known | None:
        """Return a message's fields, if it is of a standard type and they are plain."""
        if compared := self._compared.get(id(message)):
            return compared[1]
        known = None
        if type(message) in _MESSAGE_NAMES and not message.__pydantic_extra__:
            key = message.id or id(message)
            known = self._memory.messages.get(key)
            try:
                # Nodes change messages in place, so the id only says which copy to compare with. That is
                # quick, because the copy shares its strings.
                if known is None or known.type is not type(message) or known.fields != message.__dict__:
                    known = self._memory.messages[key] = _Known(message)
            except (_NotPlainError, ValueError):  # An array refuses to be compared.
                known = None
        self._compared[id(message)] = (message, known)
        return known

    def _conversation(self, items: list[Any]) -> list[_Known] | None:
        """Do what `_known` does for a long list, if it has nothing but such messages."""
        if len(items) < _MIN_CONVERSATION_MESSAGES or not self._is_transparent:
            return None
        if id(items) not in self._compared_lists:
            self._compared_lists[id(items)] = (items, self._compare(list(items)))
        return self._compared_lists[id(items)][1]

    def _compare(self, items: list[Any]) -> list[_Known] | None:
        if not set(map(type, items)) <= _MESSAGE_NAMES.keys() or any(map(_EXTRAS, items)):
            return None
        # Every step compares every message, so that is done in one call. Their fields include their types.
        conversation = self._memory.conversation[: len(items)]
        try:
            if list(map(_FIELDS, items[: len(conversation)])) != [known.fields for known in conversation]:
                conversation = []
        except ValueError:
            return None
        for message in items[len(conversation) :]:
            if (known := self._known(message)) is None:
                return None
            conversation.append(known)
        self._memory.conversation = conversation
        return conversation

    def _number(self, known: _Known) -> int:
        if known.number is None:
            name = _MESSAGE_NAMES[known.type]
            blank = _BLANKS[name]()
            fields = {key: value for key, value in known.fields.items() if key not in blank or blank[key] != value}
            known.number = self._batch.add_value(fields, _MESSAGE, name)
        return known.number

    def _part(self, value: Any) -> _Part:
        type_ = type(value)
        if type_ in _MESSAGE_NAMES and self._is_transparent and (known := self._known(value)):
            return self._number(known)
        if type_ is list and (conversation := self._conversation(value)):
            return self._joined(_LIST, [known.number or self._number(known) for known in conversation])
        if type_ is Send:
            node = words.Fixed(value.node) if self._is_transparent else value.node
            return self._sequence(_SEND, (node, value.arg, value.timeout))
        if type_ is _DeltaSnapshot:
            return self._sequence(_SNAPSHOT, [value.value])
        if type_ is list and (self._is_transparent or not all(map(_is_small, value))):
            return self._sequence(_LIST, words.in_list(value) if self._is_transparent else value)
        if type_ is dict and all(type(key) is str for key in value) and self._splits(value):
            pairs = itertools.starmap(words.in_entry, value.items()) if self._is_transparent else value.items()
            return self._sequence(_DICT, itertools.chain.from_iterable(pairs))
        if self._is_transparent and (type_ is str or type_ is words.Fixed or _is_small(value)):
            body, texts = self._batch.encode(value)
            is_inline = len(body) <= _MAX_INLINE_CHARS and not texts
            return body if is_inline else self._batch.add_encoded(body, texts, _JSON)
        return self._leaf(value)

    def _splits(self, dictionary: dict[str, object]) -> bool:
        return self._is_transparent or any(isinstance(item, list | dict) for item in dictionary.values())

    def _leaf(self, value: object) -> int:
        if not isinstance(self._serde, EncryptedSerializer):
            type_, content = _leaves.dump(self._serde, value)
            return self._batch.add_value(content, _LEAF, type_)
        # Each encryption of a value differs, so a repeat is known by a hash that stays in memory.
        plain_type, plain = self._serde.serde.dumps_typed(value)
        key = plain_type.encode() + hashlib.sha256(plain).digest()
        if key not in self._memory.encrypted:
            type_, content = _leaves.dump(self._serde, value)
            self._memory.encrypted[key] = self._batch.add_value(content, _LEAF, type_)
        return self._memory.encrypted[key]

    def _sequence(self, kind: str, items: Iterable[object]) -> _Part:
        return self._joined(kind, [self._part(item) for item in items])

    def _joined(self, kind: str, parts: list[_Part]) -> _Part:
        if kind in (_LIST, _DICT) and (inline := _inline(kind, parts)):
            return inline
        prefix, longer = _EMPTY, self._memory.longer
        for part in parts:
            if (next_prefix := longer.get((prefix, part))) is None:
                break
            prefix = next_prefix
        number, length = prefix
        if length == len(parts) > 0:
            stored_kind, _, _, _, shared, *own = self._batch.log.headers[number]
            if stored_kind == kind and shared + len(own) == length:
                return number
        rest = parts[length:]
        body = _SEPARATOR.join(part for part in rest if isinstance(part, str))
        numbers = (part if isinstance(part, int) else None for part in rest)
        return self._batch.add_encoded(f"[{body}]", (), kind, number, length, *numbers)


def _is_small(value: object) -> bool:
    return value is None or type(value) in (bool, int) or (type(value) is float and math.isfinite(value))


def _inline(kind: str, parts: list[_Part]) -> str | None:
    """Return the JSON of a list or a dictionary, if it is too small to be worth a value of its own."""
    if len(parts) > _MAX_INLINE_CHARS:
        return None
    texts = [part for part in parts if isinstance(part, str)]
    if len(texts) < len(parts) or sum(map(len, texts)) + len(texts) > _MAX_INLINE_CHARS:
        return None
    if kind == _LIST:
        return f"[{','.join(texts)}]"
    if any(key.startswith('"$') for key in texts[::2]):
        return None
    return "{" + ",".join(map("{}:{}".format, texts[::2], texts[1::2])) + "}"


def load(log: Log, serde: SerializerProtocol, number: int) -> Any:
    """Return a new copy of a value."""
    if number < 0:
        return [load(log, serde, ~number)]
    header = log.headers[number]
    kind = header[0]
    if kind == _MESSAGE:
        return _messages([header[3]], [log.value(number)])[0]
    if kind == _JSON:
        return log.value(number)
    if kind == _LEAF:
        return _leaves.load(serde, header[3], log.value(number))

    # Collect the parts from the last to the first, through the sequences that this one extends.
    parts: list[_Part] = []
    length = header[4] + len(header) - 5
    while length > 0:
        header = log.headers[number]
        own = header[5 : 5 + length - header[4]]
        parts += reversed(_own_parts(log, number)[: len(own)] if None in own else own)
        number, length = header[3], header[4]
    parts.reverse()

    numbers = [part for part in parts if type(part) is int and log.headers[part][0] == _MESSAGE]
    if len(numbers) == len(parts) > 1:
        return _FROM_PARTS[kind](_messages([log.headers[at][3] for at in numbers], log.values(numbers)))
    items = [load(log, serde, part) if isinstance(part, int) else trees.decode(part, ()) for part in parts]
    return _FROM_PARTS[kind](items)


def _messages(names: list[str], stored: list[dict[str, Any]]) -> list[BaseMessage]:
    """Return messages of the named types. `stored` is used up."""
    messages = []
    for place, name in enumerate(names):
        type_, make_blank, field_names = _BUILDERS[name]
        fields = make_blank()
        fields |= stored[place]
        # Freeing each as the message is made spares the garbage collector a pass over all of them.
        stored[place] = fields
        if field_names is None or len(fields) != len(field_names):
            # Another version of LangChain wrote it, or has other fields.
            messages.append(type_(**fields))
            continue
        # These fields were a valid message's. Validating them again would take most of a resume's time.
        message = _new(type_)
        _set_fields(message, fields)
        _set_field_names(message, field_names.copy())
        _set_extras(message, {})
        _set_private(message, None)
        messages.append(message)
    return messages
