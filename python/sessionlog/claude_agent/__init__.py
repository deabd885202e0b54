"""A session store and a tool gate for the Claude Agent SDK. They need the extra `claude-agent`."""

from ._gate import Gate
from ._store import SessionStore

__all__ = ["Gate", "SessionStore"]
