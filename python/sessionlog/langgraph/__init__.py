"""A checkpointer and a tool gate for LangGraph. They need the extra `langgraph`."""

from ._gate import Gate
from ._saver import Saver

__all__ = ["Gate", "Saver"]
