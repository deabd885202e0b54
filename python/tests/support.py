"""What several tests use: the command, forked children, and a count of effects that outlives a process."""

import json
import os
import signal
import subprocess
import sys
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path

import pytest

import sessionlog

REPOSITORY = Path(__file__).parents[2]
KILLS = 10

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")


def command(folder: Path, *arguments: str, stdin: str = "", status: int = 0) -> str:
    line = [sys.executable, "-m", "sessionlog", "--store", str(folder), *arguments]
    done = subprocess.run(line, input=stdin, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == status, done.stderr + done.stdout
    return done.stdout


def fork(work: Callable[[], object]) -> int:
    """Run `work` in a child, which has the frameworks imported already."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        pid = os.fork()
    if pid == 0:
        try:
            signal.alarm(120)
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return pid


def status_of(pid: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def run_until_killed(work: Callable[[], object]) -> None:
    assert status_of(fork(work)) == -signal.SIGKILL


class Effects:
    """A file with a line for each time that a tool has had its effect."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.touch()

    def add(self, what: str = "ran") -> None:
        with self.path.open("a") as file:
            file.write(f"{what}\n")

    def all(self) -> list[str]:
        return self.path.read_text().splitlines()


def conversation(folder: Path, key: str) -> list[tuple[str, str]]:
    """The current branch as the log has it, with each call as its tool's name."""
    messages = sessionlog.Store(folder).reader(sessionlog.Store.id_for(key)).messages()
    return [(it.role, it.text or ",".join(call.name for call in it.calls)) for it in messages]


def calls(folder: Path) -> list[tuple[str, str, str]]:
    """Each call as the audit has it."""
    return [(row["tool"], row["outcome"], row["approval"]) for row in sessionlog.Store(folder).tables()["calls"]]


def files_with(folder: Path, text: str) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def assert_audit_shows(folder: Path, session_id: str, texts: list[str]) -> None:
    """Check that the log, the context and the report have these texts, and none of the adapter's records."""
    shown = [
        command(folder, "log", session_id, "--full"),
        command(folder, "context", session_id, "--format", "anthropic"),
        command(folder, "export", session_id, "--format", "html"),
    ]
    for output in shown:
        assert [text for text in texts if text not in output] == []
        assert "adapter:" not in output
        assert "Source record" not in output
    assert "Saved" not in shown[0]
    report = shown[2]
    assert report.count('"type":"source_record"') == report.count('"hidden":true') > 0
    json.loads(shown[1])
    command(folder, "verify")


def erase_words(folder: Path, words: str) -> None:
    """Erase words that also give values their structure. There they stay, which status 1 reports for a plain text."""
    command(folder, "erase", "--apply", stdin=words.split()[0], status=1)
    command(folder, "erase", "--apply", "--pattern", "|".join(words.split()))


def title_and_tokens(folder: Path) -> tuple[str, int, int]:
    """The only session's title, and its input and output tokens."""
    (row,) = sessionlog.Store(folder).tables()["sessions"]
    return row["title"], row["uncached_input_tokens"], row["output_tokens"]
