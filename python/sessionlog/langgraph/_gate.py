"""The gate around a graph's tool calls."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeAlias

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langgraph._internal._constants import CONFIG_KEY_CHECKPOINTER, CONFIG_KEY_DURABILITY, PUSH
from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from .. import _wire
from .._adapters import mirror
from .._adapters.gate import Attempt, Needs, Settled, Started
from .._adapters.records import Batch
from .._adapters.transcript import Transcript, Use
from .._errors import InvalidError, StorageError
from .._policy import Policy
from .._session import words
from .._steps import Ask
from . import _asking, _leaves, _values
from ._messages import as_messages, said_of, use_of
from ._saver import Saver

_Result: TypeAlias = ToolMessage | Command[Any]

# How long a call waits for its checkpoint while the saver stores nothing at all.
_PATIENCE_SECONDS = 60.0


class Gate(AgentMiddleware):
    """Checks each tool call against a policy, and runs it at most once, whatever crashes or is replayed.

    Pass `wrap_tool_call` and `awrap_tool_call` to `ToolNode`, or the gate itself as the last middleware of
    `create_agent`. `saver` must be the graph's checkpointer. `needs(tool, arguments)` says what a call will touch.

    A call that needs a person interrupts the graph. Resume with `Command(resume=True)` or another answer, or
    answer with `sessionlog approve` and invoke the graph with `None`.
    """

    def __init__(self, saver: Saver, policy: Policy, *, needs: Needs | None = None) -> None:
        if not isinstance(saver, Saver) or not isinstance(policy, Policy):
            raise TypeError("Gate takes a sessionlog.langgraph.Saver and a sessionlog.Policy")
        if not _leaves.is_transparent(saver.serde):
            raise InvalidError("a gate records calls in plain text, so its saver cannot have a serde of its own")
        self._saver = saver
        self._policy = policy
        self._needs = needs
        self._in_flight: dict[tuple[str, object], set[asyncio.Event]] = {}

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Result]) -> _Result:
        """Run the call if it may run and never has. Otherwise give its stored result, or pause."""
        for awaited in self._checkpoints(request):
            _require_stored(self._saver._arrivals.wait(*awaited, _PATIENCE_SECONDS))
        started = self._begin(request)
        if not isinstance(started, Started):
            return started
        with started:
            try:
                result = handler(request)
            except Exception as error:
                self._record_raised(started, error)
                raise
            self._record(started, result)
        return result

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Result]]
    ) -> _Result:
        """See `wrap_tool_call`."""
        node = (request.runtime.config["configurable"].get("checkpoint_ns", ""), asyncio.get_running_loop())
        done, siblings = asyncio.Event(), self._in_flight.setdefault(node, set())
        siblings.add(done)
        try:
            try:
                return await self._arun(request, handler)
            finally:
                done.set()
                siblings.discard(done)
                if not siblings:
                    self._in_flight.pop(node, None)
        except GraphBubbleUp:
            # `ToolNode` ends at the first interrupt, and would leave its other calls running unwatched.
            for sibling in list(siblings):
                await sibling.wait()
            raise

    async def _arun(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Result]]
    ) -> _Result:
        for awaited in self._checkpoints(request):
            _require_stored(await self._saver._arrivals.await_(*awaited, _PATIENCE_SECONDS))
        started = await asyncio.to_thread(self._begin, request)
        if not isinstance(started, Started):
            return started
        with started:
            try:
                result = await handler(request)
            except Exception as error:
                await asyncio.to_thread(self._record_raised, started, error)
                raise
            await asyncio.to_thread(self._record, started, result)
        return result

    def _checkpoints(self, request: ToolCallRequest) -> list[tuple[str, Callable[[], bool]]]:
        """Return what must be stored first. After a crash, a model that is asked again makes a new call."""
        config = request.runtime.config
        conf = config.get("configurable", {})
        if getattr(conf.get(CONFIG_KEY_CHECKPOINTER), "_arrivals", None) is not self._saver._arrivals:
            raise InvalidError("the gate's saver must be the checkpointer of the graph that runs the tool")
        if conf.get(CONFIG_KEY_DURABILITY) == "exit":
            raise InvalidError(
                "with durability='exit' nothing is saved before a tool runs, so a crash would repeat it: "
                "use 'sync' or 'async'"
            )
        return [self._saver._awaited(config, id_) for id_ in conf["checkpoint_map"].values()]

    def _begin(self, request: ToolCallRequest) -> Started | _Result:
        config, call = request.runtime.config, request.tool_call
        journal = self._saver._journal(config)
        key, declared = self._identify(request)
        attempt = Attempt(journal, self._policy, self._needs, key, use_of(call), declared)
        match self._answer_and_begin(request, attempt):
            case Ask() as ask:
                _asking.pause(self._saver, config, ask, call)
            case Settled(text, failed, None):
                status = "error" if failed else "success"
                return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status=status)
            case Settled(exact=int(number)):
                with journal.reading(pull=False) as log:
                    stored = self._saver._loader(log)(number)
                if stored["raised"]:
                    raise ParentCommand(stored["result"])
                result: _Result = stored["result"]
                return result
            case started:
                assert isinstance(started, Started)
                return started

    def _answer_and_begin(self, request: ToolCallRequest, attempt: Attempt) -> Started | Ask | Settled:
        config = request.runtime.config
        journal = self._saver._journal(config)

        def is_own(request_id: str) -> bool:
            with journal.writing():
                call = attempt.call()
                asker = journal.refresh().view(Transcript).askers.get(request_id)
            # A value for a call that has been edited since answers nothing, but must not reach the tool either.
            is_edited = asker is not None and asker.is_dropped and asker.declared.id == call.declared.id
            return is_edited or (asker is not None and (asker.turn, asker.id) == (call.turn, call.id))

        taken = _asking.take_answer(self._saver, config, is_own)
        if taken is None:
            return attempt.begin()
        request_id = taken[0]
        response, text, by = _asking.read(*taken)
        command = _wire.answer(request_id, response, text, by)
        with journal.writing() as session:
            call = attempt.call()
            is_approved = call.is_waiting and bool(call.approvals) and call.request_id == request_id
            if is_approved and response in (False, "deny", "stop"):
                # The store has had a "yes" meanwhile. Nothing has started, so the "no" still wins.
                refusal = attempt.refuse(f"This call did not run: a person refused it. {text}".strip(), "denied")
                if response == "stop":
                    session.execute(_wire.command("cancel", reason=text, actor=_wire.user(by)))
                return refusal
            return attempt.begin(lambda ask: command if ask.id == request_id else None)

    def _identify(self, request: ToolCallRequest) -> tuple[str, Use | None]:
        """Return the call's key, and the call as its message has it.

        The key names the message, since providers reuse ids and an edit of the state makes a new task.
        """
        state, call, key = request.state, request.tool_call, self._saver._messages_key
        owner = request.runtime.config["configurable"]["checkpoint_ns"]
        messages = state.get(key) if isinstance(state, Mapping) else getattr(state, key, state)
        for message in reversed(messages) if isinstance(messages, list) else ():
            if isinstance(message, AIMessage) and any(each["id"] == call["id"] for each in message.tool_calls):
                place = _place(request, message)
                declared = message.tool_calls[place]
                equal_ones_before = message.tool_calls[:place].count(declared)
                return f"{message.id or owner} {call['id']} {equal_ones_before}", use_of(declared)
        return f"{owner} {call['id']} 0", None

    def _record(self, started: Started, result: object, *, raised: bool = False) -> None:
        def exact(batch: Batch) -> int:
            return _values.Writer(batch, self._saver.serde).add({"result": result, "raised": raised})

        said = mirror.result(started.call.use.id, "")
        for output in result if isinstance(result, list) else [result]:
            if isinstance(output, Command):
                update = output.update
                output = update.get(self._saver._messages_key) if isinstance(update, dict) else update
            messages = map(said_of, as_messages(output))
            said = next((each for each in messages if each and each.answers == said.answers), said)
        started.finish(said, exact)

    def _record_raised(self, started: Started, error: Exception) -> None:
        if isinstance(error, ParentCommand):
            self._record(started, error.args[0], raised=True)
        elif isinstance(error, GraphBubbleUp):
            # The tool has called `interrupt`, and LangGraph will enter it again with the answer.
            started.pause()
        else:
            started.finish(mirror.result(started.call.use.id, words(error), failed=True))


def _place(request: ToolCallRequest, message: AIMessage) -> int:
    """Return which of a message's calls this is. Some providers give them all the same id."""
    call, calls = request.tool_call, message.tool_calls
    with_id = [place for place, each in enumerate(calls) if each["id"] == call["id"]]
    places = [place for place in with_id if use_of(calls[place]) == use_of(call)] or with_id
    match request.runtime.config.get("metadata", {}).get("langgraph_path"):
        # An agent sends each call to a task of its own, in order.
        case (kind, int(place), *_) if kind == PUSH and place in places:
            return place
    return next((place for place in places if calls[place] is call), places[0])


def _require_stored(is_stored: bool) -> None:
    if not is_stored:
        raise StorageError("the tool did not run, because the checkpoint with its call was not saved")
