"""The package's types must say what the engine's JSON Schema says."""

import dataclasses
import inspect
import json
import re
import typing

import pytest
from support import REPOSITORY

import sessionlog
from sessionlog import _errors, _session, _steps, _wire, aio

SCHEMA = json.loads((REPOSITORY / "cli/schema.json").read_text(encoding="utf-8"))["$defs"]
# These are for loops that do without `next_step`, or are a reader's. `execute` reaches them.
WITHOUT_A_METHOD = {
    *("next_call", "settle_calls", "context", "state"),
    *("send_queued_input", "abandon_goal", "supersede_run", "record_task_result"),
}


def variants(name):
    """The words of an enum, or the keys of its objects."""
    found = set()
    for option in SCHEMA[name].get("oneOf", [SCHEMA[name]]):
        found.update(option.get("enum") or option.get("required") or [option["const"]])
    return found


@pytest.mark.parametrize(
    ("ours", "name"),
    [
        (_steps.Format, "Format"),
        (_steps.WaitReason, "Wait"),
        (_steps.IdleReason, "Idle"),
        (_steps.Recorded, "Recorded"),
    ],
)
def test_words(ours, name):
    assert set(typing.get_args(ours)) == variants(name)


def test_steps_verdicts_needs_and_answers():
    assert variants("Step") == {"model", "call", "ask", "sub_agent", "wait", "idle"}
    assert len(typing.get_args(sessionlog.Step)) == len(variants("Step"))
    assert variants("Authorization") == {"allow", "ask", "deny"}
    assert variants("Need") == {"command", "path", "host", "tool"}
    assert set(typing.get_args(typing.get_args(_wire.Answer)[1])) == variants("Response") - {"exactly"}
    assert {field.name for field in dataclasses.fields(sessionlog.Api)} == set(SCHEMA["Api"]["properties"])


def test_every_command_has_a_method():
    sent = set(re.findall(r'execute\(\s*"(\w+)"', inspect.getsource(_session)))
    assert sent | {"next_step", "start", "answer", "wait"} | WITHOUT_A_METHOD == variants("AnyCommand")


def test_every_kind_of_error_has_an_exception():
    source = (REPOSITORY / "engine/src/error.rs").read_text(encoding="utf-8")
    refusals = (REPOSITORY / "projections/src/machinery/refusal.rs").read_text(encoding="utf-8")
    kinds = re.findall(r'Self::\w+ => "(\w+)"', source) + re.findall(r'\w+ = "(\w+)",', refusals)
    assert len(kinds) >= 15
    assert [kind for kind in kinds if type(_errors.error_of_kind(kind, "")) is sessionlog.Error] == []


@pytest.mark.parametrize("name", aio.__all__)
def test_every_method_has_an_asyncio_twin(name):
    def methods(cls):
        public = inspect.getmembers(cls, callable)
        return {key: list(inspect.signature(method).parameters) for key, method in public if key[0] != "_"}

    assert methods(getattr(aio, name)) == methods(getattr(sessionlog, name))
