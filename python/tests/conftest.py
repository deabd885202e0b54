"""Fixtures, and the settings that keep every framework off the network."""

import os
import signal
from pathlib import Path

import pytest

os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false", OPENAI_AGENTS_DISABLE_TRACING="1")
# A shell has its background jobs ignore Ctrl-C, and a test of it would then wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    return tmp_path / "store"


@pytest.fixture(autouse=True)
def no_unexpected_warnings(caplog: pytest.LogCaptureFixture):
    """An adapter only warns when the engine refuses its events, which must not pass unseen."""
    yield
    assert [record.message for record in caplog.get_records("call") if record.name == "sessionlog"] == []
