"""Graphs with a scripted model."""

import itertools
import uuid
from typing import Annotated, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.channels.delta import DeltaChannel
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import _messages_delta_reducer
from langgraph.prebuilt import ToolNode, tools_condition

THREAD = {"configurable": {"thread_id": "t"}}
GO = {"messages": [("user", "Ship it")]}


class DeltaState(TypedDict):
    messages: Annotated[list, DeltaChannel(_messages_delta_reducer, snapshot_frequency=3)]


class Model(BaseChatModel):
    """Makes its calls, with new ids as a real model would, and then repeats their results."""

    calls: list[tuple[str, dict]]
    call_id: str | None = None

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        results = list(itertools.takewhile(lambda it: isinstance(it, ToolMessage), reversed(messages)))
        if results:
            reply = AIMessage("Got: " + " | ".join(str(it.content) for it in reversed(results)))
        else:
            uses = [{"id": self.call_id or uuid.uuid4().hex, "name": name, "args": args} for name, args in self.calls]
            reply = AIMessage("", tool_calls=uses)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def agent(saver, tools, gate=None, *, calls=None, state=MessagesState, call_id=None):
    model = Model(calls=calls or [(tool.__name__, {}) for tool in tools], call_id=call_id)
    wrappers = {"wrap_tool_call": gate.wrap_tool_call, "awrap_tool_call": gate.awrap_tool_call} if gate else {}
    graph = StateGraph(state)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]}, input_schema=state)
    graph.add_node("tools", ToolNode(tools, **wrappers))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    return graph.compile(checkpointer=saver)


def answer(result):
    return result["messages"][-1].content
