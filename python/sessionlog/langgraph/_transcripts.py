"""Storage for `TranscriptChannel`, whose checkpoints hold only a pointer into a list that grows."""

from collections.abc import Callable
from typing import Any

from langgraph.checkpoint.base import TranscriptConflictError
from langgraph.checkpoint.serde.types import _Transcript, _TranscriptEntry, _TranscriptRef, _TranscriptWrite

from .._errors import InvalidError
from ._checkpoints import Checkpoints, Key


def _entries(checkpoints: Checkpoints, namespace: str, ref: _TranscriptRef) -> list[tuple[str, int]]:
    """Return the entries up to a pointer, through the transcripts that it was forked from."""
    entries: list[tuple[str, int]] = []
    id_: str | None = ref.transcript_id
    head = ref.head
    while id_ is not None and (transcript := checkpoints.transcripts.get((namespace, id_))):
        entries[:0] = transcript.entries[: max(0, head - transcript.fork_seq)]
        id_, head = transcript.parent, min(head, transcript.fork_seq)
    if len(entries) != ref.head:
        raise InvalidError(f"the transcript {ref.transcript_id} has {len(entries)} entries, not {ref.head}")
    return entries


def read(checkpoints: Checkpoints, namespace: str, ref: _TranscriptRef, load: Callable[[int], Any]) -> _Transcript:
    """Return a transcript up to a pointer."""
    numbered = enumerate(_entries(checkpoints, namespace, ref), start=1)
    entries = [_TranscriptEntry(seq, message_id, load(value)) for seq, (message_id, value) in numbered]
    own = checkpoints.transcripts.get((namespace, ref.transcript_id))
    return _Transcript(ref.transcript_id, entries, own is not None and own.fork_seq + len(own.entries) > ref.head)


def additions(checkpoints: Checkpoints, key: Key, write: _TranscriptWrite, add: Callable[[object], int]) -> list[Any]:
    """Check a write, and return what the record of the checkpoint `key` must hold for it."""
    namespace, name = key[0], f"the transcript {write.transcript_id}"
    stored = checkpoints.transcripts.get((namespace, write.transcript_id))
    if [entry.seq for entry in write.entries] != list(range(write.base + 1, write.head + 1)):
        raise InvalidError(f"{name}: the entries must be numbered {write.base + 1} to {write.head}")
    if not all(entry.message_id for entry in write.entries):
        raise InvalidError(f"{name}: each entry needs a message_id")

    if stored is None:
        if write.base != (write.fork_seq or 0):
            raise InvalidError(f"{name} is new, so it cannot go on from entry {write.base}")
        if write.parent_transcript_id is not None:
            _entries(checkpoints, namespace, _TranscriptRef(write.parent_transcript_id, write.base))
    else:
        length = stored.fork_seq + len(stored.entries)
        if write.base > length:
            raise InvalidError(f"{name} has {length} entries, so it cannot go on from entry {write.base}")
        if write.entries and write.base < length:
            held = stored.entries[write.base - stored.fork_seq : write.head - stored.fork_seq]
            is_retry = key in checkpoints.puts and [it[0] for it in held] == [it.message_id for it in write.entries]
            if not is_retry:
                raise TranscriptConflictError(f"{name} already holds entry {write.base + 1}")
            write = write._replace(entries=())
    entries = [[entry.message_id, add(entry.value)] for entry in write.entries]
    return [write.transcript_id, write.parent_transcript_id, write.fork_seq or 0, entries]
