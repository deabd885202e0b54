"""The handle that writes a session. Each method sends one of the engine's commands."""

import base64
import contextlib
import inspect
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Self

from . import _native, _wire
from ._errors import ConflictError, ForbiddenError, InvalidError, StaleError
from ._policy import Need, Policy
from ._reader import Event, Reader
from ._steps import (
    Api,
    Ask,
    Call,
    Denial,
    Format,
    Idle,
    ModelRequest,
    Permit,
    Recorded,
    Running,
    Step,
    SubAgent,
    Wait,
    api_of,
    step_of,
)
from ._waiting import slices, until_free
from ._wire import Answer, Object

if TYPE_CHECKING:
    from ._store import Store

# How long `steps` waits before it looks again. Other hosts and workers cannot wake it.
POLL_SECONDS = 1.0


def goal_tools() -> list[Object]:
    """Return the tools with which a model reads and ends its goal, for `set_instructions`."""
    tools: list[Object] = json.loads(_native.built_in_tools())[0]
    return tools


def todo_tool() -> Object:
    """Return the tool with which a model keeps its list of tasks, for `set_instructions`."""
    tool: Object = json.loads(_native.built_in_tools())[1]
    return tool


class Session:
    """The one handle that may write a session. Threads can share it, but a forked child must open its own.

    Whatever a method records is on the disk when it returns. `by` names the person who acts.
    """

    def __init__(self, store: "Store", session: _native.Session) -> None:
        """Use `Store.open`."""
        self._store = store
        self._session = session
        self.id = session.id
        self.reader = Reader(store, session.id)
        """Reads this session, also after it is closed."""

    def __repr__(self) -> str:
        return f"<sessionlog.Session {self.id}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the session's lock, and push if the store is tied. Closing twice does nothing."""
        self._session.close()

    def execute(self, name: str, /, **fields: object) -> Any:
        """Carry out any command of `sessionlog drive`, and return its answer."""
        return self._execute(_wire.command(name, **fields))

    def _execute(self, command: str) -> Any:
        answer = json.loads(self._session.execute(command))
        # Another thread may be waiting for just this.
        self._session.wake()
        return answer

    # Setting up. Each of these adds nothing when it is repeated, so do them at every start.

    def set_instructions(self, text: str, tools: Iterable[Mapping[str, Any]] = ()) -> None:
        """Set the system prompt and the tools of each request.

        A tool has a `name`, a `description` and an `input_schema`.
        """
        self.append({"type": "instructions_set", "payload": {"instructions": text, "tools": list(tools)}})

    def apply_policy(self, policy: Policy) -> None:
        """Make these the session's rules and mode. What people have granted stays."""
        self._session.apply_policy(policy._rules)

    def ensure_goal(
        self,
        objective: str,
        *,
        tokens: int | None = None,
        turns: int | None = None,
        model_calls: int | None = None,
        dollars: float | Decimal | None = None,
    ) -> None:
        """Keep the loop going until the model says that the goal is complete, or the budget is spent."""
        budget = {"tokens": tokens, "turns": turns, "model_calls": model_calls, "cost": dollars}
        self.execute("ensure_goal", objective=objective, budget=budget)

    # The loop.

    def next_step(self, api: Api | Format) -> Step:
        """Settle what a dead process left, and say what to do next."""
        api = api_of(api)
        answer, claim = self._session.next_step(_wire.dumps(api))
        return step_of(json.loads(answer), claim, api)

    def steps(self, api: Api | Format) -> Iterator[Step]:
        """Yield steps, up to and including an `Idle`. After a `Wait` it sleeps until there may be news.

        If the loop is left while it has a request, as by Ctrl-C, the next loop asks the model again.
        """
        repeats = Repeats()
        while True:
            step = repeats.check(self.next_step(api))
            try:
                yield step
            except GeneratorExit:
                give_up(step)
                raise
            if isinstance(step, Idle):
                return
            if isinstance(step, Wait):
                self._sleep(step, POLL_SECONDS)
            # Otherwise this would keep the loop waiting for a request that its host has dropped.
            del step

    def _sleep(self, step: Wait, seconds: float) -> None:
        if step.on != "worker":
            self.wait(seconds)
            return
        # The other worker needs the session to record its result.
        self.let_go()
        try:
            self.wait(min(seconds, 0.1))
        finally:
            self.take_turn(timeout=None)

    def reply(self, request: ModelRequest, response: object) -> Recorded:
        """Record the model's response, with its calls and its usage.

        It can be the SDK's object, a dictionary, JSON, a stream's events, or the text of a stream.
        """
        response = _wire.response(response)
        recorded: Recorded = self.execute("reply", ticket=request._ticket, api=request._api, response=response)
        return recorded

    def fail_request(self, request: ModelRequest, error: str | BaseException, *, fatal: bool = False) -> None:
        """Record that a request failed. The model is asked again, unless it is `fatal` or the fifth in a row."""
        self.execute("fail_request", ticket=request._ticket, failure={"message": words(error), "fatal": fatal})

    def run(self, call: Call, tool: Callable[..., object], needs: Iterable[Need] | None = None) -> bool:
        """Authorize and start a call, run `tool(**call.arguments)`, and record what it returns or raises.

        Returns whether it started. If not, just take the next step. After Ctrl-C its outcome is unknown.
        """
        running = self._start_if_allowed(call, needs)
        if running is None:
            return False
        with running:
            try:
                output = output_text(tool(**call.arguments))
            except Exception as error:
                self.finish(running, error=error)
            else:
                self.finish(running, output)
        return True

    def _start_if_allowed(self, call: Call, needs: Iterable[Need] | None) -> Running | None:
        # A cancel or a new rule can come at any moment. The next step says what follows from it.
        with contextlib.suppress(StaleError, ForbiddenError, ConflictError):
            permit = self.authorize(call, needs)
            if isinstance(permit, Permit):
                return self.start(permit)
        return None

    def authorize(self, call: Call, needs: Iterable[Need] | None = None) -> Permit | Ask | Denial:
        """Judge a call, and record the verdict with its rule.

        Without `needs`, the shell, file and web tools of well-known agents are known by their names, and any
        other tool needs itself.
        """
        if needs is None:
            listed = json.loads(_native.needs(call.name, call.input, self._session.workspace))
        else:
            listed = [need._json for need in needs]
        match self.execute("authorize", call=call._json, needs=listed):
            case {"allow": permit}:
                return Permit(call, _json=permit)
            case {"ask": request}:
                return Ask._of(json.loads(self._session.pending(request["request_id"])))
            case answer:
                return Denial(answer["deny"]["reason"])

    def start(self, permit: Permit) -> Running:
        """Record that a call is about to run. Run it only after this has returned.

        Raises `StaleError`, `ForbiddenError` or `ConflictError` if it has since been canceled, denied or paused.
        """
        running, claim = self._session.start(_wire.dumps(permit._json))
        return Running(permit.call, _json=json.loads(running), _claim=claim)

    def finish(
        self,
        running: Running,
        output: object = "",
        *,
        error: str | BaseException | None = None,
        images: Iterable[tuple[str, bytes]] = (),
    ) -> None:
        """Record a call's result. Output that is not text is written as JSON. An image is (media type, bytes)."""
        self.execute(
            "finish",
            running=running._json,
            output=output_text(output),
            error=None if error is None else words(error),
            images=[{"media_type": kind, "data": base64.b64encode(data).decode()} for kind, data in images],
        )

    def apply_tool(self, call: Call) -> bool:
        """Run a call of the goal tools or the todo tool. Returns False, and does nothing, for any other."""
        return bool(self.execute("apply_tool", call=call._json))

    def answer(self, request: Ask | str, response: Answer, text: str = "", *, by: str = "") -> None:
        """Answer a request.

        True or "allow" is for this call, and "always" also grants the suggested rules. False or "deny" takes a
        reason as `text`, and so does "stop", which also cancels the turn. "text" answers a question, and "more"
        a step limit.
        """
        self._execute(_wire.answer(request.id if isinstance(request, Ask) else request, response, text, by))

    def wait(self, timeout: float | None = None) -> bool:
        """Block until another thread or process may have news, and say whether that came in time."""
        return any(self._session.wait(milliseconds) for milliseconds in slices(timeout))

    # What a person does.

    def send(self, text: str, *, by: str = "") -> None:
        """Add the user's message."""
        self.execute("send", message={"content": text}, actor=_wire.user(by))

    def cancel(self, reason: str = "", *, by: str = "") -> bool:
        """Stop the turn: none of its calls starts after this. Returns whether there was anything to stop."""
        return bool(self.execute("cancel", reason=reason, actor=_wire.user(by)))

    def pause(self, *, by: str = "") -> None:
        """Pause the goal."""
        self.execute("pause", actor=_wire.user(by))

    def resume(self, *, by: str = "") -> None:
        """Go on after a pause or a cancel."""
        self.execute("resume", actor=_wire.user(by))

    def rewind(self, before: int, *, tasks: bool = False, by: str = "") -> None:
        """Go back to before the message with this sequence. The log keeps every event."""
        self.execute("rewind", before=before, tasks=tasks, actor=_wire.user(by))

    def plan_compaction(self, api: Api | Format, *, keep_messages: int = 0) -> ModelRequest | None:
        """Return a request for a summary, if there is anything to compact. Its `reply` compacts the history."""
        plan = self.execute("plan_compaction", keep={"messages": keep_messages}, api=api_of(api))
        return plan and ModelRequest(plan["body"], True, _api=api_of(api), _ticket=plan["ticket"], _claim=None)

    # Sub-agents and other workers.

    def child(self, running: Running, prompt: str) -> "Session":
        """Create or reopen the sub-agent that does a running call's work. Drive it, then `hand_back`."""
        return self._store.open(self.execute("start_child", running=running._json, prompt=prompt))

    def hand_back(self, running: Running) -> None:
        """Make the sub-agent's last words the call's result."""
        self.execute("hand_back", running=running._json)

    def let_go(self) -> None:
        """Release the lock but keep the handle. Writes are refused until `take_turn`."""
        self._session.let_go()

    def take_turn(self, timeout: float | None = 30) -> None:
        """Wait for the lock, and catch up with what others have written since `let_go`."""
        until_free(self._session.take_turn, timeout)

    def lease(self, running: Running | None = None) -> contextlib.closing["_Lease"]:
        """Keep other workers from taking a call, or with none the whole run, for lost during a `with` block."""
        return contextlib.closing(_Lease(self._session.lease(_wire.dumps(running._json) if running else None)))

    def take_over(self) -> None:
        """Declare lost the other hosts whose calls the loop waits for. Those calls never run again."""
        self.execute("take_over")

    # Any event.

    def append(self, *events: Mapping[str, Any] | Event, idempotency_key: str | None = None) -> None:
        """Store events, all or none. Each has a `type`, a `payload` and perhaps a `turn_id`."""
        self.execute("append", events=events, idempotency_key=idempotency_key)

    def publish(self, event: Mapping[str, Any]) -> None:
        """Send a preview, such as `assistant_preview_delta`, to this store's watchers. It is not stored."""
        self._session.publish(_wire.dumps(event))


class _Lease:
    def __init__(self, claim: _native.Claim) -> None:
        self.close = claim.release


class Repeats:
    """Ends a loop that ignores a call, and so would be given it for ever."""

    # A call also comes again when a rule changed between its verdict and its start.
    _LIMIT = 10

    def __init__(self) -> None:
        self._call: Call | None = None
        self._count = 0

    def check(self, step: Step) -> Step:
        """Return the step, unless it is a call that has come too often in a row."""
        call = step if isinstance(step, Call) else None
        self._count = self._count + 1 if call == self._call else 0
        self._call = call
        if call is not None and self._count >= self._LIMIT:
            raise ConflictError(f"the loop has ignored a call of {call.name}: run, or authorize and start, every Call")
        return step


def give_up(step: Step) -> None:
    """Stop the loop from waiting for a step that its host will not finish."""
    if isinstance(step, ModelRequest) and step._claim is not None:
        step._claim.release()
    elif isinstance(step, SubAgent):
        step.running._claim.release()


def words(error: str | BaseException) -> str:
    """Describe a failure for the model."""
    return error if isinstance(error, str) else f"{type(error).__name__}: {error}"


def output_text(output: object) -> str:
    """Write what a tool returned for the model."""
    if isinstance(output, str) or output is None:
        return output or ""
    if hasattr(output, "__await__"):
        getattr(output, "close", lambda: None)()
        raise InvalidError("the tool is asynchronous, and did not run: use sessionlog.aio")
    if inspect.isgenerator(output) or inspect.isasyncgen(output):
        raise InvalidError("the tool returned a generator, whose code did not run: return a text or a list")
    try:
        return _wire.dumps(output)
    except InvalidError:
        # The tool has had its effect, so its result must not be lost over its type.
        return str(output)
