"""The gate around an agent's function tools."""

import asyncio
import copy
from collections.abc import Iterable
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    ItemHelpers,
    ModelResponse,
    RunContextWrapper,
    RunHooks,
    RunState,
    Tool,
)
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_needs_approval_setting
from openai.types.responses import ResponseFunctionToolCall

from .. import _wire
from .._adapters import mirror
from .._adapters.gate import Attempt, Needs, Settled, Started
from .._adapters.transcript import Transcript
from .._errors import ConflictError, InvalidError
from .._policy import Policy
from .._session import words
from .._steps import Ask
from ._items import Items
from ._session import Session


class Gate(RunHooks[Any]):
    """Checks each call against a policy, and runs it at most once, whatever crashes or is resumed twice.

    Give the agent `gate.tools([...])`, and run it with `session=session, hooks=gate`. For hooks of your own,
    subclass the gate. `needs(tool, arguments)` says what a call will touch.

    A call that needs a person interrupts the run. Answer with the `RunState`'s `approve` or `reject`, or with
    `sessionlog approve` and then `apply_answers`, and run that state.
    """

    def __init__(self, session: Session, policy: Policy, *, needs: Needs | None = None) -> None:
        if not isinstance(session, Session) or not isinstance(policy, Policy):
            raise TypeError("Gate takes a sessionlog.openai_agents.Session and a sessionlog.Policy")
        self._session = session
        self._policy = policy
        self._needs = needs

    def tools(self, tools: Iterable[Tool]) -> list[Tool]:
        """Return gated copies of function tools. Any other tool is refused, since it would run unchecked."""
        return [self._gated(tool) for tool in tools]

    async def apply_answers(self, state: RunState[Any, Any]) -> None:
        """Let the interrupted calls of `state` go on that have been answered in the store.

        One that was denied there still does not run: the model is told so.
        """
        for item in state.get_interruptions():
            if item.call_id is not None and await asyncio.to_thread(self._is_answered, item.call_id):
                state.approve(item)

    def _is_answered(self, call_id: str) -> bool:
        with self._session._journal.reading() as log:
            calls = log.view(Transcript).gated.get(call_id, [])
        # Any other interruption is the tool's own, or another tool's.
        return any(call.request_id for call in calls) and not self._attempt(call_id).must_ask()

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        """Store the reply before its calls run. After a crash, a model that is asked again makes a new call."""
        model = getattr(agent.model, "model", agent.model)
        await asyncio.to_thread(self._session._record_reply, response, model)

    def _gated(self, tool: Tool) -> FunctionTool:
        if not isinstance(tool, FunctionTool):
            raise InvalidError(f"a {type(tool).__name__} cannot be gated: give it to the agent beside gate.tools()")

        async def needs_approval(context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
            if await asyncio.to_thread(lambda: self._attempt(call_id).must_ask()):
                return True
            return await evaluate_needs_approval_setting(tool.needs_approval, context, arguments, call_id)

        async def invoke(context: ToolContext[Any], arguments: str) -> Any:
            started = await asyncio.to_thread(self._begin, context, arguments)
            if not isinstance(started, Started):
                return started
            with started:
                try:
                    output = await tool.on_invoke_tool(context, arguments)
                except Exception as error:
                    failure = mirror.result(context.tool_call_id, words(error), failed=True)
                    await asyncio.to_thread(started.finish, failure)
                    raise
                await asyncio.to_thread(_finish, started, tool, context, output)
            return output

        gated = copy.copy(tool)
        gated.on_invoke_tool, gated.needs_approval = invoke, needs_approval
        return gated

    def _attempt(self, call_id: str, arguments: str | None = None) -> Attempt:
        journal = self._session._journal
        with journal.reading() as log:
            items = log.view(Items)
            if call_id not in items.replies:
                raise InvalidError(f"the reply with the call {call_id} is not stored: run the agent with hooks=gate")
            item = next(item for item in map(log.value, items.replies[call_id]) if item.get("call_id") == call_id)
        use = mirror.use(call_id, item["name"], item["arguments"] if arguments is None else arguments)
        declared = mirror.use(call_id, item["name"], item["arguments"])
        return Attempt(journal, self._policy, self._needs, call_id, use, declared)

    def _begin(self, context: ToolContext[Any], arguments: str) -> object:
        """Return the started call, or else what the model gets in place of the tool's output."""
        call_id = context.tool_call_id
        is_approved = context.is_tool_approved(context.qualified_tool_name, call_id)
        attempt = self._attempt(call_id, arguments)
        match attempt.begin(lambda ask: _wire.answer(ask.id, True, "", "") if is_approved else None):
            case Ask(subject):
                raise ConflictError(f"the call {call_id} did not run, because it still waits for a person: {subject}")
            case Settled(text, _, None):
                return text
            case Settled(exact=int(number)):
                with self._session._journal.reading(pull=False) as log:
                    output = log.value(number)
                if isinstance(output, str):
                    return output
                return [{**part, "type": part["type"].removeprefix("input_")} for part in output]
            case started:
                return started


def _finish(started: Started, tool: FunctionTool, context: ToolContext[Any], output: object) -> None:
    call = context.tool_call or ResponseFunctionToolCall(
        type="function_call", call_id=context.tool_call_id, name=tool.name, arguments=""
    )
    sent = ItemHelpers.tool_call_output_item(call, output, output_json_schema=tool.output_json_schema)["output"]
    started.finish(mirror.result(call.call_id, mirror.text_of(sent)), lambda batch: batch.add_value(sent))
