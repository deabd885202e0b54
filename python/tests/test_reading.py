"""Reading, watching, remotes, the audit's side, and the command in the package."""

import asyncio
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import find, given, settings
from support import REPOSITORY, command, fork, needs_fork, status_of

import sessionlog
from sessionlog import Event, Remote, Store, aio
from sessionlog.testing import sessions


def texts(reader, at=None):
    return [message.text for message in reader.messages(at)]


def test_time_travel_agrees_with_a_fork(folder):
    store = Store(folder)
    with store.open("s", ".") as session:
        for text in ("one", "two \0 ü", "three"):
            session.send(text)
    at = session.reader.messages()[1].sequence
    with store.fork("s", "copy", at=at) as copy:
        assert texts(copy.reader) == texts(session.reader, at) == ["one", "two \0 ü"]
    assert session.reader.state(at)["last_sequence"] == at
    assert [event.payload["content"] for event in session.reader.events(after=at, types=["user_message"])] == ["three"]
    assert store.delete("s")
    assert store.session_ids() == ["copy"]


def test_watchers_see_other_writers_and_previews(folder):
    store = Store(folder)
    changes = store.watch(timeout=30)
    with store.open("s", ".") as session, ThreadPoolExecutor() as pool:
        assert next(changes) == ("appeared", "s")
        events = session.reader.watch(types=["user_message", "assistant_preview_delta"], timeout=30)
        first = pool.submit(next, events)
        command(folder, "send", "s", "From the command")
        assert session.wait(30)
        session.next_step("anthropic")
        match first.result():
            case Event("user_message", {"content": text}, turn_id=turn):
                assert text == "From the command"
        session.publish({"type": "assistant_preview_delta", "payload": {"content": "He"}, "turn_id": turn})
        assert next(events).payload == {"content": "He"}
    store.delete("s")
    assert list(events) == []


def test_many_tasks_can_wait_at_once(folder):
    async def main():
        store = aio.Store(folder)
        async with await store.open("s", ".") as session:
            watches = [session.reader.watch(types=["user_message"], timeout=30) for _ in range(50)]
            waiting = asyncio.gather(*map(anext, watches))
            await session.send("Hi")
            with pytest.raises(sessionlog.LockedError):
                await store.open("s", timeout=0.05)
            return await waiting

    assert [event.payload["content"] for event in asyncio.run(main())] == ["Hi"] * 50


def test_damage_is_an_error_after_the_events_before_it(folder):
    with Store(folder).open("s", ".") as session:
        for text in ("first", "second", "third"):
            session.send(text)
    (log,) = [path for path in folder.rglob("*") if path.is_file() and b"second" in path.read_bytes()]
    log.write_bytes(log.read_bytes().replace(b"second", b"sec0nd"))
    events = session.reader.events(types=["user_message"])
    assert next(events).payload["content"] == "first"
    with pytest.raises(sessionlog.DamagedError):
        next(events)


def test_two_hosts_diverge_and_one_follows(tmp_path):
    remote = Remote((tmp_path / "bucket").as_uri())
    here, there = Store(tmp_path / "here", remote=remote), Store(tmp_path / "there")
    with here.open("s", ".") as session:
        session.send("shared")
    assert remote.pull(there) > 0
    with there.open("s") as session:
        session.send("loses")
    here.send("s", "wins")
    with pytest.raises(sessionlog.DivergedError):
        remote.push(there, "s")
    assert texts(there.reader(remote.follow(there, "s"))) == ["shared", "loses"]
    assert texts(there.reader("s")) == ["shared", "wins"]


@needs_fork
def test_a_tied_store_works_in_a_forked_child(tmp_path):
    store = Store(tmp_path / "here", remote=(tmp_path / "bucket").as_uri())
    store.open("s", ".").close()
    assert status_of(fork(lambda: store.send("s", "From the child"))) == 0
    with Store(tmp_path / "there", remote=(tmp_path / "bucket").as_uri()).open("s") as session:
        assert texts(session.reader) == ["From the child"]


def test_import_and_tables_agree_with_the_command(tmp_path):
    transcript = REPOSITORY / "cli/tests/fixtures/claude-code.jsonl"
    store = Store(tmp_path / "python")
    assert store.import_transcripts(transcript)[0]["appended"] > 0
    assert store.import_transcripts(transcript)[0]["appended"] == 0
    command(tmp_path / "command", "import", str(transcript))
    command(tmp_path / "command", "tables", "-o", str(tmp_path / "tables"))
    written = {
        path.stem: [json.loads(line) for line in path.read_bytes().splitlines()]
        for path in (tmp_path / "tables").iterdir()
    }
    assert written["calls"]
    assert store.tables() == written
    with pytest.raises(sessionlog.NotFoundError, match="absent"):
        store.import_transcripts(tmp_path / "absent")


def test_the_command_installs_its_script_as_the_hook_and_not_python(tmp_path, folder):
    (tmp_path / "policy.toml").touch()
    files = ["--policy", str(tmp_path / "policy.toml"), "--settings", str(tmp_path / "settings.json")]
    settings_ = json.loads(command(folder, "--json", "hook", "install", "claude-code", *files))["settings"]
    assert (
        os.fspath(Path(sys.executable).parent / "sessionlog")
        in settings_["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    )
    command(folder, "no-such-command", status=2)


@settings(max_examples=20, deadline=None, database=None)
@given(sessions(max_moves=20))
def test_generated_sessions_are_whole(events):
    assert events[0].type == "session_configured"
    assert [event.sequence for event in events] == list(range(len(events)))


def test_generated_sessions_find_a_wrong_fold():
    def has_result(events):
        return any(event.type == "tool_exec_end" for event in events)

    options = settings(max_examples=2000, database=None, derandomize=True)
    assert len(find(sessions(), has_result, settings=options)) < 30
