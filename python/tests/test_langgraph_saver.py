"""The checkpointer: LangGraph's own suite, and the same checkpoints as `SqliteSaver`."""

import asyncio
import dataclasses
import datetime
import itertools
import os
import re
import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, TypedDict

import pytest
from graphs import GO, THREAD, DeltaState, agent, answer
from hypothesis import given, settings, strategies
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage, ToolMessage
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph, add_messages
from langgraph.types import Command, Send, interrupt
from support import (
    assert_audit_shows,
    calls,
    command,
    conversation,
    erase_words,
    files_with,
    fork,
    needs_fork,
    status_of,
    title_and_tokens,
)

import sessionlog
from sessionlog.langgraph import Saver

LONG = "a text that is long enough to be stored only once, in its event"
ROOT = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}


def deploy() -> str:
    """Deploy."""
    return f"deployed: {LONG}"


def echo(saver, state=MessagesState):
    graph = StateGraph(state)
    graph.add_node(
        "echo", lambda it: {"messages": [AIMessage(f"re: {it['messages'][-1].content}")]}, input_schema=state
    )
    return graph.add_edge(START, "echo").compile(checkpointer=saver)


def say(graph, text, config=THREAD, **options):
    return graph.invoke({"messages": [HumanMessage(text)]}, config, **options)


def texts(graph, config=THREAD):
    return [message.content for message in graph.get_state(config).values.get("messages", [])]


def put(saver, **values):
    return saver.put(ROOT, {**empty_checkpoint(), "channel_values": values}, {}, {})


def test_conformance(tmp_path):
    @checkpointer_test(name="sessionlog")
    async def savers():
        async with Saver(tmp_path / uuid.uuid4().hex) as saver:
            yield saver

    results = asyncio.run(validate(savers)).results.values()
    assert [failure for result in results for failure in result.failures] == []
    assert sum(result.tests_passed for result in results) == 81
    assert sum(result.tests_skipped + result.tests_failed for result in results) == 0


@dataclasses.dataclass
class Note:
    when: datetime.date
    tags: set


def busy_history(saver, messages_type, durability):
    """Edit, remove, fan out, run a subgraph, interrupt and branch. Return the graph."""
    State = TypedDict("State", {"messages": messages_type, "notes": Annotated[list, lambda a, b: a + b]})  # noqa: UP013
    ids = (f"m{number}" for number in itertools.count())

    def reply(state):
        # Not the run's own input: LangGraph hands that to any saver in the background, which would race with this.
        if messages_type is not DeltaState.__annotations__["messages"] and len(state["messages"]) > 1:
            state["messages"][0].additional_kwargs["seen"] = len(state["messages"])
        return {"messages": [AIMessage(f"{LONG} {len(state['messages'])}", id=next(ids))]}

    def ask(state):
        return {"messages": [HumanMessage(interrupt({"ok?": (1, 2)}), id=next(ids))]}

    inner = StateGraph(State).add_node(ask, input_schema=State).add_edge(START, "ask").compile()
    graph = StateGraph(State).add_node(reply, input_schema=State).add_node("inner", inner)
    graph.add_node("note", lambda job: {"notes": [Note(datetime.date(2020, 1, job["n"]), {b"\xff"})]})
    graph.add_edge(START, "reply").add_edge("note", "inner").add_edge("inner", END)
    graph.add_conditional_edges("reply", lambda state: [Send("note", {"n": n, "state": state}) for n in (1, 2)])
    graph = graph.compile(checkpointer=saver)

    def turn(config):
        graph.invoke({"messages": [HumanMessage("Go", id=next(ids))]}, config, durability=durability)
        graph.invoke(Command(resume="yes"), THREAD, durability=durability)

    turn(THREAD)
    after_first = graph.get_state(THREAD).config
    turn(THREAD)
    graph.update_state(THREAD, {"messages": [AIMessage("edited", id="m1"), RemoveMessage("m2")]}, "inner")
    turn(THREAD)
    turn(after_first)
    return graph


def comparable(graph):
    """Every checkpoint, without what is random: ids, times, and the tails of SQLite's versions."""
    tuples = list(graph.checkpointer.list(THREAD))
    places = {it.checkpoint["id"]: place for place, it in enumerate(tuples)}

    def steady(value):
        text = re.sub(r"'0{20,}(\d+)\.[\d.e-]+'", lambda match: str(int(match[1])), repr(value))
        text = re.sub(r"[0-9a-f-]{36}", lambda match: str(places.get(match[0], "task")), text)
        return re.sub(r"id='[0-9a-f]{32}'", "id", text)

    def unordered(value):
        return sorted((key, unordered(it)) for key, it in value.items()) if isinstance(value, dict) else value

    found = [
        (
            steady(unordered({**it.checkpoint, "ts": ""})),
            steady((unordered(it.config), unordered(it.metadata), unordered(it.parent_config))),
            [steady(write[1:]) for write in it.pending_writes],
        )
        for it in tuples
    ]
    return found, [(state.values, state.next) for state in graph.get_state_history(THREAD)]


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize("messages_type", [Annotated[list, add_messages], DeltaState.__annotations__["messages"]])
def test_the_same_checkpoints_as_sqlite(folder, messages_type, durability):
    serde = JsonPlusSerializer(allowed_msgpack_modules=[(__name__, "Note")])
    sqlite = SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False), serde=serde)
    theirs = busy_history(sqlite, messages_type, durability)
    ours = busy_history(Saver(folder, serde=serde), messages_type, durability)
    expected = comparable(theirs)
    assert len(expected[0]) >= 13
    assert comparable(ours) == expected
    ours.checkpointer = Saver(folder, serde=serde)
    assert comparable(ours) == expected
    assert [text for _, text in conversation(folder, "t")] == texts(theirs)


def test_transcript_channels_branch_as_they_do_in_memory(folder):
    class State(TypedDict):
        messages: Annotated[list, TranscriptChannel(list)]

    def history(saver):
        graph = echo(saver, State)
        say(graph, "one")
        first = graph.get_state(THREAD).config
        say(graph, "two")
        say(graph, "other", first)
        return [texts(graph, state.config) for state in graph.get_state_history(THREAD)]

    expected = history(InMemorySaver())
    assert history(Saver(folder)) == expected
    assert [text for _, text in conversation(folder, "t")] == expected[0] == ["one", "re: one", "other", "re: other"]


KEYS = strategies.sampled_from(["$t", "$d", "content", "type", "args", "a"]) | strategies.text(max_size=3)
LEAVES = (
    strategies.none()
    | strategies.booleans()
    | strategies.integers(-(2**63), 2**63)
    | strategies.floats()
    | strategies.text()
    | strategies.binary()
    | strategies.sampled_from(
        [LONG, LONG * 3, '{"$t":0}', '%s""\n,\t,\r', "user", datetime.date(2020, 1, 2), uuid.UUID(int=1)]
    )
)
VALUES = strategies.recursive(
    LEAVES,
    lambda inner: (
        strategies.lists(inner)
        | strategies.tuples(inner, inner)
        | strategies.dictionaries(KEYS, inner)
        | strategies.dictionaries(strategies.integers(0, 3), inner)
        | strategies.builds(lambda it: ToolMessage(LONG, tool_call_id="c", artifact=it), inner)
        | strategies.builds(lambda it: Send("node", it), inner)
    ),
    max_leaves=12,
)


def test_any_value_comes_back_as_the_serializer_would_give_it(folder):
    saver = Saver(folder)
    put(saver, messages=[HumanMessage(LONG)])

    @settings(max_examples=150, deadline=None, database=None, derandomize=True)
    @given(strategies.lists(VALUES, max_size=4))
    def check(values):
        # The second list shares its beginning with the first.
        for value in (values[:-1], values):
            found = saver.get_tuple(put(saver, value=value)).checkpoint["channel_values"]["value"]
            assert repr(found) == repr(saver.serde.loads_typed(saver.serde.dumps_typed(value)))

    check()


def test_a_long_conversation_is_saved_as_it_is_changed_in_place(folder):
    saver = Saver(folder)
    messages = [(HumanMessage, AIMessage)[number % 2](f"{LONG} {number}") for number in range(40)]
    for change in [
        lambda: None,
        lambda: setattr(messages[3], "content", "changed"),
        lambda: messages[4].additional_kwargs.update(deep={"list": []}),
        lambda: messages[4].additional_kwargs["deep"]["list"].append(1),
        lambda: setattr(messages[5], "extra", "field"),
        lambda: messages.pop(5),
        lambda: messages[6].response_metadata.update(when=datetime.date(2020, 1, 1)),
        lambda: messages.pop(6),
        lambda: messages.reverse(),
        lambda: messages.append("no message"),
    ]:
        change()
        config = put(saver, messages=messages)
        assert Saver(folder).get_tuple(config).checkpoint["channel_values"]["messages"] == messages


def test_what_the_engine_refuses_is_still_saved(folder):
    messages = [
        HumanMessage(""),
        SystemMessage("  padded " + LONG + "\n"),
        HumanMessage(f"cut \ud83d {LONG}"),
        ToolMessage("no call", tool_call_id="nobody"),
        AIMessage("", tool_calls=[{"id": id_, "name": "x", "args": {}} for id_ in ("a", "a", None, "b" * 999)]),
        ToolMessage("first", tool_call_id="a"),
        ToolMessage("second", tool_call_id="a"),
        ToolMessage("one more than there are calls", tool_call_id="a"),
    ]
    config = put(Saver(folder), messages=messages)
    assert Saver(folder).get_tuple(config).checkpoint["channel_values"]["messages"] == messages
    assert [role for role, _ in conversation(folder, "t")] == ["system", "user", "assistant", "tool", "tool"]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("state", [MessagesState, DeltaState])
def test_the_audit_shows_the_current_branch(folder, state, durability):
    with Saver(folder) as saver:
        graph = agent(saver, [deploy], state=state)
        graph.invoke(GO, THREAD, durability=durability)
        first = graph.get_state(THREAD).config
        say(graph, "Abandoned", durability=durability)
        say(graph, "Instead", first, durability=durability)
    turn = [("assistant", "deploy"), ("tool", deploy()), ("assistant", f"Got: {deploy()}")]
    assert conversation(folder, "t") == [("user", "Ship it"), *turn, ("user", "Instead"), *turn]
    assert [call[:2] for call in calls(folder)] == [("deploy", "succeeded")] * 3
    if durability == "async":
        assert_audit_shows(folder, "t", ["Ship it", "Instead", "deployed"])
        assert "Abandoned" not in command(folder, "context", "t", "--format", "gemini")
        assert command(folder, "audit").count("deploy") == 3


def test_editing_and_trimming_count_each_call_once(folder):
    graph = agent(Saver(folder), [deploy])
    for _ in range(3):
        messages = graph.invoke(GO, THREAD)["messages"]
    graph.update_state(THREAD, {"messages": [HumanMessage("Edited", id=messages[4].id)]})
    graph.update_state(THREAD, {"messages": [RemoveMessage(it.id) for it in messages[:4]]})
    assert [text for _, text in conversation(folder, "t")] == [text or "deploy" for text in texts(graph)]
    assert len(calls(folder)) == 3


def test_disk_stays_linear_when_every_step_changes_the_first_message(folder):
    with Saver(folder) as saver:
        messages = [HumanMessage(f"{number} {'x' * 2000}", id=str(number)) for number in range(100)]
        for step in range(30):
            put(saver, messages=[SystemMessage(f"It is step {step}"), *messages])
    assert sum(path.stat().st_size for path in folder.rglob("*")) < 400_000
    assert ("system", "It is step 29") in conversation(folder, "t")


def test_erased_text_is_gone_and_the_thread_goes_on(folder):
    secret = 'hunter2-"é"\nsecond line'

    class State(MessagesState):
        other: Any

    saver = Saver(folder)
    graph = agent(saver, [deploy], calls=[("deploy", {"key": secret})], state=State)
    other = {secret: (secret.encode(), {secret}), "pin": 90210777}
    graph.invoke({"messages": [("user", f"{LONG} {secret}"), ("user", secret)], "other": other}, THREAD)
    saver.close()
    for text in (secret, "90210777"):
        command(folder, "erase", "--apply", stdin=text)
    assert files_with(folder, "hunter2") == files_with(folder, "90210777") == []
    for reader in (saver, Saver(folder)):
        assert "hunter2" not in repr(list(reader.list(THREAD)))
    assert texts(graph)[0].startswith(f"{LONG} ****")
    assert len(say(echo(saver), "Next")["messages"]) == 7
    saver.close()
    assert files_with(folder, "hunter2") == []
    command(folder, "verify")


def test_an_encrypting_serializer_writes_no_plain_text(folder):
    class Cipher:
        def encrypt(self, plain):
            key = os.urandom(1)[0] | 0x80
            return "xor", bytes([key, *(byte ^ key for byte in plain)])

        def decrypt(self, _name, data):
            return bytes(byte ^ data[0] for byte in data[1:])

    with Saver(folder, serde=EncryptedSerializer(Cipher())) as saver:
        for _ in range(10):
            say(echo(saver), "hunter2 " * 1000, {"configurable": {"thread_id": "t", "user": "hunter2"}})
    assert files_with(folder, "hunter2") == []
    assert sum(path.stat().st_size for path in folder.rglob("*")) < 700_000
    assert len(texts(echo(Saver(folder, serde=EncryptedSerializer(Cipher()))))) == 20


def test_any_text_names_a_thread_and_copies_stand_alone(folder):
    saver = Saver(folder)
    graph = echo(saver, DeltaState)
    source, target = ({"configurable": {"thread_id": id_}} for id_ in ("Ada/ü 1", "Ada/ü 2"))
    say(graph, "one", source)
    saver.copy_thread("Ada/ü 1", "Ada/ü 2")
    assert {it.config["configurable"]["thread_id"] for it in Saver(folder).list(None)} == {
        "Ada/ü 1",
        "Ada/ü 2",
    }
    saver.close()
    Saver(folder).delete_thread("Ada/ü 1")
    assert texts(graph, source) == []
    say(graph, "two", target)
    saver.prune(["Ada/ü 2"])
    assert len(list(saver.list(target))) == 1
    assert texts(graph, target) == ["one", "re: one", "two", "re: two"]


def test_a_thread_that_another_saver_replaced_is_read_again(folder):
    first, second = Saver(folder), Saver(folder)
    say(echo(first), "old")
    second.delete_thread("t")
    say(echo(second), "new")
    assert answer(say(echo(first), "more")) == "re: more"
    assert texts(echo(second)) == ["new", "re: new", "more", "re: more"]


def test_another_programs_session_is_left_alone(folder):
    with sessionlog.Store(folder).open("t", ".") as session:
        session.send("Mine")
    with pytest.raises(sessionlog.ConflictError, match="another program"):
        say(echo(Saver(folder)), "Hi")
    assert conversation(folder, "t") == [("user", "Mine")]


@needs_fork
def test_processes_and_threads_that_lease_lose_no_message(folder):
    saver = Saver(folder)
    graph = echo(saver)
    say(graph, "before the fork")

    def work(name):
        for number in range(3):
            with saver.lease("t"):
                say(graph, f"{name} {number}")

    async def awork():
        async with saver.alease("t"):
            await graph.ainvoke({"messages": [HumanMessage("async")]}, THREAD)

    children = [fork(lambda name=name: work(name)) for name in "ab"]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda job: job(), [lambda: work("c"), lambda: work("d"), lambda: asyncio.run(awork())]))
    assert list(map(status_of, children)) == [0, 0]
    assert len(set(texts(graph))) == 2 * (1 + 4 * 3 + 1)
    assert [text for _, text in conversation(folder, "t")] == texts(graph)
    with (
        saver.lease("t"),
        pytest.raises(sessionlog.ConflictError, match="leased"),
        saver.lease("t", timeout=0),
    ):
        pass


@pytest.fixture(params=["folder", "s3"])
def remote(request, tmp_path):
    if request.param == "folder":
        return (tmp_path / "bucket").as_uri()
    if "SESSIONLOG_TEST_S3" not in os.environ:
        pytest.skip("run it under .ci/s3")
    keys = {"AWS_ACCESS_KEY_ID": "test-key-id", "AWS_SECRET_ACCESS_KEY": "test-secret-key"}
    settings_ = {"AWS_ENDPOINT_URL": os.environ["SESSIONLOG_TEST_S3"], **keys}
    return sessionlog.Remote(f"s3://tests/{uuid.uuid4().hex}", settings=settings_)


def test_stateless_workers_share_threads(tmp_path, remote):
    def worker(name):
        return Saver(tmp_path / name, remote=remote)

    for name in "abac":
        say(echo(worker(name)), name)
    assert texts(echo(worker("d")))[::2] == list("abac")
    assert {it.config["configurable"]["thread_id"] for it in worker("e").list(None)} == {"t"}
    worker("a").delete_thread("t")
    assert texts(echo(worker("b"))) == []


@pytest.mark.parametrize("state", [MessagesState, DeltaState])
def test_erasing_the_words_of_the_structure_leaves_a_thread_that_goes_on(folder, state):
    def confirm(name: str) -> str:
        """Ask."""
        return interrupt("Sure?")

    def restarted():
        return agent(Saver(folder), [confirm], calls=[("confirm", {"name": "Ada"})], state=state)

    graph = restarted()
    graph.invoke(
        {"messages": [("user", "My content"), {"role": "user", "content": [{"type": "text", "text": "Hi"}]}]}, THREAD
    )
    graph.invoke(Command(resume="yes"), THREAD)
    graph.checkpointer.close()
    words = "content name args human tool_call type text role user step source loop parents status success value"
    erase_words(folder, f"{words} messages langgraph Interrupt additional_kwargs")

    history = list(restarted().get_state_history(THREAD))
    messages = history[0].values["messages"]
    assert [it.type for it in messages] == ["human", "human", "ai", "tool", "ai"]
    assert [it.content for it in messages[:2]] == ["My *******", [{"type": "text", "text": "Hi"}]]
    assert messages[2].tool_calls[0]["args"] == {"****": "Ada"}
    assert [it.value for state in history for it in state.interrupts] == ["Sure?"]
    assert answer(say(echo(Saver(folder), state), "Next")) == "re: Next"
    assert len(calls(folder)) == 1


def test_erasing_inside_an_object_leaves_its_text(folder):
    with Saver(folder) as saver:
        put(saver, born=datetime.datetime(1984, 3, 7))
    command(folder, "erase", "--apply", stdin="1984-03")
    assert Saver(folder).get_tuple(ROOT).checkpoint["channel_values"] == {"born": "*******-07T00:00:00"}


def test_a_thread_has_a_title_and_counts_each_replys_tokens_once(folder):
    def reply(text, id_):
        return AIMessage(text, id=id_, usage_metadata={"input_tokens": 100, "output_tokens": 7, "total_tokens": 107})

    question = HumanMessage("Fix the  parser\nIt fails.")
    with Saver(folder) as saver:
        put(saver, messages=[question, reply("One", "a")])
        put(saver, messages=[question, reply("One", "a"), HumanMessage("More"), reply("Two", "b")])
        put(saver, messages=[question, reply("Edited", "a"), HumanMessage("More"), reply("Two", "b")])
    assert title_and_tokens(folder) == ("Fix the parser", 200, 14)


def test_a_secret_that_the_title_cuts_is_erased_there_too(folder):
    with Saver(folder) as saver:
        put(saver, messages=[HumanMessage(f"{'x' * 70} hunter2-and-much-more")])
    command(folder, "erase", "--apply", stdin="hunter2-and-much-more")
    assert files_with(folder, "hunter2") == []
