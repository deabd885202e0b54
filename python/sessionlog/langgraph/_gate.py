"""The gate around a graph's tool calls."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeAlias

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langgraph._internal._constants import CONFIG_KEY_CHECKPOINTER, CONFIG_KEY_DURABILITY
from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from .._adapters import mirror
from .._adapters.gate import Attempt, Needs, Settled, Started
from .._adapters.records import Batch
from .._errors import InvalidError, StorageError
from .._policy import Policy
from .._session import words
from .._steps import Ask
from . import _asking, _leaves, _values
from ._messages import as_messages, line_of, use_of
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
        attempt = Attempt(journal, self._policy, self._needs, self._key(request), use_of(call))
        answered, value = _asking.take_answer(self._saver, config, str(call["id"])) or ("", None)
        match attempt.begin(lambda ask: _asking.command(ask.id, value) if ask.id == answered else None):
            case Ask() as ask:
                _asking.pause(config, ask, call)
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

    def _key(self, request: ToolCallRequest) -> str:
        """Name the call by its message, since providers reuse ids and an edit of the state makes a new task."""
        state, call_id, key = request.state, request.tool_call["id"], self._saver._messages_key
        messages = state.get(key) if isinstance(state, Mapping) else getattr(state, key, state)
        for message in reversed(messages) if isinstance(messages, list) else ():
            if isinstance(message, AIMessage) and any(call["id"] == call_id for call in message.tool_calls):
                if message.id:
                    return f"{message.id} {call_id}"
                break
        return f"{request.runtime.config['configurable']['checkpoint_ns']} {call_id}"

    def _record(self, started: Started, result: object, *, raised: bool = False) -> None:
        def exact(batch: Batch) -> int:
            return _values.Writer(batch, self._saver.serde).add({"result": result, "raised": raised})

        said = mirror.result(started.call.use.id, "")
        for output in result if isinstance(result, list) else [result]:
            if isinstance(output, Command):
                update = output.update
                output = update.get(self._saver._messages_key) if isinstance(update, dict) else update
            lines = map(line_of, as_messages(output))
            said = next((each for _, each in lines if each and each.answers == said.answers), said)
        started.finish(said, exact)

    def _record_raised(self, started: Started, error: Exception) -> None:
        if isinstance(error, ParentCommand):
            self._record(started, error.args[0], raised=True)
        elif isinstance(error, GraphBubbleUp):
            # The tool has called `interrupt`, and LangGraph will enter it again with the answer.
            started.pause()
        else:
            started.finish(mirror.result(started.call.use.id, words(error), failed=True))


def _require_stored(is_stored: bool) -> None:
    if not is_stored:
        raise StorageError("the tool did not run, because the checkpoint with its call was not saved")
