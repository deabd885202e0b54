"""The loop, through crashes, threads and Ctrl-C."""

import _thread
import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from anthropic import types as anthropic
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from support import KILLS, Effects, calls, command, die, fork, needs_fork, run_until_killed, status_of

import sessionlog
from sessionlog import Ask, Call, Denial, Idle, ModelRequest, Need, Permit, Policy, Store, SubAgent, Wait, aio


def says(text):
    return {"content": [{"type": "text", "text": text}]}


def uses(name, **arguments):
    return {"content": [{"type": "tool_use", "id": "c1", "name": name, "input": arguments}]}


def model(body):
    """Call `deploy`, and then repeat its result."""
    last = body["messages"][-1]["content"][-1]
    return says(json.dumps(last["content"])) if last["type"] == "tool_result" else uses("deploy", to="prod")


def drive(session, tool):
    for step in session.steps("anthropic"):
        match step:
            case ModelRequest(body):
                session.reply(step, model(body))
            case Call("deploy"):
                session.run(step, tool)
            case Ask():
                return step
    return step


def begin(store, policy=None):
    session = store.open("s", ".")
    session.apply_policy(policy or Policy.allow_all())
    session.send("Ship it")
    return session


def first_call(session, reply=None):
    session.reply(session.next_step("anthropic"), reply or uses("deploy", to="prod"))
    return session.next_step("anthropic")


def last_text(session):
    return session.reader.messages()[-1].text


def test_python_asyncio_and_drive_write_the_same_events(tmp_path):
    with Store(tmp_path / "sync").open("s", tmp_path) as session:
        session.send("Ship it")
        assert drive(session, None).subject
        session.answer(session._store.inbox()[0], True)
        assert drive(session, lambda to: f"sent to {to}") == Idle("answered")

    async def deploy(to):
        return f"sent to {to}"

    async def main():
        store = aio.Store(tmp_path / "aio")
        async with await store.open("s", tmp_path) as session:
            await session.send("Ship it")
            async for step in session.steps("anthropic"):
                match step:
                    case ModelRequest(body):
                        await session.reply(step, model(body))
                    case Call():
                        await session.run(step, deploy)
                    case Ask():
                        await session.answer(step, True)
            return [event async for event in session.reader.events()]

    def essence(events):
        return [(event.type, event.turn_id, event.payload) for event in events]

    assert essence(asyncio.run(main())) == essence(session.reader.events())
    logged = map(json.loads, command(tmp_path / "sync", "log", "s", "--json").splitlines())
    assert [sessionlog.Event(**event) for event in logged] == list(session.reader.events())
    driven = command(tmp_path / "sync", "drive", "s", stdin='{"state": {}}\n')
    assert json.loads(driven)["ok"] == session.reader.state()


@needs_fork
def test_a_call_that_was_killed_never_runs_again(tmp_path):
    for attempt in range(KILLS):
        store, effects = Store(tmp_path / str(attempt)), Effects(tmp_path / f"effects-{attempt}")
        run_until_killed(lambda: drive(begin(store), lambda to: (effects.add(), die())))  # noqa: B023
        with store.open("s") as session:
            assert drive(session, lambda to: effects.add()) == Idle("answered")  # noqa: B023
            assert "outcome is unknown" in last_text(session)
        assert effects.all() == ["ran"]


def test_an_approval_survives_a_restart_and_comes_from_the_command(folder):
    with begin(Store(folder), Policy.parse("")) as session:
        ask = drive(session, None)
    command(folder, "approve", "s", ask.id)
    with pytest.raises(sessionlog.NotFoundError, match=ask.id):
        Store(folder).answer(ask, False)
    with Store(folder).open("s") as session:
        drive(session, lambda to: {"sent": to})
        assert session.reader.messages()[-2].text == '{"sent":"prod"}'
    assert calls(folder) == [("deploy", "succeeded", "allow")]


def test_verdicts_follow_the_policy_and_the_needs(tmp_path):
    (tmp_path / "policy.toml").write_text("allow.commands = ['ls']\ndeny.read = ['.env']")
    verdicts = []
    for reply, needs in [
        (uses("Bash", command="ls -l"), None),
        (uses("Bash", command="rm x"), None),
        (uses("mine"), [Need.command("ls"), Need.write(tmp_path / "out")]),
        (uses("mine"), [Need.read(".env", base=tmp_path)]),
        (uses("mine"), [Need.host("example.org")]),
    ]:
        session = Store.in_memory().open("s", tmp_path)
        # The mode that an earlier policy set must not outlive it.
        session.apply_policy(Policy.allow_all())
        session.apply_policy(Policy.load(tmp_path / "policy.toml"))
        session.send("Go")
        verdicts.append(type(session.authorize(first_call(session, reply), needs)))
    assert verdicts == [Permit, Ask, Permit, Denial, Ask]


def test_a_cancel_from_elsewhere_stops_a_permit_and_tells_a_running_tool(folder):
    store = Store(folder)
    with begin(store) as session:
        permit = session.authorize(first_call(session))
        assert store.cancel("s", "No")
        with pytest.raises(sessionlog.StaleError):
            session.start(permit)
        session.send("Again")
        with session.start(session.authorize(first_call(session))) as running:
            assert not running.is_canceled
            session.cancel()
            assert running.is_canceled


@pytest.mark.parametrize(
    ("tool", "text"),
    [(lambda to: 1 / 0, "ZeroDivisionError"), (lambda: "", "unexpected keyword"), (asyncio.sleep, "keyword")],
)
def test_what_a_tool_raises_goes_to_the_model(tool, text):
    session = begin(Store.in_memory())
    drive(session, tool)
    assert text in last_text(session)


def test_a_loop_that_ignores_a_call_does_not_spin():
    session = begin(Store.in_memory())
    first_call(session)
    with pytest.raises(sessionlog.ConflictError, match="ignored a call of deploy"):
        list(session.steps("anthropic"))


def test_the_loop_goes_on_after_ctrl_c_in_the_model_or_in_a_tool():
    def interrupt(**_):
        raise KeyboardInterrupt

    def loop_that_is_interrupted():
        for _step in session.steps("anthropic"):
            interrupt()

    session = begin(Store.in_memory())
    # The exceptions are kept, and with them the steps, as an interactive interpreter would keep them.
    with pytest.raises(KeyboardInterrupt) as _in_model:
        loop_that_is_interrupted()
    with pytest.raises(KeyboardInterrupt) as _in_tool:
        drive(session, interrupt)
    assert drive(session, None) == Idle("answered")
    assert "outcome is unknown" in last_text(session)


@pytest.mark.parametrize(
    "block",
    [
        lambda store, session: session.wait(),
        lambda store, session: store.open("s", timeout=None),
        lambda store, session: list(session.reader.watch()),
        lambda store, session: list(store.watch()),
    ],
)
def test_ctrl_c_ends_any_wait(folder, block):
    store = Store(folder)
    with store.open("s", ".") as session:
        # The timer can only fire if the wait has released the interpreter's lock.
        threading.Timer(0.2, _thread.interrupt_main).start()
        with pytest.raises(KeyboardInterrupt):
            block(store, session)
        session.send("Still here")
        assert last_text(session) == "Still here"


def test_other_threads_run_during_a_write(folder):
    ticks = []
    with Store(folder).open("s", ".") as session, ThreadPoolExecutor() as pool:
        line = json.dumps({"send": {"message": {"content": "x" * (20 << 20)}}})
        started = time.monotonic()
        write = pool.submit(session._session.execute, line)
        while not write.done():
            ticks.append(time.monotonic())
            time.sleep(0.001)
        write.result()
    gaps = [later - earlier for earlier, later in zip([started, *ticks], ticks, strict=False)]
    assert max(gaps) < (ticks[-1] - started) / 2


def test_calls_run_side_by_side_on_threads():
    session, barrier = begin(Store.in_memory()), threading.Barrier(3, timeout=30)
    blocks = [{"type": "tool_use", "id": f"c{n}", "name": "work", "input": {}} for n in range(3)]
    replies = iter([{"content": blocks}, says("Done")])

    def work(running):
        barrier.wait()
        session.finish(running, running.call.id)

    with ThreadPoolExecutor(3) as pool:
        for step in session.steps("anthropic"):
            match step:
                case ModelRequest():
                    session.reply(step, next(replies))
                case Call():
                    pool.submit(work, session.start(session.authorize(step)))
    assert sorted(it.text for it in session.reader.messages() if it.role == "tool") == ["c0", "c1", "c2"]


@needs_fork
def test_a_forked_child_leaves_its_parents_session_alone(folder):
    store = Store(folder)
    sessions = [begin(store)]

    def child():
        with pytest.raises(sessionlog.ConflictError, match="before a fork"):
            sessions[0].send("From the child")
        assert last_text(sessions[0]) == "Ship it"
        sessions[0].close()
        sessions.clear()
        with store.open("other", ".") as own:
            own.send("Mine")

    assert status_of(fork(child)) == 0
    with pytest.raises(sessionlog.LockedError):
        store.open("s")
    with sessions[0] as session:
        assert drive(session, lambda to: "ok") == Idle("answered")
    assert store.session_ids() == ["other", "s"]
    command(folder, "verify")


def test_a_leased_call_is_waited_for(folder):
    store = Store(folder)
    with begin(store) as session:
        running = session.start(session.authorize(first_call(session)))
        with session.lease(running):
            session.let_go()
            with store.open("s") as other:
                assert other.next_step("anthropic") == Wait("worker")
            session.take_turn()
            session.finish(running, "ok", images=[("image/png", b"not a real picture")])
        (result,) = session.reader.events(types="tool_exec_end")
        assert session.reader.blob(result.payload["parts"][0]["blob"]["ref"]) == b"not a real picture"


def test_an_interrupted_sub_agent_is_taken_up_again(folder):
    with begin(Store(folder)) as session:
        running = session.start(session.authorize(first_call(session)))
        session.child(running, "Look").close()
    with Store(folder).open("s") as session:
        step = session.next_step("anthropic")
        assert isinstance(step, SubAgent)
        with session.child(step.running, "Look") as child:
            child.reply(child.next_step("anthropic"), says("Found it"))
        session.hand_back(step.running)
        assert last_text(session) == "Found it"


def test_goals_compaction_failures_and_rewinds():
    session = Store.in_memory().open("s", ".")
    session.set_instructions("Be brief.", [*sessionlog.goal_tools(), sessionlog.todo_tool()])
    session.ensure_goal("Finish", model_calls=50, dollars=1.5)
    session.send("Plan")
    request = session.next_step(sessionlog.Api("anthropic", cache="5m"))
    assert "set_todos" in [tool["name"] for tool in request.body["tools"]]
    assert "cache_control" in json.dumps(request.body)
    session.fail_request(request, TimeoutError("slow"))
    assert session.apply_tool(first_call(session, uses("set_todos", todos=[{"title": "A", "status": "pending"}])))
    session.pause()
    assert session.next_step("anthropic") == Idle("paused")
    session.resume()
    session.reply(session.next_step("anthropic"), says("Planned"))

    first = session.reader.messages()[0]
    summary = session.plan_compaction("anthropic")
    assert summary.is_summary
    session.reply(summary, says("A summary"))
    assert "A summary" in session.reader.messages()[0].text
    session.rewind(first.sequence)
    assert session.reader.messages() == []


def chunk(delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return ChatCompletionChunk(id="r", created=1, model="m", object="chat.completion.chunk", choices=[choice])


@pytest.mark.parametrize(
    ("api", "response"),
    [
        (
            "anthropic",
            anthropic.Message(
                id="r",
                type="message",
                role="assistant",
                model="m",
                content=[anthropic.TextBlock(type="text", text="Hello")],
                stop_reason="end_turn",
                usage=anthropic.Usage(input_tokens=3, output_tokens=1),
            ),
        ),
        (
            "openai-chat",
            ChatCompletion(
                id="r",
                created=1,
                model="m",
                object="chat.completion",
                choices=[
                    {
                        "index": 0,
                        "finish_reason": "stop",
                        "message": {"role": "assistant", "content": "Hello"},
                    }
                ],
            ),
        ),
        ("openai-chat", [chunk({"role": "assistant", "content": "Hel"}), chunk({"content": "lo"}, "stop")]),
        ("anthropic", json.dumps(says("Hello")).encode()),
    ],
)
def test_responses_are_taken_as_they_come(api, response):
    session = begin(Store.in_memory())
    assert session.reply(session.next_step(api), response) == "added"
    assert last_text(session) == "Hello"
    assert session.next_step(api) == Idle("answered")


@pytest.mark.parametrize(
    ("act", "error", "words"),
    [
        (lambda store, session: store.open("absent"), sessionlog.NotFoundError, "no session absent"),
        (lambda store, session: store.open("a/b", "."), sessionlog.InvalidError, "id"),
        (lambda store, session: store.open("s"), sessionlog.LockedError, "locked by"),
        (lambda store, session: store.fork("s", "s"), sessionlog.ExistsError, "already exists"),
        (lambda store, session: session.send(" "), sessionlog.InvalidError, "needs content"),
        (lambda store, session: session.next_step("claude"), sessionlog.InvalidError, "claude"),
        (lambda store, session: session.append({"type": "nope"}), sessionlog.InvalidError, "nope"),
        (lambda store, session: session.append({"type": object()}), sessionlog.InvalidError, "JSON form"),
        (lambda store, session: session.answer("r", "maybe"), sessionlog.InvalidError, "maybe"),
        (lambda store, session: session.wait(-1), sessionlog.InvalidError, "timeout"),
        (lambda store, session: session.reader.state(at=-1), sessionlog.InvalidError, "no event -1"),
        (lambda store, session: session.reader.state(at=99), sessionlog.NotFoundError, "no such event"),
        (lambda store, session: session.reader.events(types=["x"]), sessionlog.InvalidError, "x"),
        (
            lambda store, session: session.reply(session.next_step("gemini"), 7),
            sessionlog.InvalidError,
            "int",
        ),
        (lambda store, session: (session.close(), session.send("Hi")), sessionlog.ConflictError, "closed"),
        (lambda store, session: Policy.parse("alow = 1"), sessionlog.InvalidError, "alow"),
        (lambda store, session: Policy.load("absent.toml"), sessionlog.NotFoundError, "absent.toml"),
        (lambda store, session: sessionlog.Remote("ftp://x"), sessionlog.InvalidError, "s3://"),
    ],
)
def test_bad_input_names_its_cause(folder, act, error, words):
    store = Store(folder)
    with begin(store) as session, pytest.raises(error, match=words):
        act(store, session)


def test_a_generator_is_no_result(folder):
    def deploy(to):
        yield to

    with begin(Store(folder)) as session:
        drive(session, deploy)
        assert "generator, whose code did not run" in last_text(session)
    assert calls(folder) == [("deploy", "failed", "allow")]


def test_nor_is_an_asynchronous_generator(folder):
    async def deploy(to):
        yield to

    with begin(Store(folder)) as session:
        asyncio.run(aio.Session(session).run(first_call(session), deploy))
    assert calls(folder) == [("deploy", "failed", "allow")]


@pytest.mark.parametrize("is_async", [False, True])
def test_after_a_cancel_the_loop_waits_for_a_tool_that_still_runs(folder, is_async):
    entered, may_end = threading.Event(), threading.Event()

    def on_a_thread(to):
        entered.set()
        return "done" if may_end.wait(60) else "timed out"

    async def in_the_task(to):
        entered.set()
        await asyncio.sleep(60)

    async def main(session):
        task = asyncio.create_task(session.run(first_call(session.sync), in_the_task if is_async else on_a_thread))
        await asyncio.to_thread(entered.wait, 60)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        step = await session.next_step("anthropic")
        may_end.set()
        return step

    with begin(Store(folder)) as session:
        assert isinstance(asyncio.run(main(aio.Session(session))), ModelRequest if is_async else Wait)
    assert calls(folder)[0][1] == ("unknown" if is_async else "succeeded")
