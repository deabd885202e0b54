"""A thread's checkpoints and pending writes, by the numbers of their values."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from .. import _wire
from .._adapters import trees
from .._adapters.records import Log

Key: TypeAlias = tuple[str, str]
"""A namespace and a checkpoint's id."""


class Saved(NamedTuple):
    """A checkpoint."""

    parent: str | None
    channels: dict[str, int]
    metadata: int
    extras: int | None
    """The fields that later versions of LangGraph may add."""
    skeleton: str
    """The JSON of its other fields."""

    def appendix(self) -> str:
        """Return it as its record's appendix, which a resume reads only for the checkpoint that it needs."""
        return f"{_wire.dumps(self[:-1])}\t{self.skeleton}"


class Write(NamedTuple):
    """A pending write. These sort in the order in which they are applied."""

    task_path: str
    task_id: str
    place: int
    channel: str
    value: int
    sequence: int


class Transcript(NamedTuple):
    """What a `TranscriptChannel` has stored under one id."""

    parent: str | None
    fork_seq: int
    entries: list[tuple[str, int]]
    """The id and the value of each message after `fork_seq`."""


class Checkpoints:
    """A view of the saver's records."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._record_count = 0
        self._clear()

    def _clear(self) -> None:
        self.puts: dict[Key, int] = {}
        """The number of each checkpoint's record."""
        self.removed: set[Key] = set()
        """Pruned checkpoints. They stay in `puts`, because delta channels are rebuilt through them."""
        self.last_put: dict[str, str] = {}
        """The checkpoint that was written last in each namespace."""
        self.transcripts: dict[Key, Transcript] = {}
        self.ids: set[str] = set()
        self._writes: dict[Key, list[int]] = {}
        self._unsorted_writes: list[int] = []
        self._has_sought_writes = False

    def catch_up(self) -> None:
        """Take in what the log has gained."""
        start, all_arguments = self._record_count, self._log.arguments
        for record, operation in enumerate(self._log.operations[start:], start):
            if operation == "writes":
                self._unsorted_writes.append(record)
            elif operation == "put":
                arguments = all_arguments[record]
                key = (arguments[0], arguments[1])
                self.puts[key] = record
                self.last_put[key[0]] = key[1]
                self.ids.add(key[1])
                if self.removed or len(arguments) > 2:
                    self._put_rest(key, arguments[2:])
            elif operation == "remove":
                self.removed.update((namespace, id_) for namespace, id_ in all_arguments[record])
            elif operation == "clear":
                self._clear()
        self._record_count = len(all_arguments)

    def _put_rest(self, key: Key, transcripts: list[Any]) -> None:
        if key in self.removed:
            self.removed.discard(key)
            self._sorted_writes().pop(key, None)
        for transcript_id, source, fork_seq, entries in transcripts:
            transcript = self.transcripts.setdefault((key[0], transcript_id), Transcript(source, fork_seq, []))
            transcript.entries.extend(map(tuple, entries))

    def saved(self, key: Key) -> Saved:
        """Return a checkpoint."""
        fields, _, skeleton = self._log.appendices[self.puts[key]].partition("\t")
        return Saved._make([*trees.parse(fields), skeleton])

    def visible(self) -> list[Key]:
        """Return the checkpoints that have not been removed."""
        return [key for key in self.puts if key not in self.removed]

    def find(self, namespace: str, id_: str | None) -> Key | None:
        """Return a checkpoint, or with no id the latest of its namespace."""
        if not id_:
            return max([key for key in self.puts if key[0] == namespace and key not in self.removed], default=None)
        key = (namespace, id_)
        return key if key in self.puts and key not in self.removed else None

    def writes(self, key: Key) -> list[Write]:
        """Return a checkpoint's pending writes, in order."""
        writes: dict[tuple[str, int], Write] = {}
        for record in self._write_records(key):
            task_id, task_path, listed = trees.parse(self._log.appendices[record])
            for place, channel, value in listed:
                # An error, an interrupt and the like have a negative place, and the last of those counts.
                if place < 0 or (task_id, place) not in writes:
                    writes[task_id, place] = Write(
                        task_path, task_id, place, channel, value, self._log.sequences[record]
                    )
        return sorted(writes.values())

    def _write_records(self, key: Key) -> list[int]:
        if self._has_sought_writes:
            return self._sorted_writes().get(key, [])
        # A resume asks about one checkpoint, and looking for that is quicker than sorting them all.
        self._has_sought_writes = True
        wanted, arguments = list(key), self._log.arguments
        return self._writes.get(key, []) + [record for record in self._unsorted_writes if arguments[record] == wanted]

    def _sorted_writes(self) -> dict[Key, list[int]]:
        for record in self._unsorted_writes:
            namespace, id_ = self._log.arguments[record]
            self._writes.setdefault((namespace, id_), []).append(record)
        self._unsorted_writes.clear()
        return self._writes

    def ancestors(self, key: Key) -> Iterator[tuple[Key, Saved]]:
        """Yield a checkpoint's parent, then that one's, and so on."""
        seen = {key}
        parent = self.saved(key).parent if key in self.puts else None
        while parent and (key := (key[0], parent)) in self.puts and key not in seen:
            seen.add(key)
            saved = self.saved(key)
            yield key, saved
            parent = saved.parent
