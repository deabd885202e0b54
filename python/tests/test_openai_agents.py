"""The OpenAI Agents SDK's session, and its gate."""

import asyncio
import json
import uuid

import pytest
from agents import (
    Agent,
    Runner,
    RunState,
    SessionSettings,
    SQLiteSession,
    ToolOutputImage,
    Usage,
    WebSearchTool,
    function_tool,
)
from agents.exceptions import UserError
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from support import (
    KILLS,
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
from sessionlog.openai_agents import Gate, Session

ASK = Policy.parse("")
LONG = "a text that is long enough to be stored only once, in its event"


def respond(call):
    """Call `deploy` under a new id, unless the history has its result."""
    outputs = [item["output"] for item in call.input if item.get("type") == "function_call_output"]
    if outputs:
        return [assistant_message(f"Got: {outputs[-1]}", item_id=uuid.uuid4().hex)]
    return [function_call("deploy", {"to": "prod"}, call_id=uuid.uuid4().hex)]


class Process:
    """All that a new process would build."""

    def __init__(self, folder, effects, policy=None, *, then=lambda: "done", streams=False, steps=None, **options):
        @function_tool(**options)
        def deploy(to: str):
            """Deploy."""
            effects.add(to)
            return then()

        self.streams = streams
        self.session = Session("s", folder)
        self.gate = Gate(self.session, policy or Policy.allow_all())
        model = ScriptedModel(steps or [ModelStep.respond(respond)] * 9)
        self.agent = Agent("ops", model=model, tools=self.gate.tools([deploy]))

    def run(self, input_="Ship it", decide=None):
        async def run():
            start = input_
            if isinstance(input_, dict):
                start = await RunState.from_json(self.agent, json.loads(json.dumps(input_)))
                for item in start.get_interruptions() if decide else ():
                    decide(start, item)
                if decide is None:
                    await self.gate.apply_answers(start)
            if not self.streams:
                return await Runner.run(self.agent, start, session=self.session, hooks=self.gate)
            result = Runner.run_streamed(self.agent, start, session=self.session, hooks=self.gate)
            async for _ in result.stream_events():
                pass
            return result

        with self.session:
            return asyncio.run(run())

    def kinds(self):
        return [item.get("type", "message") for item in asyncio.run(self.session.get_items())]


@pytest.fixture
def effects(tmp_path):
    return Effects(tmp_path / "effects")


def test_the_same_items_as_the_sdks_own_session(folder):
    items = [
        {"role": "user", "content": f"{LONG} \0 \ud83d"},
        {"role": "user", "content": [{"type": "input_image", "image_url": "data:image/png;base64,AA=="}]},
        {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "x"},
        {"type": "function_call", "call_id": "c", "name": "ls", "arguments": "{not json"},
        {"type": "function_call_output", "call_id": "c", "output": LONG},
        {"type": "function_call_output", "call_id": "c", "output": "again"},
        {"role": "assistant", "content": "", "$t": 1.0},
        {"role": "assistant", "content": [{"type": "output_text", "text": LONG}]},
    ]

    async def story(session):
        seen = [await session.get_items(), await session.pop_item()]
        await session.add_items(items)
        seen += [await session.get_items(limit) for limit in (None, 0, 2, 99)]
        seen += [await session.pop_item() for _ in range(5)]
        await session.add_items(items[3:])
        await session.clear_session()
        seen.append(await session.get_items())
        await session.add_items(items[1:])
        return [*seen, await session.get_items(99)]

    settings = SessionSettings(limit=3)
    theirs = SQLiteSession("s", session_settings=settings)
    assert asyncio.run(story(Session("s", folder, session_settings=settings))) == asyncio.run(story(theirs))
    theirs.close()
    assert conversation(folder, "s") == [
        ("user", "[input_image]"),
        ("assistant", "ls"),
        ("tool", LONG),
        ("assistant", LONG),
    ]
    assert len(calls(folder)) == 1


def test_the_audit_and_erase_reach_a_run(folder, effects):
    Process(folder, effects, then=lambda: f"{LONG} hunter2").run()
    assert calls(folder) == [("deploy", "succeeded", "allow")]
    assert_audit_shows(folder, "s", ["Ship it", "prod", LONG])
    command(folder, "erase", "--apply", stdin="hunter2")
    assert Process(folder, effects).run("Well?").final_output == f"Got: {LONG} *******"
    assert files_with(folder, "hunter2") == []
    assert [role for role, _ in conversation(folder, "s")] == [
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
        "assistant",
    ]


@needs_fork
@pytest.mark.parametrize("streams", [False, True])
def test_a_call_that_was_killed_never_runs_again(tmp_path, effects, streams):
    for attempt in range(KILLS):
        folder = tmp_path / str(attempt)
        run_until_killed(Process(folder, effects, then=die, streams=streams).run)
        process = Process(folder, effects, streams=streams)
        assert process.run("Go on").final_output.startswith("Got: outcome_unknown")
        assert len(effects.all()) == attempt + 1
    assert process.kinds() == ["message", "function_call", "function_call_output", "message", "message"]
    assert calls(folder) == [("deploy", "unknown", "allow")]


@needs_fork
@pytest.mark.parametrize("goes_on_with_the_state", [False, True])
def test_nor_does_one_that_was_killed_after_its_approval(folder, effects, goes_on_with_the_state):
    state = Process(folder, effects, ASK).run().to_state().to_json()
    run_until_killed(lambda: Process(folder, effects, ASK, then=die).run(state, RunState.approve))
    process = Process(folder, effects, ASK)
    if not goes_on_with_the_state:
        assert process.run("Go on").final_output.startswith("Got: outcome_unknown")
    assert process.run(state, RunState.approve).final_output.startswith("Got: outcome_unknown")
    assert effects.all() == ["prod"]
    assert process.kinds().count("function_call_output") == 1


def test_an_approval_survives_a_restart_and_comes_from_the_command(folder, effects):
    state = Process(folder, effects, ASK).run().to_state().to_json()
    assert Process(folder, effects, ASK).run(state).interruptions
    (ask,) = sessionlog.Store(folder).inbox()
    command(folder, "approve", "s", ask.id)
    assert effects.all() == []
    for _ in range(2):
        process = Process(folder, effects, ASK)
        assert process.run(state).final_output == "Got: done"
    assert effects.all() == ["prod"]
    assert process.kinds().count("function_call_output") == 1
    assert calls(folder) == [("deploy", "succeeded", "allow")]


def test_a_no_holds_by_either_route(tmp_path, effects):
    for folder, decide in [(tmp_path / "sdk", RunState.reject), (tmp_path / "command", RunState.approve)]:
        state = Process(folder, effects, ASK).run().to_state().to_json()
        if decide is RunState.approve:
            command(folder, "deny", "s", sessionlog.Store(folder).inbox()[0].id)
        assert not Process(folder, effects, ASK).run(state, decide).interruptions
        assert calls(folder)[0][:2] == ("deploy", "denied")
        assert sessionlog.Store(folder).inbox() == []
    denied = Process(tmp_path / "rule", effects, Policy.parse("deny.tools = ['deploy']")).run()
    assert "denied" in denied.final_output
    assert effects.all() == []


def test_a_tools_own_approval_and_structured_output_stay(folder, effects):
    def process():
        return Process(folder, effects, needs_approval=True, then=lambda: ToolOutputImage(image_url="data:,x"))

    state = process().run().to_state().to_json()
    first, again = (process().run(state, RunState.approve).final_output for _ in range(2))
    assert first == again
    assert "input_image" in first
    assert effects.all() == ["prod"]


def test_what_would_make_it_unsafe_is_refused(folder, effects):
    process = Process(folder, effects)
    with pytest.raises((sessionlog.InvalidError, UserError), match="hooks=gate"):
        asyncio.run(Runner.run(process.agent, "Ship it", session=process.session))
    with pytest.raises(sessionlog.InvalidError, match="WebSearchTool cannot be gated"):
        process.gate.tools([WebSearchTool()])
    assert effects.all() == []


def done():
    return [assistant_message("Done", item_id=uuid.uuid4().hex)]


def compact(session):
    async def rewrite():
        items = await session.get_items()
        await session.clear_session()
        await session.add_items(items)

    asyncio.run(rewrite())


def clear(session):
    asyncio.run(session.clear_session())


def pop_all(session):
    while asyncio.run(session.pop_item()):
        pass


@pytest.mark.parametrize("forget", [compact, clear, pop_all])
@pytest.mark.parametrize("first", ["approve", "deny", "cancel"])
def test_an_old_state_starts_nothing_after_the_history_is_rewritten(folder, effects, first, forget):
    process = Process(folder, effects, ASK)
    state = process.run().to_state().to_json()
    if first == "cancel":
        process.session.store.cancel("s")
    else:
        process.session.store.answer(process.session.store.inbox()[0], first == "approve")
        process.run(state)
    forget(process.session)
    process.run(state, RunState.approve)
    assert effects.all() == ["prod"] * (first == "approve")
    assert [call[1] for call in calls(folder)].count("succeeded") == len(effects.all())
    assert process.kinds().count("function_call_output") == process.kinds().count("function_call")


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("second", ["test", "prod"])
def test_an_old_state_does_not_take_over_a_new_call_with_its_id(folder, effects, second, streams):
    first_call, second_call = ([function_call("deploy", {"to": to}, call_id="c")] for to in ("prod", second))
    steps = [first_call, done(), second_call, done(), done()]
    process = Process(folder, effects, ASK, steps=steps, streams=streams, then=lambda: f"run {len(effects.all())}")
    old = process.run().to_state().to_json()
    process.run(old, RunState.approve)
    new = process.run("Again").to_state().to_json()
    process.run(old, RunState.approve)
    assert (effects.all(), len(process.session.store.inbox())) == (["prod"], 1)
    process.run(new, RunState.approve)
    assert effects.all() == ["prod", second]
    assert [it["output"] for it in asyncio.run(process.session.get_items()) if "output" in it] == ["run 1", "run 2"]


def test_items_that_are_added_again_are_all_kept(folder, effects):
    process = Process(folder, effects)
    process.run()
    items = asyncio.run(process.session.get_items())
    asyncio.run(process.session.add_items(items))
    assert asyncio.run(process.session.get_items()) == items * 2


def test_a_new_message_withdraws_the_request_that_it_abandons(folder, effects):
    process = Process(folder, effects, ASK, steps=[ModelStep.respond(respond), done()])
    assert process.run().interruptions
    process.run("Forget it")
    assert process.session.store.inbox() == []


def test_text_that_is_erased_while_a_tool_runs_is_not_written_back(folder, effects):
    def erase():
        process.session.close()
        command(folder, "erase", "--apply", stdin="hunter2")
        return "done"

    steps = [[function_call("deploy", {"to": "hunter2"}, call_id="c")], done()]
    process = Process(folder, effects, steps=steps, then=erase)
    process.run()
    assert files_with(folder, "hunter2") == []
    assert calls(folder) == [("deploy", "succeeded", "allow")]


def test_erasing_the_words_of_the_structure_changes_no_item(folder, effects):
    process = Process(folder, effects)
    process.run()
    items = asyncio.run(process.session.get_items())
    erase_words(folder, "content role user assistant type name arguments output function_call call_id text status")
    assert asyncio.run(Session("s", folder).get_items()) == items


def test_a_session_has_a_title_and_its_tokens(folder, effects):
    usage = Usage(requests=1, input_tokens=100, output_tokens=7, total_tokens=107)
    replies = [[function_call("deploy", {"to": "prod"}, call_id="c")], done()]
    Process(folder, effects, steps=[ModelStep(output=reply, usage=usage) for reply in replies]).run()
    assert title_and_tokens(folder) == ("Ship it", 200, 14)
