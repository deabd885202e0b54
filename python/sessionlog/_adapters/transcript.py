"""The conversation as the log's events have it: its current branch, and what became of each call."""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from . import erased
from .records import Log, Record, Row

# The engine takes two open calls of a turn with one id for the same call, so the later one's id gets this ending.
TWIN = "_twin"
TWIN_ENDING = re.compile(rf"{TWIN}\d+\Z")


class Use(NamedTuple):
    """A call as a message declares it."""

    id: str
    tool: str
    input: str


class Said(NamedTuple):
    """A framework's message, in the terms of the log. Two are the same message if they are equal."""

    role: Literal["system", "user", "assistant", "tool"]
    text: str
    uses: tuple[Use, ...] = ()
    answers: str = ""
    """The call whose result it is."""
    failed: bool = False

    def blurred(self) -> "Said":
        """Return a form that is the same for each copy of a message that text was erased from."""
        uses = tuple(use._replace(input=erased.blurred(use.input)) for use in self.uses)
        return self._replace(text=erased.blurred(self.text), uses=uses)


@dataclass(eq=False)
class Call:
    """What has become of a call."""

    turn: str
    id: str
    """Its id in the log's events, which no other open call of the turn has."""
    declared: Use
    """The call as the framework's message has it."""
    use: Use
    """The call as it runs. Middleware can change it on its way to the tool."""
    declared_at: int = 0
    is_on_branch: bool = True
    is_canceled: bool = False
    has_started: bool = False
    started_at: int = 0
    request_id: str | None = None
    """The last request that a person was asked for it."""
    approvals: list[tuple[str, str]] = field(default_factory=list)
    """What a person has approved for it, and who that was."""
    is_dropped: bool = False
    """Whether it left the conversation unstarted, by no person's "no"."""
    result: Said | None = None
    result_at: int = 0
    is_gated: bool = False
    is_paused: bool = False
    exact_result: int | None = None
    """The value that the framework got from the tool."""
    heir: str | None = None
    """The call that has taken over its approvals."""

    @property
    def is_waiting(self) -> bool:
        """Whether it has neither started nor ended."""
        return not self.has_started and self.result is None


class Entry(NamedTuple):
    """A message of the current branch, other than a result."""

    said: Said
    sequence: int
    calls: tuple[Call, ...]


class Transcript:
    """A view of the conversation's events and the gate's records."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._row_count = self._record_count = 0
        self.requests: dict[str, tuple[Call, str]] = {}
        """The call and the subject of each request that has not been approved."""
        self.askers: dict[str, Call] = {}
        """The call of every request."""
        self.branch: list[Entry] = []
        self.ever_said: set[Said] = set()
        self.erased: dict[Said, Said] = {}
        """The messages that text was erased from, by their blurred forms."""
        self.calls: dict[tuple[str, str], Call] = {}
        """The newest call with each turn and id."""
        self.gated: dict[str, list[Call]] = {}
        """The calls that the gate has taken up, by the adapter's keys. An edit makes another call with its key."""
        self.turn: str | None = None
        """The turn that is not done."""
        self.is_canceled = False
        self.reply_count = 0
        """How many replies that turn has."""
        self.has_user_message = False
        self.last_sequence = 0

    def is_same(self, call: Call, stored: Use, use: Use) -> bool:
        """Say whether `use` is one of a call's two forms, which an erasure may have changed."""
        if stored == use:
            return True
        is_erased = self._log.erased_at > call.declared_at
        return is_erased and stored[:2] == use[:2] and erased.could_be(stored.input, use.input)

    def catch_up(self) -> None:
        """Take in what the log has gained."""
        log = self._log
        new: list[Row | Record] = [*log.rows[self._row_count :], *log.records(self._record_count)]
        for entry in sorted(new, key=lambda entry: entry[0]):
            self.last_sequence = entry[0]
            if isinstance(entry, Record):
                self._apply_record(entry)
            else:
                self._apply_event(entry)
        self._row_count, self._record_count = len(log.rows), len(log.sequences)

    def _apply_record(self, record: Record) -> None:
        match record.operation, record.arguments:
            case "gate", [key, turn, call_id]:
                self.gated.setdefault(key, []).append(self.calls[turn, call_id])
                self.calls[turn, call_id].is_gated = True
            case "pause", [turn, call_id, is_paused]:
                self.calls[turn, call_id].is_paused = is_paused
            case "result", [turn, call_id, number]:
                self.calls[turn, call_id].exact_result = number
            case "spent", [turn, call_id, heir]:
                self.calls[turn, call_id].approvals.pop(0)
                self.calls[turn, call_id].heir = heir
            case "clear", _:
                self.gated.clear()

    def _apply_event(self, row: Row) -> None:
        sequence, kind, turn, words, texts = row
        match kind:
            case "user_message":
                self._add(Said("user", texts[0]), sequence, turn)
                self.has_user_message = True
            case "system_message_added":
                self._add(Said("system", texts[0]), sequence, turn)
            case "assistant_reply":
                blocks = list(zip(words[::2], words[1::2], texts, strict=True))
                calls = [block for block in blocks if block[0]]
                uses = tuple(Use(TWIN_ENDING.sub("", id_), tool, input_) for id_, tool, input_ in calls)
                said = Said("assistant", "".join(block[2] for block in blocks if not block[0]), uses)
                self._add(said, sequence, turn, tuple(block[0] for block in calls))
                self.reply_count += 1
            case "tool_exec_start" if call := self.calls.get((turn, words[0])):
                call.has_started, call.started_at = True, sequence
            case "tool_exec_end" if call := self.calls.get((turn, words[0])):
                call.result = Said("tool", texts[0], answers=call.use.id, failed=words[1] != "true")
                call.result_at = sequence
            case "permission_requested" if call := self.calls.get((turn, words[1])):
                call.request_id = words[0]
                self.requests[words[0]] = (call, words[2])
                self.askers[words[0]] = call
            case "permission_resolved" if words[1] == "approved" and words[0] in self.requests:
                call, subject = self.requests.pop(words[0])
                call.approvals.append((subject, words[2]))
            case "history_rewound":
                self._remove([entry for entry in self.branch if entry.sequence > int(words[0])])
            case "history_rewound_before":
                self._remove([entry for entry in self.branch if entry.sequence >= int(words[0])])
            case "context_item_excluded":
                self._remove([entry for entry in self.branch if entry.sequence == int(words[0])])
            case "session_cleared":
                self._remove(self.branch)
            case "turn_done" if turn == self.turn:
                self.turn = None
            case "turn_canceled":
                self.turn, self.is_canceled = turn, True
                for call in self.calls.values():
                    call.is_canceled |= call.turn == turn and not call.is_dropped
                    call.approvals.clear()
            case "session_forked":
                self.turn, self.is_canceled = None, False
                for call in self.calls.values():
                    call.is_dropped = call.is_waiting and not call.is_canceled
                    call.approvals.clear()

    def _add(self, said: Said, sequence: int, turn: str, ids: tuple[str, ...] = ()) -> None:
        if turn and turn != self.turn:
            self.turn, self.is_canceled, self.reply_count = turn, False, 0
        for id_, use in zip(ids, said.uses, strict=True):
            call = self.calls.get((turn, id_))
            if call is None or call.result is not None:
                self.calls[turn, id_] = Call(turn, id_, use, use, sequence)
                continue
            # To the engine this is the same call, with new arguments.
            call.use = use
            call.approvals.clear()
            if call.is_on_branch and not call.is_dropped:
                # Only the gate writes this, to say what will really run. It stays or goes with the call's message.
                return
            call.declared, call.is_on_branch = use, True
        self.branch.append(Entry(said, sequence, tuple(self.calls[turn, id_] for id_ in ids)))
        self.ever_said.add(said)
        if sequence < self._log.erased_at and any(map(erased.is_in, (said.text, *(it.input for it in said.uses)))):
            self.erased[said.blurred()] = said

    def _remove(self, entries: list[Entry]) -> None:
        for entry in entries:
            for call in entry.calls:
                call.is_on_branch = False
                call.is_dropped = call.is_waiting and not call.is_canceled
        gone = {entry.sequence for entry in entries}
        self.branch = [entry for entry in self.branch if entry.sequence not in gone]
