"""A session and a tool gate for the OpenAI Agents SDK. They need the extra `openai-agents`."""

from ._gate import Gate
from ._session import Session

__all__ = ["Gate", "Session"]
