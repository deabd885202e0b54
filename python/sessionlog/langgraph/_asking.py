"""Pausing a graph for a request, and finding the answer that it is resumed with.

`interrupt()` hands resume values to whichever of a node's parallel calls comes first, and hands out an old one
again when the graph is resumed with none. Either would approve a call that nobody was shown. So a value counts
only for the call whose request was shown last, and only if it came after that.
"""

import time
from collections.abc import Callable
from typing import Any, NoReturn

from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_SCRATCHPAD, CONFIG_KEY_TASK_ID, NULL_TASK_ID
from langgraph.checkpoint.serde.types import INTERRUPT, RESUME
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt, _interrupt_id

from .. import _wire
from .._errors import InvalidError
from .._steps import Ask
from .._waiting import slices
from ._checkpoints import Checkpoints, Write
from ._saver import Saver

# How long a new resume value may take to be saved in the background.
_PATIENCE_SECONDS = 2.0


def pause(saver: Saver, config: RunnableConfig, ask: Ask, call: Any) -> NoReturn:
    """Interrupt the graph with a request."""
    conf = config["configurable"]
    value = {
        "request_id": ask.id,
        "session_id": ask.session_id,
        "subject": ask.subject,
        "reason": ask.details.get("reason", ""),
        "tool_call": {"id": call["id"], "name": call["name"], "args": call["args"]},
    }
    # LangGraph will look for the id that follows the stored answers. The task's own list will not do, because it
    # may still hold a value that a parallel call is about to take.
    id_ = _interrupt_id(conf["checkpoint_ns"], _answer_count(_own_pauses(saver, config)))
    raise GraphInterrupt((Interrupt(value=value, id=id_),))


def take_answer(saver: Saver, config: RunnableConfig, is_own: Callable[[str], bool]) -> tuple[str, object] | None:
    """Take the resume value if the request that was shown `is_own`, and return it after that request's id."""
    conf = config["configurable"]
    scratchpad = conf[CONFIG_KEY_SCRATCHPAD]
    if not scratchpad.resume and scratchpad.get_null_resume(False) is None:
        return None
    own = _own_pauses(saver, config)
    match own.get(INTERRUPT):
        case (shown, [Interrupt(value={"request_id": str(request_id), "tool_call": _}), *_]) if is_own(request_id):
            pass
        case _:
            return None

    # The value is taken out, or a tool's own `interrupt()` would get it too.
    if len(scratchpad.resume) > _answer_count(own):
        value = scratchpad.resume.pop()
    elif (value := scratchpad.get_null_resume(True)) is None or not _came_after(saver, config, shown):
        return None
    return request_id, value


def _pauses(saver: Saver, config: RunnableConfig) -> list[tuple[Write, Any]]:
    """Return the stored interrupts and resume values of this step, and of the graphs around it."""
    current = set(config["configurable"]["checkpoint_map"].values())
    with saver._journal(config).reading(pull=False) as log:
        checkpoints, load = log.view(Checkpoints), saver._loader(log)
        writes = (write for key in checkpoints.puts if key[1] in current for write in checkpoints.writes(key))
        return [(write, load(write.value)) for write in writes if write.channel in (INTERRUPT, RESUME)]


def _own_pauses(saver: Saver, config: RunnableConfig) -> dict[str, tuple[Write, Any]]:
    """Return those of this task, by their channels."""
    task_id = config["configurable"][CONFIG_KEY_TASK_ID]
    return {write.channel: (write, value) for write, value in _pauses(saver, config) if write.task_id == task_id}


def _answer_count(own: dict[str, tuple[Write, Any]]) -> int:
    return len(own[RESUME][1]) if RESUME in own else 0


def _came_after(saver: Saver, config: RunnableConfig, shown: Write) -> bool:
    for _ in slices(_PATIENCE_SECONDS):
        writes = [write for write, _ in _pauses(saver, config)]
        resumes = [write.sequence for write in writes if (write.task_id, write.channel) == (NULL_TASK_ID, RESUME)]
        # If none is stored, the graph cannot have loaded an old one.
        if not resumes or max(resumes) > shown.sequence:
            return True
        time.sleep(0.005)
    return False


def read(request_id: str, value: Any) -> tuple[_wire.Answer, str, str]:
    """Return the response, its text and the person that a resume value stands for."""
    match value:
        case bool() | "allow" | "always" | "deny" | "stop":
            return value, "", ""
        case {"response": response} if value.keys() <= {"response", "text", "by"}:
            return response, value.get("text", ""), value.get("by", "")
    raise InvalidError(
        f"{value!r} does not answer {request_id}: resume with True, False, 'allow', 'always', 'deny', 'stop' "
        "or {'response': ..., 'text': ..., 'by': ...}"
    )
