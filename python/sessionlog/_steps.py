"""What the loop tells its host to do, and the gate's answers. `match` takes them apart."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeAlias

from . import _native
from ._errors import InvalidError
from ._wire import Object

Format: TypeAlias = Literal["anthropic", "openai-chat", "openai-responses", "gemini"]
WaitReason: TypeAlias = Literal["tool", "model", "person", "worker", "host"]
IdleReason: TypeAlias = Literal[
    "answered",
    "complete",
    "blocked",
    "paused",
    "out_of_budget",
    "usage_limited",
    "canceled",
    "failed",
    "refused",
]
Recorded: TypeAlias = Literal["added", "repeat", "late", "unused"]


@dataclass(frozen=True)
class Api:
    """A provider's API. Where there are no particulars, the format's name can stand in its place."""

    format: Format
    vendor: str = ""
    """Whose server it is, if not the format's own, such as `mistral`."""
    cache: Literal["unmarked", "5m", "1h"] = "unmarked"
    """For how long Anthropic is asked to cache the prompt."""
    family: str = ""
    """The family of models, for messages that were stored in its own form."""
    max_result_bytes: int | None = None
    """Longer tool results are shortened in the request."""


@dataclass(frozen=True)
class ModelRequest:
    """Add the model's name to `body` and send it. Then `reply` or `fail_request`."""

    body: Object
    is_summary: bool
    """Whether it asks for a summary with which to compact. Do not show that reply to the user."""
    _api: Api = field(repr=False, kw_only=True)
    _ticket: Object = field(repr=False, kw_only=True)
    _claim: _native.Claim | None = field(repr=False, kw_only=True, compare=False)

    @property
    def is_canceled(self) -> bool:
        """Whether the reply is no longer wanted. Record what has arrived all the same: it has a cost."""
        return self._claim is not None and self._claim.is_canceled()


@dataclass(frozen=True)
class Call:
    """A tool call that the model has asked for. Pass it to `run`, or `authorize`, `start` and `finish` it."""

    name: str
    input: str
    """The arguments as the model wrote them: usually JSON, but not always valid."""
    id: str
    namespace: str | None = None
    """The group that its tool is in, if the provider has groups."""
    _json: Object = field(repr=False, kw_only=True)

    @classmethod
    def _of(cls, call: Object) -> Self:
        return cls(call["tool_name"], call["input"], call["call_id"], call.get("namespace"), _json=call)

    @property
    def arguments(self) -> dict[str, Any]:
        """The input as a dictionary. Raises `InvalidError` if the model wrote something else."""
        try:
            arguments = json.loads(self.input or "{}")
        except ValueError as error:
            raise InvalidError(f"the arguments of {self.name} are not valid JSON: {error}") from error
        if not isinstance(arguments, dict):
            raise InvalidError(f"the arguments of {self.name} are not a JSON object")
        return arguments


@dataclass(frozen=True)
class Ask:
    """A request that waits for a person, through restarts too. `answer` it."""

    subject: str
    """What is asked, in words."""
    id: str
    kind: str
    session_id: str
    details: Object = field(repr=False)
    """The event that asked, with its call, reason and suggested rules."""

    @classmethod
    def _of(cls, described: Object) -> Self:
        pending = described["pending"]
        (details,) = pending["request"].values()
        return cls(described["subject"], pending["id"], described["kind"], described["session_id"], details)


@dataclass(frozen=True)
class Permit:
    """Permission to `start` one call, once."""

    call: Call
    _json: Object = field(repr=False, kw_only=True)


@dataclass(frozen=True)
class Denial:
    """A rule forbids the call. That is its result, and there is nothing more to do."""

    reason: str


@dataclass(frozen=True)
class Running:
    """A call whose start is on the disk. `finish` it.

    If its `with` block ends first, or it is garbage, its outcome is unknown and it never runs again.
    """

    call: Call
    _json: Object = field(repr=False, kw_only=True)
    _claim: _native.Claim = field(repr=False, kw_only=True, compare=False)

    @property
    def is_canceled(self) -> bool:
        """Whether the call has been called off, so that its tool should stop."""
        return self._claim.is_canceled()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._claim.release()


@dataclass(frozen=True)
class SubAgent:
    """A sub-agent was interrupted. Open it with `child`, drive it, and `hand_back`."""

    running: Running


@dataclass(frozen=True)
class Wait:
    """Nothing can be done until something comes back."""

    on: WaitReason


@dataclass(frozen=True)
class Idle:
    """Nothing is left to do."""

    why: IdleReason


Step: TypeAlias = ModelRequest | Call | Ask | SubAgent | Wait | Idle


def api_of(api: Api | Format) -> Api:
    """Return the API that a format's name stands for."""
    return api if isinstance(api, Api) else Api(api)


def step_of(answer: Object, claim: _native.Claim | None, api: Api) -> Step:
    """Read what the native `next_step` gave."""
    match answer["step"]:
        case {"model": {"ticket": ticket}}:
            return ModelRequest(answer["body"], answer["is_summary"], _api=api, _ticket=ticket, _claim=claim)
        case {"call": call}:
            return Call._of(call)
        case {"ask": described}:
            return Ask._of(described)
        case {"sub_agent": running} if claim is not None:
            return SubAgent(Running(Call._of(running["call"]), _json=running, _claim=claim))
        case {"wait": on}:
            return Wait(on)
        case step:
            return Idle(step["idle"])
