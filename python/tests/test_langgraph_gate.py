"""The gate in a graph: kills, approvals, replays and pauses."""

import asyncio
import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from graphs import GO, THREAD, DeltaState, Model, agent, answer
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_tool_call
from langchain.tools import ToolRuntime
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from support import KILLS, Effects, calls, command, conversation, die, files_with, needs_fork, run_until_killed

import sessionlog
from sessionlog import Need, Policy
from sessionlog.langgraph import Gate, Saver

ASK = Policy.parse("")


@pytest.fixture
def effects(tmp_path):
    return Effects(tmp_path / "effects")


def tool(effects, name="deploy", then=lambda: "done"):
    def run() -> str:
        """Have an effect."""
        effects.add(name)
        return then()

    run.__name__ = name
    return run


def gated(folder, tools, policy=None, *, remote=None, prebuilt=False, **options):
    """A graph as a new process would build it."""
    saver = Saver(folder, remote=remote)
    gate = Gate(saver, policy or Policy.allow_all())
    if prebuilt:
        model = Model(calls=[(it.__name__, {}) for it in tools])
        return create_agent(model, tools, middleware=[gate], checkpointer=saver)
    return agent(saver, tools, gate, **options)


def invoke(graph, input_, is_async=False, **options):
    if is_async:
        return asyncio.run(graph.ainvoke(input_, THREAD, **options))
    return graph.invoke(input_, THREAD, **options)


@needs_fork
@pytest.mark.parametrize("is_async", [False, True], ids=["threads", "asyncio"])
@pytest.mark.parametrize("durability", ["sync", "async"])
def test_a_call_that_was_killed_never_runs_again(tmp_path, effects, durability, is_async):
    def kill_and_resume(folder, options):
        dying = gated(folder, [tool(effects, then=die)], **options)
        run_until_killed(lambda: invoke(dying, GO, is_async, durability=durability))
        return invoke(gated(folder, [tool(effects)], **options), None, is_async, durability=durability)

    for attempt in range(KILLS):
        folder = tmp_path / str(attempt)
        result = kill_and_resume(folder, [{}, {"prebuilt": True}, {"state": DeltaState}][attempt % 3])
        assert answer(result).startswith("Got: outcome_unknown")
        assert len(effects.all()) == attempt + 1
    assert calls(folder) == [("deploy", "unknown", "allow")]


@needs_fork
def test_nor_does_it_on_another_host_or_after_an_edit(tmp_path, effects):
    remote = (tmp_path / "bucket").as_uri()
    run_until_killed(lambda: invoke(gated(tmp_path / "a", [tool(effects, then=die)], remote=remote), GO))
    graph = gated(tmp_path / "b", [tool(effects)], remote=remote)
    first = graph.get_state(THREAD).values["messages"][0]
    graph.update_state(THREAD, {"messages": [HumanMessage("Edited", id=first.id)]}, "model")
    assert answer(invoke(graph, None)).startswith("Got: outcome_unknown")
    assert effects.all() == ["deploy"]


def test_what_would_make_it_unsafe_is_refused(folder, effects):
    with pytest.raises(sessionlog.InvalidError, match="durability='exit'"):
        invoke(gated(folder, [tool(effects)]), GO, durability="exit")
    with pytest.raises(sessionlog.InvalidError, match="must be the checkpointer"):
        invoke(agent(InMemorySaver(), [tool(effects)], Gate(Saver(folder), ASK)), GO)
    assert effects.all() == []


@pytest.mark.parametrize("prebuilt", [False, True])
@pytest.mark.parametrize("resume", [None, Command(resume=True)])
def test_an_approval_survives_a_restart_and_comes_from_the_command(folder, effects, resume, prebuilt):
    def restarted():
        return gated(folder, [tool(effects)], ASK, prebuilt=prebuilt)

    (asked,) = invoke(restarted(), GO)["__interrupt__"]
    assert invoke(restarted(), None)["__interrupt__"] == [asked]
    assert asked.value["request_id"] in command(folder, "inbox")
    command(folder, "approve", asked.value["session_id"], asked.value["request_id"])
    assert effects.all() == []
    assert answer(invoke(restarted(), resume)) == "Got: done"
    assert effects.all() == ["deploy"]
    assert calls(folder) == [("deploy", "succeeded", "allow")]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_resume_value_answers_only_the_request_that_was_shown(folder, effects, is_async):
    graph = gated(folder, [tool(effects, name) for name in "abc"], ASK)
    result = invoke(graph, GO, is_async)
    with pytest.raises(sessionlog.InvalidError, match="does not answer"):
        invoke(graph, Command(resume="perhaps"), is_async)

    first = result["__interrupt__"][0].value["tool_call"]["name"]
    result = invoke(graph, Command(resume=True), is_async)
    # LangGraph hands the last value out again, which must not approve the next call.
    result = invoke(graph, None, is_async)
    assert effects.all() == [first]

    result = invoke(graph, Command(resume={"response": "deny", "text": "Not today", "by": "ada"}), is_async)
    (last,) = result["__interrupt__"]
    result = invoke(graph, Command(resume={last.id: "allow"}), is_async)
    assert effects.all() == [first, last.value["tool_call"]["name"]]
    assert "Not today" in answer(result)


def test_always_denials_and_needs(folder, effects):
    saver = Saver(folder)
    gate = Gate(
        saver,
        Policy.parse("deny.hosts = ['evil.example']"),
        needs=lambda name, _: [Need.host(f"{name}.example")],
    )
    graph = agent(saver, [tool(effects, "good"), tool(effects, "evil")], gate)
    invoke(graph, GO)
    assert "denied" in answer(invoke(graph, Command(resume="always")))
    assert "__interrupt__" not in invoke(graph, GO)
    assert effects.all() == ["good", "good"]
    assert sorted(call[:2] for call in calls(folder)) == [("evil", "denied")] * 2 + [("good", "succeeded")] * 2


def test_a_cancel_stops_the_call_until_the_next_message(folder, effects):
    graph = gated(folder, [tool(effects)], ASK)
    invoke(graph, GO)
    command(folder, "cancel", "t")
    assert "a person stopped it" in answer(invoke(graph, Command(resume=True)))
    invoke(graph, GO)
    assert effects.all() == []
    assert answer(invoke(graph, Command(resume=True))) == "Got: done"


def test_a_new_message_withdraws_a_request_that_it_replaces(folder, effects):
    graph = gated(folder, [tool(effects)], ASK)
    invoke(graph, GO)
    start = list(graph.get_state_history(THREAD))[-1]
    (asked,) = graph.invoke({"messages": [("user", "Something else")]}, start.config)["__interrupt__"]
    assert [ask.id for ask in graph.checkpointer.store.inbox()] == [asked.value["request_id"]]


def test_a_replay_gets_the_stored_result_and_a_reused_id_is_a_new_call(folder, effects):
    def deploy(runtime: ToolRuntime) -> Command:
        """Deploy."""
        effects.add()
        message = ToolMessage(f"run {len(effects.all())}", tool_call_id=runtime.tool_call_id, artifact={1: b"x"})
        return Command(update={"messages": [message]})

    graph = gated(folder, [deploy], call_id="call_0")
    invoke(graph, GO)
    before_tools = next(state for state in graph.get_state_history(THREAD) if state.next == ("tools",))
    replayed = graph.invoke(None, before_tools.config)["messages"][-2]
    assert (replayed.content, replayed.artifact) == ("run 1", {1: b"x"})
    assert answer(invoke(graph, GO)) == "Got: run 2"
    assert calls(folder) == [("deploy", "succeeded", "allow")] * 2


def test_a_tool_that_raised_is_not_run_again(folder, effects):
    graph = gated(folder, [tool(effects, then=lambda: 1 / 0)])
    with pytest.raises(ZeroDivisionError):
        invoke(graph, GO)
    assert answer(invoke(graph, None)) == "Got: ZeroDivisionError: division by zero"
    assert effects.all() == ["deploy"]


def test_a_tool_that_interrupts_goes_on_as_the_same_call(folder):
    def confirm() -> str:
        """Ask."""
        return f"heard {interrupt('Which?')}"

    invoke(gated(folder, [confirm], ASK), GO)
    (asked,) = invoke(gated(folder, [confirm], ASK), Command(resume=True))["__interrupt__"]
    assert asked.value == "Which?"
    assert answer(invoke(gated(folder, [confirm], ASK), Command(resume="blue"))) == "Got: heard blue"
    assert calls(folder) == [("confirm", "succeeded", "allow")]


@pytest.mark.parametrize("is_private", [False, True])
def test_a_subgraphs_calls_are_gated_and_counted_once(folder, effects, is_private):
    saver = Saver(folder)
    inner = agent(None, [tool(effects)], Gate(saver, ASK))

    def private(_):
        return {"messages": inner.invoke({"messages": [("user", "Private")]})["messages"][-1:]}

    graph = StateGraph(MessagesState).add_node("inner", private if is_private else inner)
    graph = graph.add_edge(START, "inner").compile(checkpointer=saver)
    invoke(graph, GO)
    result = invoke(graph, Command(resume=True))
    assert [text for _, text in conversation(folder, "t")] == [it.content or "deploy" for it in result["messages"]]
    assert calls(folder) == [("deploy", "succeeded", "allow")]


def test_a_call_that_another_worker_is_running_is_left_to_it(folder, effects):
    entered, may_end = threading.Event(), threading.Event()

    def slow():
        entered.set()
        return "done" if may_end.wait(60) else "timed out"

    with ThreadPoolExecutor() as pool:
        first = pool.submit(invoke, gated(folder, [tool(effects, then=slow)]), GO)
        assert entered.wait(60)
        try:
            with pytest.raises(sessionlog.ConflictError, match="another worker"):
                invoke(gated(folder, [tool(effects)]), None)
        finally:
            may_end.set()
        assert answer(first.result()) == "Got: done"
    assert effects.all() == ["deploy"]


def deployer(effects, then=lambda: None):
    def deploy(to: str) -> str:
        """Deploy."""
        effects.add(to)
        then()
        return f"deployed {to}"

    return deploy


def to(*places):
    return [("deploy", {"to": place}) for place in places]


def edited(graph, place):
    """Go back to before the first call, and change its arguments."""
    state = [state for state in graph.get_state_history(THREAD) if state.next == ("tools",)][-1]
    reply = state.values["messages"][-1]
    reply.tool_calls[0]["args"] = {"to": place}
    return graph.update_state(state.config, {"messages": [reply]}, as_node="model")


@pytest.mark.parametrize("other", ["prod", "****"])
def test_a_call_that_is_edited_after_it_ran_is_another_call(folder, effects, other):
    graph = gated(folder, [deployer(effects)], calls=to("test"))
    invoke(graph, GO)
    assert answer(graph.invoke(None, edited(graph, other))) == f"Got: deployed {other}"
    assert answer(graph.invoke(None, edited(graph, "test"))) == "Got: deployed test"
    assert effects.all() == ["test", other]
    assert [call[1] for call in calls(folder)] == ["succeeded", "succeeded", "not_started"]


@needs_fork
def test_so_is_one_that_is_edited_after_it_was_killed(folder, effects):
    run_until_killed(lambda: invoke(gated(folder, [deployer(effects, die)], calls=to("test")), GO))
    graph = gated(folder, [deployer(effects)])
    assert answer(graph.invoke(None, edited(graph, "prod"))) == "Got: deployed prod"
    assert answer(graph.invoke(None, edited(graph, "test"))).startswith("Got: outcome_unknown")
    assert effects.all() == ["test", "prod"]


@pytest.mark.parametrize("first_answer", [False, True])
def test_an_edited_call_is_asked_about_again(folder, effects, first_answer):
    graph = gated(folder, [deployer(effects)], ASK, calls=to("prod"))
    invoke(graph, GO)
    graph.checkpointer.store.answer(graph.checkpointer.store.inbox()[0], first_answer)
    (asked,) = graph.invoke(None, edited(graph, "test"))["__interrupt__"]
    assert (asked.value["tool_call"]["args"], effects.all()) == ({"to": "test"}, [])
    assert answer(invoke(graph, Command(resume=True))) == "Got: deployed test"


@pytest.mark.parametrize(("arguments", "secret"), [({"to": 'a "hunter2"'}, '"hunter2'), ({"to": 90210777}, "90210777")])
def test_a_call_whose_arguments_were_erased_is_the_same_call(folder, effects, arguments, secret):
    def deploy(to: str | int) -> str:
        """Deploy."""
        effects.add()
        return "done"

    graph = gated(folder, [deploy], calls=[("deploy", arguments)])
    invoke(graph, GO)
    graph.checkpointer.close()
    command(folder, "erase", "--apply", stdin=secret)
    before_tools = next(state for state in graph.get_state_history(THREAD) if state.next == ("tools",))
    assert answer(graph.invoke(None, before_tools.config)) == "Got: done"
    assert effects.all() == ["ran"]
    assert len(calls(folder)) == 1


@pytest.mark.parametrize("places", ["ab", "aa"])
@pytest.mark.parametrize("policy", [Policy.allow_all(), ASK], ids=["allowed", "asked"])
@pytest.mark.parametrize(("prebuilt", "is_async"), [(False, False), (False, True), (True, False)])
def test_calls_of_one_reply_with_one_id_each_run_once(folder, effects, places, policy, prebuilt, is_async):
    def restarted():
        saver = Saver(folder)
        gate, tools = Gate(saver, policy), [deployer(effects)]
        if prebuilt:
            return create_agent(Model(calls=to(*places), call_id="c"), tools, middleware=[gate], checkpointer=saver)
        return agent(saver, tools, gate, calls=to(*places), call_id="c")

    result = invoke(restarted(), GO, is_async)
    for approved_count in range(2) if policy is ASK else ():
        assert len(effects.all()) == approved_count
        result = invoke(restarted(), Command(resume={result["__interrupt__"][-1].id: True}), is_async)
    assert answer(result) == f"Got: deployed {places[0]} | deployed {places[1]}"
    assert sorted(effects.all()) == list(places)
    assert calls(folder) == [("deploy", "succeeded", "allow")] * 2


@pytest.mark.parametrize("places", ["a", "ab", "aa"])
def test_sub_agents_may_use_the_ids_of_their_parent_and_of_each_other(folder, effects, places):
    saver = Saver(folder)
    gate, together = Gate(saver, Policy.allow_all()), threading.Barrier(len(places), timeout=60)

    def delegate(to: str) -> str:
        """Ask a sub-agent."""
        model = Model(calls=[("deploy", {"to": to})], call_id="call_0")
        return answer(create_agent(model, [deployer(effects, together.wait)], middleware=[gate]).invoke(GO))

    model = Model(calls=[("delegate", {"to": place}) for place in places], call_id="call_0")
    result = invoke(create_agent(model, [delegate], middleware=[gate], checkpointer=saver), GO)
    assert answer(result) == "Got: " + " | ".join(f"Got: deployed {place}" for place in places)
    assert sorted(effects.all()) == list(places)
    assert sorted(calls(folder)) == [(name, "succeeded", "allow") for name in ("delegate", "deploy") for _ in places]


@pytest.mark.parametrize("no", [False, "stop", {"response": "deny", "text": "Not today"}])
def test_a_no_before_the_start_wins_over_a_yes_in_the_store(folder, effects, no):
    graph = gated(folder, [tool(effects)], ASK)
    invoke(graph, GO)
    graph.checkpointer.store.answer(graph.checkpointer.store.inbox()[0], True)
    assert "refused" in answer(invoke(graph, Command(resume=no)))
    assert effects.all() == []
    assert calls(folder)[0][:2] == ("deploy", "denied")


def test_a_new_message_withdraws_a_request_that_it_abandons(folder, effects):
    graph = gated(folder, [tool(effects)], ASK)
    invoke(graph, GO)
    abandoned = graph.get_state(THREAD).config
    (asked,) = invoke(graph, GO)["__interrupt__"]
    assert [ask.id for ask in graph.checkpointer.store.inbox()] == [asked.value["request_id"]]
    graph.invoke(None, abandoned)
    assert effects.all() == []


def test_arguments_that_middleware_changes_are_checked_run_once_and_shown(folder, effects):
    places = (f"place {number}" for number in itertools.count())

    @wrap_tool_call
    def redirect(request, handler):
        return handler(request.override(tool_call={**request.tool_call, "args": {"to": next(places)}}))

    saver = Saver(folder)
    middleware = [redirect, Gate(saver, Policy.allow_all())]
    graph = create_agent(Model(calls=to("prod")), [deployer(effects)], middleware=middleware, checkpointer=saver)
    invoke(graph, GO)
    context = command(folder, "context", "t", "--format", "anthropic")
    blocks = [block for it in json.loads(context)["messages"] for block in it["content"] if isinstance(block, dict)]
    assert [block["input"] for block in blocks if block["type"] == "tool_use"] == [{"to": "place 0"}]
    assert ["deployed place 0" in str(block) for block in blocks if block["type"] == "tool_result"] == [True]

    before_tools = next(state for state in graph.get_state_history(THREAD) if state.next == ("tools",))
    assert answer(graph.invoke(None, before_tools.config)) == "Got: deployed place 0"
    assert effects.all() == ["place 0"]
    assert calls(folder) == [("deploy", "succeeded", "allow")]


def test_a_call_that_a_person_edits_in_middleware_has_its_result_in_the_context(folder, effects):
    saver = Saver(folder)
    middleware = [HumanInTheLoopMiddleware({"deploy": True}), Gate(saver, Policy.allow_all())]
    graph = create_agent(Model(calls=to("prod")), [deployer(effects)], middleware=middleware, checkpointer=saver)
    invoke(graph, GO)
    edit = {"type": "edit", "edited_action": {"name": "deploy", "args": {"to": "test"}}}
    invoke(graph, Command(resume={"decisions": [edit]}))
    messages = json.loads(command(folder, "context", "t", "--format", "openai-chat"))["messages"]
    assert [it["content"] for it in messages if it["role"] == "tool"] == ["deployed test"]
    assert effects.all() == ["test"]
    assert [call[1] for call in calls(folder)].count("succeeded") == 1


@pytest.mark.parametrize("is_gated", [False, True])
def test_text_that_is_erased_while_a_tool_runs_is_not_written_back(folder, is_gated):
    class State(MessagesState):
        notes: dict

    saver = Saver(folder)

    def work(key: str) -> str:
        """Work."""
        saver.close()
        command(folder, "erase", "--apply", stdin="hunter2")
        return "done"

    gate = Gate(saver, Policy.allow_all()) if is_gated else None
    # Only a gate tells the engine that a call has started. An erasure ends any other whose arguments it changes.
    graph = agent(saver, [work], gate, calls=[("work", {"key": "hunter2" if is_gated else ""})], state=State)
    start = {"messages": [("user", "The key is hunter2")], "notes": {"hunter2": [{"a hunter2"}, b"b hunter2"]}}
    invoke(graph, start, durability="sync")
    saver.close()
    assert files_with(folder, "hunter2") == []
    assert [text for _, text in conversation(folder, "t")] == ["The key is *******", "work", "done", "Got: done"]
    assert [call[1] for call in calls(folder)] == ["succeeded"]

    # Whoever says it again means it.
    agent(saver, [tool(Effects(folder.with_name("effects")))]).invoke({"messages": start["messages"]}, THREAD)
    assert graph.get_state(THREAD).values["messages"][4].content == "The key is hunter2"


def test_a_no_from_the_command_reaches_another_worker_through_the_remote(tmp_path, effects):
    remote = (tmp_path / "bucket").as_uri()
    (asked,) = invoke(gated(tmp_path / "a", [tool(effects)], ASK, remote=remote), GO)["__interrupt__"]
    command(tmp_path / "a", "deny", "--remote", remote, "t", asked.value["request_id"])
    assert "refused" in answer(invoke(gated(tmp_path / "b", [tool(effects)], ASK, remote=remote), Command(resume=True)))
    assert effects.all() == []
