"""Keeping the log's events in step with the messages in a graph's state."""

from collections.abc import Callable, Mapping
from typing import Any

from langgraph.checkpoint.serde.types import _DeltaSnapshot, _TranscriptWrite

from .._adapters.mirror import Mirror
from .._adapters.records import Batch, Log
from .._adapters.transcript import Said
from .._wire import Object
from ._checkpoints import Checkpoints, Key
from ._messages import Line, after_writes
from ._values import Writer

# Each run of a subgraph has a namespace of its own.
_REMEMBERED_NAMESPACES = 32


class _Latest:
    """The messages of the checkpoint that was last used in each namespace."""

    def __init__(self, _: Log) -> None:
        self.by_namespace: dict[str, tuple[str, list[Line]]] = {}

    def catch_up(self) -> None:
        pass


class Conversation:
    """Adds the events for one checkpoint, or for one task's writes."""

    def __init__(self, batch: Batch, writer: Writer, channel: str, load: Callable[[int], Any]) -> None:
        self._batch = batch
        self._writer = writer
        self._channel = channel
        self._load = load
        self._checkpoints = batch.log.view(Checkpoints)
        self._latest = batch.log.view(_Latest).by_namespace

    def note_checkpoint(self, key: Key, parent: str | None, values: Mapping[str, object]) -> None:
        """Show a checkpoint's messages. Only the root graph's decide what leaves the current branch."""
        value = values.get(self._channel)
        lines = self._held(value)
        if lines is None:
            # A delta or transcript channel does not hold its messages.
            before = (key[0], parent or "")
            # A transcript's checkpoint can overtake the writes that it follows, but it has their messages too.
            added = value.entries if isinstance(value, _TranscriptWrite) and not self._written(before) else ()
            lines = self._after(before, [entry.value for entry in added])
        self._remember(key, lines)
        self._show(key, lines, removes=not key[0])

    def note_writes(self, key: Key, writes: list[object]) -> None:
        """Add the messages that a task wrote, so that their text is stored in their events and not twice."""
        # Late writes are shown by the checkpoint that overtook them.
        if writes and self._checkpoints.last_put.get(key[0]) == key[1]:
            self._show(key, self._after(key, writes), removes=False)

    def _show(self, key: Key, lines: list[Line], *, removes: bool) -> None:
        def usage_of(reply: Said) -> Object | None:
            return next((usage for _, said, usage in reversed(lines) if said is reply), None)

        messages = [said for _, said, _ in lines if said]
        Mirror(self._batch).show(messages, removes=removes, is_main=not key[0], usage_of=usage_of)

    def _remember(self, key: Key, lines: list[Line]) -> None:
        self._latest.pop(key[0], None)
        self._latest[key[0]] = (key[1], lines)
        if len(self._latest) > _REMEMBERED_NAMESPACES:
            del self._latest[next(iter(self._latest))]

    def _held(self, value: object) -> list[Line] | None:
        if isinstance(value, _DeltaSnapshot):
            value = value.value
        return self._writer.lines(value) if isinstance(value, list) else None

    def _written(self, key: Key) -> list[object]:
        return [self._load(write.value) for write in self._checkpoints.writes(key) if write.channel == self._channel]

    def _after(self, key: Key, new_writes: list[object]) -> list[Line]:
        return after_writes(self._at(key), self._written(key) + new_writes, self._writer.line)

    def _at(self, key: Key) -> list[Line]:
        """Return a stored checkpoint's messages."""
        latest_id, lines = self._latest.get(key[0], ("", []))
        if latest_id == key[1] or key not in self._checkpoints.puts:
            return lines if latest_id == key[1] else []
        start: list[Line] = []
        writes: list[object] = []
        for each, saved in [(key, self._checkpoints.saved(key)), *self._checkpoints.ancestors(key)]:
            if each != key:
                writes[:0] = self._written(each)
            number = saved.channels.get(self._channel)
            if number is not None and (held := self._held(self._load(number))) is not None:
                start = held
                break
        lines = after_writes(start, writes, self._writer.line)
        self._remember(key, lines)
        return lines
