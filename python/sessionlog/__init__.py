"""A crash-safe session store for AI agents.

Open a `Store`, open a `Session` in it, and do what its steps say. After a crash, run the same code again.
`sessionlog.aio` has the same for asyncio. The framework adapters are `sessionlog.langgraph`,
`sessionlog.openai_agents` and `sessionlog.claude_agent`.
"""

from . import _native
from ._errors import (
    ConflictError,
    DamagedError,
    DivergedError,
    Error,
    ExistsError,
    ForbiddenError,
    InvalidError,
    LockedError,
    NotFoundError,
    RefusedError,
    RemoteError,
    StaleError,
    StorageError,
    UnsupportedError,
)
from ._policy import Need, Policy
from ._reader import Event, Message, Reader
from ._remote import Remote
from ._session import Session, goal_tools, todo_tool
from ._steps import Api, Ask, Call, Denial, Idle, ModelRequest, Permit, Running, Step, SubAgent, Wait
from ._store import Store

__version__: str = _native.VERSION

__all__ = [
    "Api",
    "Ask",
    "Call",
    "ConflictError",
    "DamagedError",
    "Denial",
    "DivergedError",
    "Error",
    "Event",
    "ExistsError",
    "ForbiddenError",
    "Idle",
    "InvalidError",
    "LockedError",
    "Message",
    "ModelRequest",
    "Need",
    "NotFoundError",
    "Permit",
    "Policy",
    "Reader",
    "RefusedError",
    "Remote",
    "RemoteError",
    "Running",
    "Session",
    "StaleError",
    "Step",
    "StorageError",
    "Store",
    "SubAgent",
    "UnsupportedError",
    "Wait",
    "goal_tools",
    "todo_tool",
]
