"""The Claude Agent SDK's store, and its gate. A stand-in for the agent writes the transcript and calls the hooks."""

import asyncio
import inspect
import json
import re
import uuid

import pytest
from claude_agent_sdk import ClaudeAgentOptions, get_session_messages_from_store, project_key_for_directory
from claude_agent_sdk.testing import run_session_store_conformance
from support import (
    KILLS,
    REPOSITORY,
    Effects,
    assert_audit_shows,
    calls,
    command,
    conversation,
    die,
    erase_words,
    files_with,
    needs_fork,
    run_until_killed,
    title_and_tokens,
)

import sessionlog
from sessionlog import Policy
from sessionlog.claude_agent import Gate, SessionStore

ID = "3f1c2a9e-0000-4000-8000-000000000001"
KEY = {"project_key": "project", "session_id": ID}
ASK = Policy.parse("")


class Agent:
    """One run of the agent, which resumes from the store and mirrors to it at the end of its turn."""

    def __init__(self, folder, policy=None, *, has_file=True, timeout=30):
        self.store = SessionStore(folder)
        gate = Gate(self.store, policy or Policy.allow_all(), timeout=timeout)
        self.hooks = ClaudeAgentOptions(session_store=self.store, hooks=gate.hooks()).hooks
        self.path = folder.with_name(uuid.uuid4().hex) / "project" / f"{ID}.jsonl"
        self.path.parent.mkdir(parents=True)
        self.has_file = has_file
        self.entries = []

    def write(self, role, content, **fields):
        message = {"role": role, "content": content, **fields}
        entry = {
            "type": role,
            "uuid": str(uuid.uuid4()),
            "parentUuid": self.leaf,
            "sessionId": ID,
            "message": message,
        }
        self.entries.append(entry)
        self.leaf = entry["uuid"]
        if self.has_file:
            with self.path.open("a") as file:
                file.write(json.dumps(entry) + "\n")

    async def hook(self, event, **fields):
        message = {"hook_event_name": event, "session_id": ID, "transcript_path": str(self.path), **fields}
        return await self.hooks[event][0].hooks[0](message, fields.get("tool_use_id"), {"signal": None})

    async def turn(self, effect, line="git push"):
        # A resumed agent leaves out a call that has no result.
        stored = await self.store.load(KEY) or []
        self.leaf = next((it["uuid"] for it in reversed(stored) if "tool_use'" not in str(it["message"])), None)
        await self.hook("UserPromptSubmit", prompt="Ship it")
        self.write("user", "Ship it")
        call = {"tool_use_id": uuid.uuid4().hex, "tool_name": "Bash", "tool_input": {"command": line}}
        self.write(
            "assistant",
            [{"type": "tool_use", "id": call["tool_use_id"], "name": "Bash", "input": {"command": line}}],
        )
        verdict = (await self.hook("PreToolUse", **call))["hookSpecificOutput"]
        output, is_denied = verdict["permissionDecisionReason"], verdict["permissionDecision"] != "allow"
        if not is_denied:
            effect()
            output = "pushed"
            await self.hook("PostToolUse", **call, tool_response=output)
        result = {
            "type": "tool_result",
            "tool_use_id": call["tool_use_id"],
            "content": output,
            "is_error": is_denied,
        }
        self.write("user", [result])
        self.write("assistant", [{"type": "text", "text": "Done"}], stop_reason="end_turn")
        await self.hook("Stop")
        await self.store.append(KEY, self.entries)
        return output

    def run(self, effect, **options):
        with self.store:
            return asyncio.run(self.turn(effect, **options))


@pytest.fixture
def effects(tmp_path):
    return Effects(tmp_path / "effects")


def test_conformance(tmp_path):
    # The suite skips the contracts of a method that is missing, and reports no count.
    assert {"list_sessions", "list_session_summaries", "delete", "list_subkeys"} <= vars(SessionStore).keys()
    assert len(set(re.findall(r"^ +# (\d+)\. ", inspect.getsource(run_session_store_conformance), re.M))) == 14
    asyncio.run(run_session_store_conformance(lambda: SessionStore(tmp_path / uuid.uuid4().hex)))


@pytest.mark.parametrize("batch_size", [1, 1000])
def test_a_transcript_comes_back_whole_with_the_calls_that_the_importer_finds(tmp_path, folder, batch_size):
    path = REPOSITORY / "cli/tests/fixtures/claude-code.jsonl"
    entries = [json.loads(line) for line in path.read_bytes().splitlines()]

    async def main():
        store = SessionStore(folder)
        for start in range(0, len(entries), batch_size):
            await store.append(KEY, entries[start : start + batch_size])
        await store.append(KEY, [entry for entry in entries if "uuid" in entry])
        return await SessionStore(folder).load(KEY)

    assert asyncio.run(main()) == entries
    sessionlog.Store(tmp_path / "imported").import_transcripts(path)
    imported = [call[0] for call in calls(tmp_path / "imported")]
    assert imported
    assert [call[0] for call in calls(folder)] == imported


def test_the_log_follows_the_branch_that_the_sdk_reads(tmp_path, folder):
    def entry(name, parent, role):
        return {"type": role, "uuid": name, "parentUuid": parent, "message": {"role": role, "content": name}}

    async def main():
        store, key = SessionStore(folder), {**KEY, "project_key": project_key_for_directory(tmp_path)}
        await store.append(key, [entry("a", None, "user"), entry("b", "a", "assistant"), entry("c", "b", "user")])
        await store.append(key, [entry("d", "c", "assistant"), entry("e", "b", "user")])
        return await get_session_messages_from_store(store, ID, directory=str(tmp_path))

    assert [message.uuid for message in asyncio.run(main())] == ["a", "b", "e"]
    assert [text for _, text in conversation(folder, ID)] == ["a", "b", "e"]


@pytest.mark.parametrize("has_file", [True, False])
def test_the_audit_and_erase_reach_a_run(folder, effects, has_file):
    agent = Agent(folder, has_file=has_file)
    assert agent.run(effects.add, line="git push hunter2") == "pushed"
    assert calls(folder) == [("Bash", "succeeded", "allow")]
    assert_audit_shows(folder, ID, ["Ship it", "git push", "pushed", "Done"])
    assert [text for _, text in conversation(folder, ID)] == ["Ship it", "Bash", "pushed", "Done"]
    command(folder, "erase", "--apply", stdin="hunter2")
    assert asyncio.run(agent.store.load(KEY)) == json.loads(json.dumps(agent.entries).replace("hunter2", "*" * 7))
    assert Agent(folder).run(effects.add) == "pushed"
    assert files_with(folder, "hunter2") == []
    assert len(calls(folder)) == 2


@needs_fork
@pytest.mark.parametrize("has_file", [True, False])
def test_a_call_that_was_killed_is_not_repeated_blindly(tmp_path, effects, has_file):
    def kill(folder):
        run_until_killed(lambda: Agent(folder, has_file=has_file).run(lambda: (effects.add(), die())))

    for attempt in range(KILLS):
        folder = tmp_path / str(attempt)
        kill(folder)
        assert "outcome_unknown" in Agent(folder, has_file=has_file).run(effects.add)
        assert len(effects.all()) == attempt + 1
    assert [call[1] for call in calls(folder)] == ["unknown", "not_started"]
    # The model has been told, so another call is its own decision.
    assert Agent(folder).run(effects.add) == "pushed"


async def until_asked(folder):
    async with asyncio.timeout(30):
        while not (inbox := sessionlog.Store(folder).inbox()):
            await asyncio.sleep(0.01)
    return inbox[0]


def test_an_approval_survives_a_restart_comes_from_the_command_and_counts_once(folder, effects):
    async def stop_while_asking():
        turn = asyncio.create_task(Agent(folder, ASK).turn(effects.add))
        ask = await until_asked(folder)
        turn.cancel()
        return ask

    command(folder, "approve", ID, asyncio.run(stop_while_asking()).id)
    assert "nobody answered" in Agent(folder, ASK, timeout=0).run(effects.add, line="git push --force")
    assert Agent(folder, ASK, timeout=0).run(effects.add) == "pushed"
    assert "nobody answered" in Agent(folder, ASK, timeout=0).run(effects.add)
    assert effects.all() == ["ran"]
    assert sessionlog.Store(folder).inbox() == []


@pytest.mark.parametrize(("response", "output"), [(True, "pushed"), (False, "refused")])
def test_a_call_waits_in_its_hook_for_an_answer(folder, effects, response, output):
    async def main():
        turn = asyncio.create_task(Agent(folder, ASK).turn(effects.add))
        sessionlog.Store(folder).answer(await until_asked(folder), response)
        return await turn

    assert output in asyncio.run(main())
    assert len(effects.all()) == response


def test_a_rule_or_a_failure_of_the_gate_denies(folder, effects):
    agent = Agent(folder, Policy.parse("deny.commands = ['git push']"))
    assert "denied" in agent.run(effects.add, line="cd x && git push")
    broken = asyncio.run(agent.hook("PreToolUse", tool_use_id="", tool_name="Bash", tool_input={}))
    assert broken["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert effects.all() == []


def push(id_, **fields):
    return {"tool_use_id": id_, "tool_name": "Bash", "tool_input": {"command": "git push"}, **fields}


async def decision(agent, call):
    return (await agent.hook("PreToolUse", **call))["hookSpecificOutput"]


@pytest.mark.parametrize("approved", [0, 1])
@pytest.mark.parametrize("shares_gate", [True, False])
def test_one_approval_starts_one_of_two_equal_calls(folder, approved, shares_gate):
    async def main():
        first, store = Agent(folder, ASK), sessionlog.Store(folder)
        waiting = {asyncio.create_task(decision(first, push("a")))}
        await until_asked(folder)
        waiting.add(asyncio.create_task(decision(first if shares_gate else Agent(folder, ASK), push("b"))))
        async with asyncio.timeout(30):
            while len(inbox := store.inbox()) < 2:
                await asyncio.sleep(0.01)
        store.answer(inbox[approved], True)
        await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
        # Several rounds of both hooks, in which the other call could take the approval too.
        await asyncio.sleep(0.5)
        for ask in store.inbox():
            store.answer(ask, False)
        return sorted(verdict["permissionDecision"] for verdict in await asyncio.gather(*waiting))

    assert asyncio.run(main()) == ["allow", "deny"]


@pytest.mark.parametrize(("event", "fields"), [("UserPromptSubmit", {}), ("SubagentStop", {"agent_id": "1"})])
def test_the_call_of_a_sub_agent_that_died_is_known_to_be_lost(folder, event, fields):
    async def main():
        agent = Agent(folder)
        assert (await decision(agent, push("a", agent_id="1")))["permissionDecision"] == "allow"
        await agent.hook(event, **fields)
        return await decision(agent, push("b", agent_id="1"))

    assert "outcome_unknown" in asyncio.run(main())["permissionDecisionReason"]


def test_a_background_sub_agents_result_is_recorded_after_the_turn(folder):
    async def main():
        agent = Agent(folder)
        await decision(agent, push("a", agent_id="1"))
        await agent.hook("Stop")
        await agent.hook("PostToolUse", **push("a", agent_id="1"), tool_response="pushed")

    asyncio.run(main())
    assert calls(folder) == [("Bash", "succeeded", "allow")]


def test_a_gate_keeps_nothing_of_a_turn_that_has_ended(folder, effects):
    agent = Agent(folder)
    agent.run(effects.add)
    gate = agent.hooks["Stop"][0].hooks[0].__self__
    assert (gate._read_bytes, gate._running, gate._deciding) == ({}, {}, set())


def test_erasing_the_words_of_the_structure_changes_no_entry(folder, effects):
    agent = Agent(folder)
    agent.run(effects.add)
    erase_words(folder, "content role user assistant type name input uuid message tool_use tool_result text")
    assert asyncio.run(SessionStore(folder).load(KEY)) == agent.entries


def test_a_session_has_a_title_and_counts_a_reply_of_several_entries_once(folder):
    agent = Agent(folder)
    agent.leaf = None
    agent.write("user", "Ship it")
    for text, output_tokens in [("One", 1), ("Two", 7)]:
        usage = {"input_tokens": 100, "output_tokens": output_tokens}
        agent.write("assistant", [{"type": "text", "text": text}], id="reply", usage=usage)
    asyncio.run(agent.store.append(KEY, agent.entries))
    assert title_and_tokens(folder) == ("Ship it", 100, 7)
