"""The conversation as the log's events have it: its current branch, and what became of each call."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .records import Log, Record, Row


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


@dataclass(eq=False)
class Call:
    """What has become of a call."""

    turn: str
    use: Use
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
        self.branch: list[Entry] = []
        self.ever_said: set[Said] = set()
        self.calls: dict[tuple[str, str], Call] = {}
        """The newest call with each turn and id."""
        self.gated: dict[str, Call] = {}
        """The calls that the gate has taken up, by the adapter's keys for them."""
        self.turn: str | None = None
        """The turn that is not done."""
        self.is_canceled = False
        self.last_sequence = 0

    def catch_up(self) -> None:
        """Take in what the log has gained."""
        log = self._log
        new: list[Row | Record] = [*log.rows[self._row_count :], *log.records[self._record_count :]]
        for entry in sorted(new, key=lambda entry: entry[0]):
            self.last_sequence = entry[0]
            if isinstance(entry, Record):
                self._apply_record(entry)
            else:
                self._apply_event(entry)
        self._row_count, self._record_count = len(log.rows), len(log.records)

    def _apply_record(self, record: Record) -> None:
        match record.operation, record.arguments:
            case "gate", [key, turn, call_id]:
                self.gated[key] = self.calls[turn, call_id]
                self.gated[key].is_gated = True
            case "pause", [key, is_paused] if key in self.gated:
                self.gated[key].is_paused = is_paused
            case "result", [key, number] if key in self.gated:
                self.gated[key].exact_result = number
            case "spent", [turn, call_id]:
                self.calls[turn, call_id].approvals.pop(0)
            case "clear", _:
                self.gated.clear()

    def _apply_event(self, row: Row) -> None:
        sequence, kind, turn, words, texts = row
        match kind:
            case "user_message":
                self._add(Said("user", texts[0]), sequence, turn)
            case "system_message_added":
                self._add(Said("system", texts[0]), sequence, turn)
            case "assistant_reply":
                blocks = list(zip(words[::2], words[1::2], texts, strict=True))
                uses = tuple(Use(*block) for block in blocks if block[0])
                self._add(
                    Said("assistant", "".join(block[2] for block in blocks if not block[0]), uses),
                    sequence,
                    turn,
                )
            case "tool_exec_start" if call := self.calls.get((turn, words[0])):
                call.has_started, call.started_at = True, sequence
            case "tool_exec_end" if call := self.calls.get((turn, words[0])):
                call.result = Said("tool", texts[0], answers=words[0], failed=words[1] != "true")
                call.result_at = sequence
            case "permission_requested" if call := self.calls.get((turn, words[1])):
                call.request_id = words[0]
                self.requests[words[0]] = (call, words[2])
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
                    call.approvals.clear()
            case "session_forked":
                self.turn, self.is_canceled = None, False
                for call in self.calls.values():
                    call.is_dropped = not call.has_started and call.result is None
                    call.approvals.clear()

    def _add(self, said: Said, sequence: int, turn: str) -> None:
        if turn and turn != self.turn:
            self.turn, self.is_canceled = turn, False
        for use in said.uses:
            earlier = self.calls.get((turn, use.id))
            if earlier is None or earlier.result is not None:
                self.calls[turn, use.id] = Call(turn, use)
            else:
                # To the engine this is the same call, with new arguments.
                earlier.use = use
                earlier.approvals.clear()
        self.branch.append(Entry(said, sequence, tuple(self.calls[turn, use.id] for use in said.uses)))
        self.ever_said.add(said)

    def _remove(self, entries: list[Entry]) -> None:
        for entry in entries:
            for call in entry.calls:
                call.is_dropped = not call.has_started and call.result is None
        gone = {entry.sequence for entry in entries}
        self.branch = [entry for entry in self.branch if entry.sequence not in gone]
