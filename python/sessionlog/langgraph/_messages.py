"""LangChain's messages in the terms of the log."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
)
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Overwrite

from .._adapters import mirror
from .._adapters.transcript import Said, Use
from .._errors import InvalidError
from .._wire import Object

Line: TypeAlias = tuple[str | None, Said | None, Object | None]
"""A message's id, what it says if the log can hold that, and the tokens that it took."""


def use_of(call: Any) -> Use | None:
    """Return one of a message's tool calls."""
    try:
        return mirror.use(call.get("id"), call.get("name"), call.get("args"))
    except InvalidError:
        return mirror.use(call.get("id"), call.get("name"), repr(call.get("args")))


def line_of(message: BaseMessage) -> Line:
    """Return a message."""
    return message.id, said_of(message), _usage_of(message)


def said_of(message: BaseMessage) -> Said | None:
    """Return what a message says, if the log can hold that."""
    text = mirror.text_of(message.content)
    match message:
        case ToolMessage():
            return mirror.result(message.tool_call_id, text, failed=message.status == "error")
        case AIMessage():
            return mirror.message("assistant", text, map(use_of, message.tool_calls))
        case SystemMessage():
            return mirror.message("system", text)
        case ChatMessage():
            return mirror.message(message.role, text)
    return mirror.message("user", text)


def _usage_of(message: BaseMessage) -> Object | None:
    if not isinstance(message, AIMessage) or not (usage := message.usage_metadata):
        return None
    inputs, outputs = usage.get("input_token_details") or {}, usage.get("output_token_details") or {}
    # The id keeps a message that is edited, and so written again, from being counted twice.
    return mirror.usage(
        message.id,
        message.response_metadata.get("model_name"),
        input_tokens=usage.get("input_tokens"),
        cache_read_input_tokens=inputs.get("cache_read"),
        cache_write_input_tokens=inputs.get("cache_creation"),
        output_tokens=usage.get("output_tokens"),
        reasoning_tokens=outputs.get("reasoning"),
    )


def as_messages(value: object) -> list[BaseMessage]:
    """Return the messages in a channel's value or in a write, which may also be dictionaries or pairs."""
    messages = []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, BaseMessage):
            messages.append(item)
        elif isinstance(item, dict | tuple | list | str):
            try:
                messages += convert_to_messages([tuple(item) if isinstance(item, list) else item])
            except (ValueError, TypeError, KeyError, AttributeError, NotImplementedError):
                # It is saved all the same, but is no message.
                continue
    return messages


def after_writes(lines: list[Line], writes: Iterable[object], line: Callable[[BaseMessage], Line]) -> list[Line]:
    """Return the conversation as the usual reducer will make it. The next checkpoint has the last word."""
    lines = list(lines)
    for write in writes:
        if isinstance(write, Overwrite):
            lines, write = [], write.value
        messages = as_messages(write)
        if len(messages) > len(lines) > 0 and [line(it) for it in messages[: len(lines)]] == lines:
            # A node has returned the whole conversation.
            messages = messages[len(lines) :]
        ids = [each[0] for each in lines]
        for message in messages:
            place = ids.index(message.id) if message.id is not None and message.id in ids else len(ids)
            if not isinstance(message, RemoveMessage):
                ids[place : place + 1], lines[place : place + 1] = [message.id], [line(message)]
            elif message.id == REMOVE_ALL_MESSAGES:
                ids, lines = [], []
            else:
                del ids[place : place + 1], lines[place : place + 1]
    return lines
