"""The checkpointer."""

import asyncio
import builtins
import contextlib
import functools
import itertools
import json
import random
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_DURABILITY
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.types import _Transcript, _TranscriptRef, _TranscriptWrite

from .. import _native, _wire
from .._adapters.journal import Journal, Storage
from .._adapters.records import Batch, Log
from .._errors import ConflictError, InvalidError
from .._remote import Remote
from .._waiting import slices, until_free
from .._wire import Path
from . import _leaves, _transcripts, _values
from ._arrivals import Arrivals
from ._checkpoints import Checkpoints, Key, Saved
from ._conversation import Conversation

# The fields of a checkpoint that hold no user's data.
_SKELETON = ("v", "id", "ts", "channel_versions", "versions_seen", "updated_channels")
# How long messages wait for the checkpoint that they follow. Without it they are saved all the same.
_PATIENCE_SECONDS = 0.5


class Saver(BaseCheckpointSaver[Any], Storage):
    """Keeps each thread as a session of the store in `folder`. Threads and processes can share it.

    Every save is synced. With a `remote`, every read pulls and every save pushes, so workers need no state.
    `workspace` is the folder that a `Gate` lets tools work in. The messages under `messages_key` are also
    written as events, for the audit. With a `serde` other than the standard one, no text is.
    """

    def __init__(
        self,
        folder: Path,
        *,
        remote: Remote | str | None = None,
        workspace: Path = ".",
        messages_key: str = "messages",
        serde: SerializerProtocol | None = None,
    ) -> None:
        super().__init__(serde=serde)
        self._open("langgraph", folder, remote, workspace)
        self._messages_key = messages_key
        self._arrivals = Arrivals()

    # Reading.

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """Return the checkpoint that `config` names, or else its namespace's latest."""
        journal = self._journal(config)
        with journal.reading() as log:
            key = log.view(Checkpoints).find(_namespace(config), get_checkpoint_id(config))
            return key and self._tuple(journal, log, key)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """Yield checkpoints, newest first. With no `config`, those of every thread."""
        conf = (config or {}).get("configurable", {})
        journals = self._journals.all() if config is None else [self._journal(config)]
        end = get_checkpoint_id(before) if before else None
        found = []
        for journal in journals:
            with journal.reading() as log:
                found += [
                    (id_, namespace, journal)
                    for namespace, id_ in log.view(Checkpoints).visible()
                    if conf.get("checkpoint_ns") in (None, namespace)
                    and conf.get("checkpoint_id") in (None, "", id_)
                    and (not end or id_ < end)
                ]
        found.sort(key=lambda item: item[:2], reverse=True)
        tuples = (self._matching(journal, (namespace, id_), filter or {}) for id_, namespace, journal in found)
        yield from itertools.islice((each for each in tuples if each), None if limit is None else max(limit, 0))

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        """Return each channel's writes since its last snapshot, pruned checkpoints included."""
        histories: dict[str, DeltaChannelHistory] = {channel: {"writes": []} for channel in channels}
        with self._journal(config).reading() as log:
            checkpoints, load, unseeded = log.view(Checkpoints), self._loader(log), set(channels)
            target = checkpoints.find(_namespace(config), get_checkpoint_id(config))
            for key, saved in checkpoints.ancestors(target) if target else ():
                for write in reversed(checkpoints.writes(key)):
                    if write.channel in unseeded:
                        histories[write.channel]["writes"].append((write.task_id, write.channel, load(write.value)))
                for channel in unseeded & saved.channels.keys():
                    histories[channel]["seed"] = load(saved.channels[channel])
                unseeded -= saved.channels.keys()
                if not unseeded:
                    break
        for history in histories.values():
            history["writes"].reverse()
        return histories

    def get_transcript(self, *, config: RunnableConfig, ref: _TranscriptRef) -> _Transcript:
        """Return the entries of a `TranscriptChannel` up to a pointer."""
        with self._journal(config).reading() as log:
            return _transcripts.read(log.view(Checkpoints), _namespace(config), ref, self._loader(log))

    def get_next_version(self, current: Any, channel: None) -> Any:
        """Count in integers, except in a thread that was copied from a saver whose versions are strings."""
        if isinstance(current, str):
            return f"{int(current.split('.')[0]) + 1:032}.{random.random():016}"
        return (current or 0) + 1

    # Writing.

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        """Store a checkpoint, whose parent is the one that `config` names."""
        for outer in self._outer_checkpoints(config, metadata):
            self._arrivals.wait(*outer, _PATIENCE_SECONDS)
        return self._put(config, checkpoint, metadata)

    def _put(self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata) -> RunnableConfig:
        key, parent = (_namespace(config), checkpoint["id"]), get_checkpoint_id(config)
        skeleton = _wire.dumps({name: value for name, value in checkpoint.items() if name in _SKELETON})
        extras = {name: value for name, value in checkpoint.items() if name not in (*_SKELETON, "channel_values")}
        metadata = get_checkpoint_metadata(config, metadata)

        def build(batch: Batch) -> None:
            writer = _values.Writer(batch, self.serde)
            if conversation := self._conversation(batch, writer):
                conversation.note_checkpoint(key, parent, checkpoint["channel_values"])
            channels, transcripts = {}, []
            for channel, value in checkpoint["channel_values"].items():
                if isinstance(value, _TranscriptWrite):
                    transcripts.append(_transcripts.additions(batch.log.view(Checkpoints), key, value, writer.add))
                    value = _TranscriptRef(value.transcript_id, value.head)
                channels[channel] = writer.add(value)
            saved = Saved(parent, channels, writer.add(metadata), writer.add(extras) if extras else None, skeleton)
            batch.set_record("put", *key, *transcripts, appendix=saved.appendix())

        journal = self._journal(config)
        if not key[0] and metadata.get("source") == "input":
            journal.begin_run()
        journal.write(build)
        self._arrivals.announce(checkpoint["id"])
        return _config(config["configurable"]["thread_id"], key)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        """Store what a task has written after the checkpoint that `config` names."""
        if self._has_messages(writes):
            self._arrivals.wait(*self._awaited(config), _PATIENCE_SECONDS)
        self._put_writes(config, writes, task_id, task_path)

    def _put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str
    ) -> None:
        key = (_namespace(config), _checkpoint_id(config))

        def build(batch: Batch) -> None:
            writer = _values.Writer(batch, self.serde)
            stored = {(write.task_id, write.place) for write in batch.log.view(Checkpoints).writes(key)}
            placed = [(WRITES_IDX_MAP.get(channel, at), channel, value) for at, (channel, value) in enumerate(writes)]
            new = [write for write in placed if write[0] < 0 or (task_id, write[0]) not in stored]
            if conversation := self._conversation(batch, writer):
                conversation.note_writes(key, [value for _, channel, value in new if channel == self._messages_key])
            if new:
                listed = [(place, channel, writer.add(value)) for place, channel, value in new]
                batch.set_record("writes", *key, appendix=_wire.dumps([task_id, task_path, listed]))

        self._journal(config).write(build)

    def delete_thread(self, thread_id: str) -> None:
        """Delete a thread's session. With a remote the thread is only marked as empty, and its text stays."""
        self._journals[str(thread_id)].delete()

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Fork a thread's session. Raises `ExistsError` if the target has one."""
        source, target = self._journals[str(source_thread_id)], self._journals[str(target_thread_id)]
        if source.exists():
            self.store.fork(source.id, target.id).close()
            target.write(target.record_key)

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Hide the checkpoints of these runs, in every thread. Their text stays on the disk."""
        wanted = {str(run_id) for run_id in run_ids}

        def of_runs(log: Log) -> builtins.list[Key]:
            checkpoints, load = log.view(Checkpoints), self._loader(log)
            runs = {key: load(checkpoints.saved(key).metadata).get("run_id") for key in checkpoints.visible()}
            return [key for key, run_id in runs.items() if run_id is not None and str(run_id) in wanted]

        for journal in self._journals.all() if wanted else ():
            _remove(journal, of_runs)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Hide all but each namespace's latest checkpoint, which frees no disk, or "delete" the threads."""
        if strategy not in ("keep_latest", "delete"):
            raise InvalidError(f"strategy: {strategy!r} is neither 'keep_latest' nor 'delete'")

        def older(log: Log) -> builtins.list[Key]:
            keys = sorted(log.view(Checkpoints).visible())
            latest = dict(keys)
            return [key for key in keys if latest[key[0]] != key[1]]

        for thread_id in thread_ids:
            if strategy == "delete":
                self.delete_thread(thread_id)
            else:
                _remove(self._journals[str(thread_id)], older)

    @contextlib.contextmanager
    def lease(self, thread_id: str, timeout: float | None = None) -> Iterator[None]:
        """Keep this machine's other workers that lease the thread waiting until the `with` block ends.

        Two runs of one thread at once would branch. Raises `ConflictError` after `timeout` seconds.
        """
        claim = until_free(lambda: self._lease(thread_id), timeout, ConflictError)
        try:
            yield
        finally:
            self._end_lease(thread_id, claim)

    # The same for asyncio.

    @contextlib.asynccontextmanager
    async def alease(self, thread_id: str, timeout: float | None = None) -> AsyncIterator[None]:
        """See `lease`."""
        for milliseconds in slices(timeout):
            with contextlib.suppress(ConflictError):
                claim = await asyncio.to_thread(self._lease, thread_id)
                break
            await asyncio.sleep(milliseconds / 4000)
        else:
            claim = await asyncio.to_thread(self._lease, thread_id)
        try:
            yield
        finally:
            await asyncio.to_thread(self._end_lease, thread_id, claim)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """See `get_tuple`."""
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        """See `list`."""
        tuples = self.list(config, filter=filter, before=before, limit=limit)
        while (found := await asyncio.to_thread(next, tuples, None)) is not None:
            yield found

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        """See `get_delta_channel_history`."""
        return await asyncio.to_thread(self.get_delta_channel_history, config=config, channels=channels)

    async def aget_transcript(self, *, config: RunnableConfig, ref: _TranscriptRef) -> _Transcript:
        """See `get_transcript`."""
        return await asyncio.to_thread(self.get_transcript, config=config, ref=ref)

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        """See `put`."""
        for outer in self._outer_checkpoints(config, metadata):
            await self._arrivals.await_(*outer, _PATIENCE_SECONDS)
        return await asyncio.to_thread(self._put, config, checkpoint, metadata)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        """See `put_writes`."""
        if self._has_messages(writes):
            await self._arrivals.await_(*self._awaited(config), _PATIENCE_SECONDS)
        await asyncio.to_thread(self._put_writes, config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        """See `delete_thread`."""
        await asyncio.to_thread(self.delete_thread, thread_id)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """See `copy_thread`."""
        await asyncio.to_thread(self.copy_thread, source_thread_id, target_thread_id)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        """See `delete_for_runs`."""
        await asyncio.to_thread(self.delete_for_runs, run_ids)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """See `prune`."""
        await asyncio.to_thread(self.prune, thread_ids, strategy=strategy)

    def _journal(self, config: RunnableConfig) -> Journal:
        thread_id = config.get("configurable", {}).get("thread_id")
        if thread_id is None:
            raise InvalidError("the config needs a thread_id: {'configurable': {'thread_id': ...}}")
        return self._journals[str(thread_id)]

    def _loader(self, log: Log) -> Callable[[int], Any]:
        return functools.partial(_values.load, log, self.serde)

    def _conversation(self, batch: Batch, writer: _values.Writer) -> Conversation | None:
        if not _leaves.is_transparent(self.serde):
            return None
        return Conversation(batch, writer, self._messages_key, self._loader(batch.log))

    def _has_messages(self, writes: Sequence[tuple[str, Any]]) -> bool:
        return _leaves.is_transparent(self.serde) and any(channel == self._messages_key for channel, _ in writes)

    def _awaited(self, config: RunnableConfig, checkpoint_id: str = "") -> tuple[str, Callable[[], bool]]:
        """Return a checkpoint's id, and a function that says whether it is stored."""
        awaited, journal = checkpoint_id or _checkpoint_id(config), self._journal(config)

        def is_stored() -> bool:
            with journal.reading(pull=False) as log:
                return awaited in log.view(Checkpoints).ids

        return awaited, is_stored

    def _outer_checkpoints(
        self, config: RunnableConfig, metadata: CheckpointMetadata
    ) -> builtins.list[tuple[str, Callable[[], bool]]]:
        """Return what a subgraph's checkpoint waits for. Coming later, it would take the subgraph's messages out."""
        if not _namespace(config) or config["configurable"].get(CONFIG_KEY_DURABILITY) == "exit":
            return []
        root = metadata.get("parents", {}).get("")
        return [self._awaited(config, root)] if root else []

    def _lease(self, thread_id: str) -> _native.Claim:
        journal = self._journals[str(thread_id)]
        with journal.writing() as session, contextlib.suppress(ConflictError):
            return session.lease(None)
        # The worker that has the lease needs the lock.
        journal.release()
        raise ConflictError(f"another worker has leased the thread {thread_id}")

    def _end_lease(self, thread_id: str, claim: _native.Claim) -> None:
        claim.release()
        self._journals[str(thread_id)].release()

    def _matching(self, journal: Journal, key: Key, filter_: dict[str, Any]) -> CheckpointTuple | None:
        with journal.reading(pull=False) as log:
            checkpoints = log.view(Checkpoints)
            if checkpoints.find(*key) is None:
                return None
            metadata = self._loader(log)(checkpoints.saved(key).metadata) if filter_ else {}
            matches = all(metadata.get(name) == value for name, value in filter_.items())
            return self._tuple(journal, log, key) if matches else None

    def _tuple(self, journal: Journal, log: Log, key: Key) -> CheckpointTuple:
        checkpoints, load = log.view(Checkpoints), self._loader(log)
        saved = checkpoints.saved(key)
        checkpoint = json.loads(saved.skeleton) | ({} if saved.extras is None else load(saved.extras))
        checkpoint["channel_values"] = {channel: load(number) for channel, number in saved.channels.items()}
        return CheckpointTuple(
            _config(journal.key, key),
            cast(Checkpoint, checkpoint),
            load(saved.metadata),
            _config(journal.key, (key[0], saved.parent)) if saved.parent else None,
            [(write.task_id, write.channel, load(write.value)) for write in checkpoints.writes(key)],
        )


def _remove(journal: Journal, choose: Callable[[Log], list[Key]]) -> None:
    with journal.reading() as log:
        keys = choose(log)
    if keys:
        journal.write(lambda batch: batch.set_record("remove", *keys))


def _namespace(config: RunnableConfig) -> str:
    return str(config["configurable"].get("checkpoint_ns") or "")


def _checkpoint_id(config: RunnableConfig) -> str:
    if not (checkpoint_id := get_checkpoint_id(config)):
        raise InvalidError("the config needs the checkpoint_id that these writes follow")
    return str(checkpoint_id)


def _config(thread_id: object, key: Key) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": key[0], "checkpoint_id": key[1]}}
