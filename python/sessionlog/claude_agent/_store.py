"""The SDK's `SessionStore`."""

import asyncio
import time
from collections.abc import Iterator
from typing import Any

import claude_agent_sdk
from claude_agent_sdk import fold_session_summary
from claude_agent_sdk.types import (
    SessionKey,
    SessionListSubkeysKey,
    SessionStoreEntry,
    SessionStoreListEntry,
    SessionSummaryEntry,
)

from .._adapters.journal import Journal, Storage
from .._adapters.mirror import Mirror
from .._adapters.records import Batch
from .._errors import InvalidError
from .._remote import Remote
from .._wire import Path
from ._entries import Entries, current_branch, node_of

# It stands between a session's id and a sub-agent's path in the journal's key.
_SEPARATOR = "/"


class SessionStore(claude_agent_sdk.SessionStore, Storage):
    """Keeps each transcript, and each sub-agent's, as a session of the store in `folder`.

    Pass it as `ClaudeAgentOptions(session_store=...)`. Every write is synced. With a `remote`, every read pulls
    and every write pushes. `workspace` is the folder that a `Gate` lets tools work in.
    """

    def __init__(self, folder: Path, *, remote: Remote | str | None = None, workspace: Path = ".") -> None:
        self._open("claude-agent", folder, remote, workspace)

    async def append(self, key: SessionKey, entries: list[SessionStoreEntry]) -> None:
        """Add entries, all or none. One whose `uuid` is stored already is dropped."""
        await asyncio.to_thread(self._append, key, entries)

    async def load(self, key: SessionKey) -> list[SessionStoreEntry] | None:
        """Return a transcript's entries, if it has any."""
        journal = self._journal(key)
        entries = await asyncio.to_thread(_load, journal, key["project_key"])
        await asyncio.to_thread(journal.begin_run)
        return entries

    async def list_sessions(self, project_key: str) -> list[SessionStoreListEntry]:
        """Return a project's sessions. This reads every one that the SDK has stored."""
        found = await asyncio.to_thread(list, self._find(project_key))
        return [{"session_id": journal.key, "mtime": written_ms} for journal, written_ms in found]

    async def list_session_summaries(self, project_key: str) -> list[SessionSummaryEntry]:
        """Return the summaries of a project's sessions."""

        def summaries() -> Iterator[SessionSummaryEntry]:
            for journal, written_ms in self._find(project_key):
                key: SessionKey = {"project_key": project_key, "session_id": journal.key}
                yield {
                    **fold_session_summary(None, key, _load(journal, project_key) or []),
                    "mtime": written_ms,
                }

        return await asyncio.to_thread(list, summaries())

    async def list_subkeys(self, key: SessionListSubkeysKey) -> list[str]:
        """Return the paths of a session's sub-agents."""
        found = await asyncio.to_thread(list, self._find(key["project_key"], key["session_id"]))
        return [journal.key.partition(_SEPARATOR)[2] for journal, _ in found]

    async def delete(self, key: SessionKey) -> None:
        """Delete a transcript, and with a main one those of its sub-agents."""
        await asyncio.to_thread(self._delete, key)

    def _journal(self, key: SessionKey) -> Journal:
        session_id, subpath = key["session_id"], key.get("subpath")
        if not session_id or _SEPARATOR in session_id or subpath == "":
            raise InvalidError(f"{key} is no key: its session_id must have no slash, and neither part may be empty")
        return self._journals[session_id if subpath is None else f"{session_id}{_SEPARATOR}{subpath}"]

    def _find(self, project: str, parent: str | None = None) -> Iterator[tuple[Journal, int]]:
        """Yield a project's main transcripts, or one session's sub-agents, each with the time of its last write."""
        for journal in self._journals.all():
            session_id, _, subpath = journal.key.partition(_SEPARATOR)
            if (session_id if subpath else None) == parent:
                with journal.reading(pull=False) as log:
                    transcript = log.view(Entries).by_project.get(project)
                if transcript is not None:
                    yield journal, transcript.written_ms

    def _append(self, key: SessionKey, entries: list[Any]) -> None:
        project, is_subagent = key["project_key"], "subpath" in key
        if not all(isinstance(entry, dict) for entry in entries):
            raise InvalidError("each entry must be a dictionary")

        def build(batch: Batch) -> None:
            nodes = list(batch.log.view(Entries).nodes(project, is_subagent=is_subagent))
            uuids = {node.uuid for node in nodes}
            new = []
            for entry in entries:
                node = node_of(entry, is_subagent=is_subagent)
                if node.uuid is None or node.uuid not in uuids:
                    uuids.add(node.uuid)
                    nodes.append(node)
                    new.append(entry)
            if new:
                last = next((node for node in reversed(nodes) if node.messages), nodes[-1])
                usages = {id(said): node.usage for node in nodes[-len(new) :] for said in node.messages[:1]}
                Mirror(batch).show(
                    current_branch(nodes),
                    may_end=last.ends_turn,
                    is_late=True,
                    usage_of=lambda said: usages.get(id(said)),
                )
                numbers = [batch.add_value(entry) for entry in new]
                batch.set_record("append", project, time.time_ns() // 1_000_000, numbers)

        if entries:
            self._journal(key).write(build)

    def _delete(self, key: SessionKey) -> None:
        project = key["project_key"]
        subagents = [] if "subpath" in key else [journal for journal, _ in self._find(project, key["session_id"])]
        # The main one goes last, so that after a crash it is still listed, and can be deleted again.
        for journal in (*subagents, self._journal(key)):
            with journal.reading() as log:
                projects = set(log.view(Entries).by_project)
            if projects <= {project}:
                journal.delete()
            elif project in projects:
                journal.write(lambda batch: batch.set_record("delete", project))


def _load(journal: Journal, project: str) -> list[SessionStoreEntry] | None:
    with journal.reading() as log:
        transcript = log.view(Entries).by_project.get(project)
        return [log.value(number) for number in transcript.values] if transcript else None
