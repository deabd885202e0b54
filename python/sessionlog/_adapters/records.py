"""The adapters' own records, and the values in them.

A record is a `source_record` event. Its `kind`, which an erasure never changes, holds the structure:
`[operation, value headers, arguments...]`, then perhaps a tab and an appendix that is parsed only on demand. Its
`raw`, which an erasure does change, holds the JSON of each value. Values are numbered through the whole log, and
so are the texts of its events. A value's header is `[kind, numbers of the texts that it points at, details...]`.
"""

import json
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, TypeVar, cast

from .. import _wire
from .._errors import DamagedError
from .._wire import Object
from . import trees

Row: TypeAlias = tuple[int, str, str, list[str], list[str]]
"""An event's sequence, type and turn, its ids and fixed words, and its texts."""
Header: TypeAlias = list[Any]
_Key: TypeAlias = tuple[object, ...]

# The audit hides source records whose format starts with this.
FORMAT_PREFIX = "adapter:"


class Record:
    """One record, with its body still unparsed."""

    __slots__ = (
        "_bodies",
        "appendix",
        "arguments",
        "first_value",
        "operation",
        "raw",
        "sequence",
        "text_count",
    )
    operation: str
    arguments: list[Any]

    def __init__(self, sequence: int, appendix: str, raw: str, text_count: int) -> None:
        self.sequence = sequence
        self.appendix = appendix
        self.raw = raw
        self.text_count = text_count
        self.first_value = 0
        self._bodies: list[str] | None = None

    def body(self, number: int) -> str:
        """Return the JSON of one of its values."""
        if self._bodies is None:
            self._bodies = json.loads(self.raw)
        return self._bodies[number - self.first_value]


class View(Protocol):
    """Something that is folded from a log."""

    def catch_up(self) -> None:
        """Take in what the log has gained."""


_V = TypeVar("_V", bound=View)


class Log:
    """All that has been read of one session."""

    def __init__(self, format_: str) -> None:
        self.format = format_
        self.entries: list[Row | Record] = []
        self.records: list[Record] = []
        self.texts: list[str] = []
        self.headers: list[Header] = []
        self._owners: list[Record] = []
        self._views: dict[object, View] = {}

    def extend(self, rows: list[Row]) -> None:
        """Take in new events."""
        new, heads = [], []
        for row in rows:
            sequence, kind, _, words, texts = row
            if kind == "source_record" and words[0] == self.format:
                head, _, appendix = words[1].partition("\t")
                record = Record(sequence, appendix, texts[0], len(self.texts))
                new.append(record)
                heads.append(head)
                self.entries.append(record)
            elif kind == "lost":
                # Values are numbered by their order, so everything after a gap would be misread.
                raise DamagedError(f"event {sequence} was lost in a repair: fork the session before it")
            else:
                self.texts += texts
                self.entries.append(row)
        # One call parses them several times faster than one for each.
        for record, head in zip(new, json.loads(f"[{','.join(heads)}]"), strict=True):
            record.operation, headers, record.arguments = head[0], head[1], head[2:]
            record.first_value = len(self.headers)
            self.headers += headers
            self._owners += [record] * len(headers)
        self.records += new

    def view(self, make: Callable[["Log"], _V]) -> _V:
        """Return a view, which is folded on first use and kept current from then on."""
        if make not in self._views:
            self._views[make] = make(self)
        view = self._views[make]
        view.catch_up()
        return cast(_V, view)

    def stored(self, number: int) -> tuple[str, list[str]]:
        """Return a value's JSON, and the texts that were left out of it."""
        owner = self._owners[number]
        # A negative number counts back from the record, and names a text of its own batch.
        texts = [self.texts[at if at >= 0 else owner.text_count + at] for at in self.headers[number][1]]
        return owner.body(number), texts

    def value(self, number: int) -> Any:
        """Return a new copy of a value."""
        return trees.decode(*self.stored(number))


class _Index:
    """The numbers of the texts and values that are stored. Only a writer needs it."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._text_count = self._value_count = 0
        self.texts: dict[str, int] = {}
        self.values: dict[_Key, int] = {}

    def catch_up(self) -> None:
        log = self._log
        for number in range(self._text_count, len(log.texts)):
            self.texts.setdefault(log.texts[number], number)
        for number in range(self._value_count, len(log.headers)):
            kind, _, *details = log.headers[number]
            body, texts = log.stored(number)
            self.values.setdefault((kind, body, tuple(texts), *details), number)
        self._text_count, self._value_count = len(log.texts), len(log.headers)


class Batch:
    """Events and at most one record, which are stored together. Add the events before the values."""

    def __init__(self, log: Log, *, takes_events: bool) -> None:
        self.log = log
        self.takes_events = takes_events
        self.events: list[Object] = []
        self._index = log.view(_Index)
        self._texts: list[str] = []
        self._text_places: dict[str, int] = {}
        self._values: dict[_Key, int] = {}
        self._headers: list[Header] = []
        self._bodies: list[str] = []
        self._record: list[Object] = []

    def __contains__(self, text: object) -> bool:
        return text in self._index.texts or text in self._text_places

    def add_event(self, event: Object, *texts: str) -> None:
        """Add an event, with the texts that its row will have."""
        if not self.takes_events:
            return
        self.events.append(event)
        for text in texts:
            # The engine replaces a lone surrogate, and may trim a system message.
            if _wire.is_unicode(text) and event["type"] != "system_message_added":
                self._text_places[text] = len(self._texts)
            self._texts.append(text)

    def add_value(self, value: object, kind: str = "j", *details: str | int | None) -> int:
        """Return the number of a value, which is stored unless it is there already."""
        return self.add_encoded(*trees.encode(value, self), kind, *details)

    def add_encoded(self, body: str, texts: tuple[str, ...], kind: str, *details: str | int | None) -> int:
        """Do the same for what `trees.encode` gave."""
        key = (kind, body, texts, *details)
        number = self._index.values.get(key, self._values.get(key))
        if number is None:
            number = self._values[key] = len(self.log.headers) + len(self._headers)
            self._headers.append([kind, [self._text_number(text) for text in texts], *details])
            self._bodies.append(body)
        return number

    def _text_number(self, text: str) -> int:
        if text in self._index.texts:
            return self._index.texts[text]
        # Mail may be taken in just before this batch, so its own texts have no known number yet.
        return self._text_places[text] - len(self._texts)

    def set_record(self, operation: str, *arguments: object, appendix: str = "") -> None:
        """Finish the batch with a record of its values. The arguments cannot be erased, so give no user's text."""
        head = _wire.dumps([operation, self._headers, *arguments])
        kind = f"{head}\t{appendix}" if appendix else head
        payload = {"format": self.log.format, "kind": kind, "raw": _wire.dumps(self._bodies)}
        self._record = [{"type": "source_record", "payload": payload}]

    def command(self) -> str | None:
        """Return the command that stores it, unless it is empty."""
        events = self.events + self._record
        return _wire.command("append", events=events) if events else None
