"""The adapters' own records, and the values in them.

A record is a `source_record` event. Its `kind`, which an erasure never changes, holds the structure: the JSON of
`operation, value headers, arguments`, then perhaps a tab and an appendix that is parsed only on demand. Its `raw`,
which an erasure does change, is a JSON list of the values. Values are numbered through the whole log, and so are
the texts of its events.

A value's header is `[kind, texts, fixed words, details...]`. The texts that it points at are null, a number or a
list of numbers. Its fixed words are null, or the number of a value that has them as its details.

A resume reads thousands of records, and most of its time goes to making lists. So this layout has few.
"""

import bisect
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar, cast

from .. import _native, _wire
from .._errors import DamagedError, NotFoundError
from .._wire import Object
from . import erased, trees, words
from .erased import Erased

Row: TypeAlias = tuple[int, str, str, list[str], list[str]]
"""An event's sequence, type and turn, its ids and fixed words, and its texts."""
Header: TypeAlias = list[Any]
_Key: TypeAlias = tuple[object, ...]

# The audit hides source records whose format starts with this.
FORMAT_PREFIX = "adapter:"
_WORDS = "w"
# It stands between the values of a record, and in no value.
_SEPARATOR = ",\r"


class Record(NamedTuple):
    """One record, without its values and its appendix."""

    sequence: int
    operation: str
    arguments: list[Any]


class View(Protocol):
    """Something that is folded from a log."""

    def catch_up(self) -> None:
        """Take in what the log has gained."""


_V = TypeVar("_V", bound=View)


class Log:
    """All that has been read of one session."""

    def __init__(self, format_: str, erased_: Erased) -> None:
        self.format = format_
        self.erased = erased_
        """What a run may still hold from before an erasure, and must not store again."""
        self.erased_at = 0
        """The sequence of the last erasure."""
        self.rows: list[Row] = []
        # The records' fields, as columns.
        self.sequences: list[int] = []
        self.operations: list[str] = []
        self.arguments: list[list[Any]] = []
        self.appendices: list[str] = []
        self.texts: list[str] = []
        self.headers: list[Header] = []
        # For each record: its first value, how many texts come before it, and its values' JSON once it is needed.
        self._first_values: list[int] = []
        self._text_counts: list[int] = []
        self._bodies: list[str | list[str]] = []
        self._views: dict[object, View] = {}

    def extend(self, page: "_native.Page") -> None:
        """Take in new events."""
        self._text_counts += map(len(self.texts).__add__, page["text_counts"])
        for sequence, kind, _, _, texts in page["rows"]:
            if kind == "lost":
                # Values are numbered by their order, so everything after a gap would be misread.
                raise DamagedError(f"event {sequence} was lost in a repair: fork the session before it")
            if kind == "text_erased":
                self.erased_at = sequence
            self.texts += texts
        self.rows += page["rows"]
        self._bodies += page["bodies"]
        if page["sequences"]:
            # A resume reads thousands of records, so no Python code runs for each.
            heads = trees.parse(f"[{page['heads']}]")
            headers = heads[1::3]
            self.sequences += page["sequences"]
            self.operations += heads[::3]
            self.arguments += heads[2::3]
            self.appendices += page["appendices"]
            self._first_values += itertools.accumulate(map(len, headers[:-1]), initial=len(self.headers))
            self.headers += itertools.chain.from_iterable(headers)

    def records(self, start: int = 0) -> list[Record]:
        """Return the records from one on."""
        return list(map(Record, self.sequences[start:], self.operations[start:], self.arguments[start:]))

    def view(self, make: Callable[["Log"], _V]) -> _V:
        """Return a view, which is folded on first use and kept current from then on."""
        if make not in self._views:
            self._views[make] = make(self)
        view = self._views[make]
        view.catch_up()
        return cast(_V, view)

    def stored(self, number: int) -> tuple[str, list[str]]:
        """Return a value's JSON, and the texts that were left out of it."""
        record = bisect.bisect(self._first_values, number) - 1
        _, texts, words_number = self.headers[number][:3]
        body = self._body(number, record)
        if words_number is not None:
            body = words.put_back(body, tuple(self.headers[words_number][3:]))
        return body, self._texts_at(texts, record)

    def _body(self, number: int, record: int) -> str:
        bodies = self._bodies[record]
        if isinstance(bodies, str):
            if _SEPARATOR not in bodies:
                return bodies[1:-1]
            bodies = self._bodies[record] = bodies[1:-1].split(_SEPARATOR)
        return bodies[number - self._first_values[record]]

    def _texts_at(self, numbers: int | list[int] | None, record: int) -> list[str]:
        # A negative number counts back from the record, and names a text of its own batch.
        if isinstance(numbers, int):
            return [self.texts[numbers if numbers >= 0 else self._text_counts[record] + numbers]]
        return [self._texts_at(number, record)[0] for number in numbers or ()]

    def note_erasure(self, before: "Log") -> None:
        """Learn what has been erased, from an earlier reading of the same log."""
        if self.erased_at <= before.erased_at:
            return
        for old, new in zip(before.texts, self.texts, strict=False):
            erased.note(self.erased, old, new)
        for number in range(min(len(before.headers), len(self.headers))):
            erased.note(self.erased, before.stored(number)[0], self.stored(number)[0])

    def value(self, number: int) -> Any:
        """Return a new copy of a value."""
        body, texts = self.stored(number)
        return trees.decode(body, texts)

    def values(self, numbers: Sequence[int]) -> list[Any]:
        """Do the same for many. Each stage is one call for all of them, which halves the time of a resume."""
        records = [bisect.bisect(self._first_values, number) - 1 for number in numbers]
        headers = list(map(self.headers.__getitem__, numbers))
        bodies = list(map(self._body, numbers, records))
        word_lists = [header[2] for header in headers if header[2] is not None]
        fixed = {number: self.headers[number][3:] for number in set(word_lists)}
        all_words = tuple(itertools.chain.from_iterable(map(fixed.__getitem__, word_lists)))
        parsed = trees.parse(words.put_back(f"[{','.join(bodies)}]", all_words))
        texts = map(self._texts_at, [header[1] for header in headers], records)
        return list(map(trees.with_tags_read, parsed, bodies, texts))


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
            kind, _, _, *details = log.headers[number]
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
        self._record: tuple[str, str, str] | None = None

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
        return self.add_encoded(*self.encode(value), kind, *details)

    def encode(self, value: object) -> tuple[str, tuple[str, ...]]:
        """Return a value's JSON, and the texts of events that it points at."""
        return trees.encode(value, self, self.log.erased)

    def add_encoded(self, body: str, texts: tuple[str, ...], kind: str, *details: str | int | None) -> int:
        """Do the same for what `encode` gave."""
        key = (kind, body, texts, *details)
        number = self._index.values.get(key, self._values.get(key))
        if number is None:
            body, fixed = words.take_out(body)
            words_number = self.add_encoded("[]", (), _WORDS, *fixed) if fixed else None
            number = self._values[key] = len(self.log.headers) + len(self._headers)
            pointers = [self._text_number(text) for text in texts]
            self._headers.append(
                [kind, pointers[0] if len(pointers) == 1 else pointers or None, words_number, *details]
            )
            self._bodies.append(body)
        return number

    def _text_number(self, text: str) -> int:
        if text in self._index.texts:
            return self._index.texts[text]
        # Mail may be taken in just before this batch, so its own texts have no known number yet.
        return self._text_places[text] - len(self._texts)

    def set_record(self, operation: str, *arguments: object, appendix: str = "") -> None:
        """Finish the batch with a record of its values. The arguments cannot be erased, so give no user's text."""
        head = _wire.dumps([operation, self._headers, arguments])[1:-1]
        kind = f"{head}\t{appendix}" if appendix else head
        self._record = (self.log.format, kind, f"[{_SEPARATOR.join(self._bodies)}]")

    def store(self, session: _native.Session) -> None:
        """Store it, unless it is empty."""
        withdrawn: set[str] = set()
        events = [_wire.dumps(event) for event in self.events if not _withdraws_nothing(event, session, withdrawn)]
        if events or self._record:
            session.append(events, self._record)


def _withdraws_nothing(event: Object, session: _native.Session, withdrawn: set[str]) -> bool:
    """Say whether an event is the withdrawal of a request that has been answered, canceled or withdrawn."""
    if event["type"] == "prompt_withdrawn":
        request_id = event["payload"]["prompt_id"]
        if request_id in withdrawn:
            return True
        withdrawn.add(request_id)
        try:
            session.pending(request_id)
        except NotFoundError:
            return True
    return False
