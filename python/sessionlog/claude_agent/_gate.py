"""The gate as the SDK's hooks.

The agent is another process, and its transcript reaches the store late. After a crash it has forgotten the call
that was running or waiting, and the model makes it again under a new id. So a call is also compared with earlier
ones of the same tool and input.
"""

import asyncio
import itertools
import json
from pathlib import Path
from typing import Any

from claude_agent_sdk import HookContext, HookInput, HookJSONOutput, HookMatcher
from claude_agent_sdk.types import HookEvent, SessionKey

from .. import _wire
from .._adapters import mirror
from .._adapters.gate import Attempt, Needs, Settled, Started, settle
from .._adapters.journal import Journal
from .._adapters.records import Batch
from .._adapters.transcript import Call, Transcript, Use
from .._policy import Policy
from .._session import words
from .._steps import Ask
from .._waiting import slices
from ._store import SessionStore

# How much longer than the gate the agent waits, so that the gate is the one to say "no".
_MARGIN_SECONDS = 60
_REPLACED = "This call did not run: the same call was made again, and took its approval."


class Gate:
    """Checks each tool call against a policy, and keeps one that a crash interrupted from being repeated blindly.

    Pass `ClaudeAgentOptions(session_store=store, hooks=gate.hooks())`. A call that needs a person waits in its
    hook for `sessionlog approve` or `Store.answer`, and is denied after `timeout` seconds.
    `needs(tool, arguments)` says what a call will touch, if it is not one of Claude Code's own tools.
    """

    def __init__(
        self, store: SessionStore, policy: Policy, *, needs: Needs | None = None, timeout: float = 600
    ) -> None:
        if not isinstance(store, SessionStore) or not isinstance(policy, Policy):
            raise TypeError("Gate takes a sessionlog.claude_agent.SessionStore and a sessionlog.Policy")
        self._store = store
        self._policy = policy
        self._needs = needs
        self._timeout = timeout
        self._running: dict[tuple[str, str], Started] = {}
        self._deciding: set[tuple[str, str]] = set()
        self._read_bytes: dict[str, dict[Path, int]] = {}
        """How much of each transcript of a session has been stored in this turn."""

    def hooks(self) -> dict[HookEvent, list[HookMatcher]]:
        """Return the hooks, to which you can add your own."""
        before = HookMatcher(hooks=[self._before], timeout=self._timeout + _MARGIN_SECONDS, on_failure="block")
        return {
            "PreToolUse": [before],
            "PostToolUse": [HookMatcher(hooks=[self._after])],
            "PostToolUseFailure": [HookMatcher(hooks=[self._after])],
            "UserPromptSubmit": [HookMatcher(hooks=[self._between_turns])],
            "Stop": [HookMatcher(hooks=[self._between_turns])],
            "SubagentStop": [HookMatcher(hooks=[self._between_turns])],
        }

    async def _before(self, message: HookInput, _id: str | None, _context: HookContext) -> HookJSONOutput:
        try:
            refusal = await self._decide(message)
        except Exception as error:
            # The agent would go on with a call whose hook has failed.
            refusal = f"This call did not run, because the gate failed: {words(error)}"
        return {
            "hookSpecificOutput": {
                "hookEventName": "PreToolUse",
                "permissionDecision": "allow" if refusal is None else "deny",
                "permissionDecisionReason": refusal or "sessionlog allows it.",
            }
        }

    async def _decide(self, message: Any) -> str | None:
        """Start the call, or return why it must not run."""
        await asyncio.to_thread(self._mirror_early, message)
        journal = self._store._journal(_key(message))
        use = mirror.use(message["tool_use_id"], message["tool_name"], message["tool_input"])
        attempt = Attempt(journal, self._policy, self._needs, message["tool_use_id"], use)
        self._deciding.add((journal.key, attempt.use.id))
        try:
            outcome = await asyncio.to_thread(self._begin, journal, attempt)
            for milliseconds in slices(self._timeout):
                if not isinstance(outcome, Ask):
                    break
                await asyncio.sleep(milliseconds / 1000)
                if await asyncio.to_thread(attempt.has_news):
                    outcome = await asyncio.to_thread(self._begin, journal, attempt)
        finally:
            self._deciding.discard((journal.key, attempt.use.id))
        if isinstance(outcome, Ask):
            text = f"This call did not run: nobody answered within {self._timeout:g} seconds."
            outcome = await asyncio.to_thread(attempt.refuse, text)
        if isinstance(outcome, Settled):
            return outcome.text if outcome.failed else f"This call has run already, and gave: {outcome.text}"
        assert isinstance(outcome, Started)
        self._running[journal.key, message["tool_use_id"]] = outcome
        return None

    def _begin(self, journal: Journal, attempt: Attempt) -> Started | Ask | Settled:
        with journal.writing() as session:
            twins = _twins(journal, attempt.use)
            started = [twin for twin in twins if twin.has_started and twin.result is None]
            lost = [twin for twin in started if not attempt.is_running(session, twin)]
            if lost:
                for twin in lost:
                    settle(journal, twin, mirror.UNKNOWN, "outcome_unknown")
                return attempt.refuse(f"This call did not run. The same call was made before: {mirror.UNKNOWN}")

            # A twin whose own hook is waiting will use its approval itself.
            abandoned = {twin.id for twin in twins if (journal.key, twin.use.id) not in self._deciding}
            return attempt.begin(lambda ask: _carry_over(journal, attempt.use, ask, abandoned))

    async def _after(self, message: Any, _id: str | None, _context: HookContext) -> HookJSONOutput:
        call_id = message["tool_use_id"]
        started = self._running.pop((self._store._journal(_key(message)).key, call_id), None)
        if started is not None:
            response = message.get("error", message.get("tool_response"))
            text = mirror.text_of(response) if isinstance(response, str | list) else _wire.dumps(response)
            with started:
                await asyncio.to_thread(started.finish, mirror.result(call_id, text, failed="error" in message))
        return {}

    async def _between_turns(self, message: Any, _id: str | None, _context: HookContext) -> HookJSONOutput:
        # The agent may have died inside a tool while this process lived on.
        key = _key(message)
        own = self._store._journal(key).key
        for running, started in list(self._running.items()):
            if running[0] == own or running[0].startswith(f"{own}/"):
                started.release()
            # A sub-agent may in fact be working on in the background, so its result can still come.
            if running[0] == own:
                del self._running[running]
        if "subpath" not in key:
            self._read_bytes.pop(message["session_id"], None)
        return {}

    def _mirror_early(self, message: Any) -> None:
        """Store what the agent's own file has gained, so that the call is recorded after what led to it."""
        key, path = _key(message), Path(message["transcript_path"])
        if "subpath" in key:
            path = path.with_suffix("") / f"{key['subpath']}.jsonl"
        read_bytes = self._read_bytes.setdefault(message["session_id"], {})
        try:
            with path.open("rb") as file:
                start = file.seek(read_bytes.get(path, 0))
                lines, newline, _ = file.read().rpartition(b"\n")
            entries = [json.loads(line) for line in lines.splitlines() if line.strip()]
        except (OSError, ValueError):
            # The mirror brings these entries later.
            return
        # Without a uuid, an entry would be stored again when the mirror brings it.
        self._store._append(key, [entry for entry in entries if isinstance(entry, dict) and entry.get("uuid")])
        read_bytes[path] = start + len(lines) + len(newline)


def _key(message: Any) -> SessionKey:
    # The SDK too names a project by the folder of its transcripts.
    key: SessionKey = {
        "project_key": Path(message["transcript_path"]).parent.name,
        "session_id": message["session_id"],
    }
    if message.get("agent_id"):
        key["subpath"] = f"subagents/agent-{message['agent_id']}"
    return key


def _twins(journal: Journal, use: Use) -> list[Call]:
    """Return the other calls of the same tool with the same input."""
    calls = itertools.chain.from_iterable(journal.refresh().view(Transcript).gated.values())
    return [call for call in calls if call.use.id != use.id and call.use[1:] == use[1:]]


def _carry_over(journal: Journal, use: Use, ask: Ask, abandoned: set[str]) -> str | None:
    """Use up an approval that a person gave the same call before a restart, and return it as an answer."""
    _, subject = journal.refresh().view(Transcript).requests[ask.id]
    # A call can need several approvals, and has ended once its first is taken.
    givers = (it for it in _twins(journal, use) if (it.is_waiting and it.id in abandoned) or it.heir == use.id)
    twin = next((twin for twin in givers if twin.approvals and twin.approvals[0][0] == subject), None)
    if twin is None:
        return None
    _, by = twin.approvals[0]

    def spend(batch: Batch) -> None:
        # The twin may be waiting in another process. To the engine it is still approved, so it must end here.
        if twin.result is None:
            mirror.Mirror(batch).add_result(twin, mirror.result(twin.use.id, _REPLACED, failed=True), "not_started")
        batch.set_record("spent", twin.turn, twin.id, use.id)

    journal.write(spend)
    return _wire.answer(ask.id, True, "", by)
