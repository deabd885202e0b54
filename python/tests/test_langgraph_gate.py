"""The gate in a graph: kills, approvals, replays and pauses."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from graphs import GO, THREAD, DeltaState, Model, agent, answer
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from support import KILLS, Effects, calls, command, conversation, die, needs_fork, run_until_killed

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
