"""Writing the events that make the log's conversation the framework's."""

import difflib
from collections.abc import Iterable, Sequence

from .. import _wire
from .._wire import Object
from .records import Batch
from .transcript import Call, Entry, Said, Transcript, Use

# When a message changes or is put in the middle, those after it are written again to keep the order. Beyond this
# many it goes at the end instead, or a graph that rewrites its first message at each step would fill the disk.
_MAX_REPEATED_MESSAGES = 50
_MAX_ID_CHARS = 200

UNKNOWN = (
    "outcome_unknown: the agent was interrupted while this call ran, so it may or may not have had its effect. "
    "Check before you repeat it."
)


def clean(text: str) -> str:
    """Return a text as the engine will store it."""
    if _wire.is_unicode(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def use(call_id: object, tool: object, arguments: object) -> Use | None:
    """Return a call, if the engine can take it."""
    if not isinstance(call_id, str) or not isinstance(tool, str) or not call_id.strip() or not tool.strip():
        return None
    text = arguments if isinstance(arguments, str) else _wire.dumps(arguments, allow_nan=True)
    return Use(event_id(call_id), clean(tool).strip(), clean(text))


def event_id(call_id: str) -> str:
    """Return a call's id as its events have it."""
    return clean(call_id).strip()[:_MAX_ID_CHARS].strip()


def message(role: str, text: str, uses: Iterable[Use | None] = ()) -> Said | None:
    """Return a message, if the engine can take it."""
    distinct = tuple({each.id: each for each in uses if each}.values())
    if role == "assistant":
        return Said("assistant", clean(text), distinct) if text or distinct else None
    if not text.strip():
        return None
    return Said("system", clean(text).strip()) if role in ("system", "developer") else Said("user", clean(text))


def result(call_id: object, text: str, *, failed: bool = False) -> Said:
    """Return a call's result."""
    return Said("tool", clean(text), answers=event_id(str(call_id)), failed=failed)


def text_of(content: object) -> str:
    """Return the text of any provider's content, with a note in the place of each image or file."""
    if not isinstance(content, list):
        return "" if content is None else str(content)
    parts = []
    for block in content:
        if not isinstance(block, dict):
            parts.append(str(block))
        elif isinstance(text := block.get("text", block.get("refusal")), str):
            parts.append(text)
        elif any(word in str(block.get("type")) for word in ("image", "file", "document", "audio")):
            parts.append(f"[{block['type']}]")
    return "\n".join(parts)


class Mirror:
    """Adds events to one batch."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._transcript = batch.log.view(Transcript)
        self._turn = self._transcript.turn
        self._is_canceled = self._transcript.is_canceled

    def show(
        self,
        messages: Sequence[Said],
        *,
        removes: bool = True,
        is_main: bool = True,
        may_end: bool = True,
        is_late: bool = False,
    ) -> None:
        """Make `messages` the current branch. Without `removes`, only add those that it lacks.

        A sub-agent's conversation is not the `is_main` one, so it neither begins nor ends a turn. A result that
        is already recorded stays as it is. If the messages come `is_late`, a call that the gate has in hand stays.
        """
        branch = self._transcript.branch
        wanted = [said for said in messages if said.role != "tool"]
        found = _match(branch, wanted)
        in_hand = [entry for entry in branch if any(map(_is_in_hand, entry.calls))] if is_late else []
        later = _after_a_new_one(found)
        if later and is_main and not removes:
            # An edit in the middle. The checkpoint that follows can put it in its place.
            return
        can_move = len(later) <= _MAX_REPEATED_MESSAGES and not any(found[at] in in_hand for at in later)
        repeated = later if removes and can_move else []
        for index in repeated:
            found[index] = None
        if removes and len(found) - found.count(None) < len(branch):
            self._remove_all_but({entry.sequence: entry for entry in (*found, *in_hand) if entry})

        unanswered: dict[str, tuple[Call, bool]] = {}
        entries = enumerate(found)
        for said in messages:
            if said.role == "tool":
                if said.answers in unanswered:
                    call, is_copy = unanswered.pop(said.answers)
                    self.add_result(call, said, _disposition(call, said), inherited=is_copy)
                continue
            index, entry = next(entries)
            if entry is not None:
                for call in entry.calls:
                    if call.result is None and self._transcript.calls[call.turn, call.use.id] is call:
                        unanswered[call.use.id] = (call, False)
                continue
            # The audit must count a call once, so a message that is written again is marked as a copy.
            is_back = said in self._transcript.ever_said and not any(it and it.said == said for it in found)
            is_copy = index in repeated or (is_back and bool(said.uses))
            is_copy = is_copy and all(any(it.answers == each.id for it in messages) for each in said.uses)
            if said.role == "user" and is_main and not (is_copy and self._is_canceled):
                self._end_turn()
            for call in self.add_message(said, inherited=is_copy):
                unanswered[call.use.id] = (call, is_copy)

        is_answer = bool(messages) and messages[-1].role == "assistant" and not unanswered
        if is_answer and is_main and may_end and not self._is_canceled and not messages[-1].uses:
            self._end_turn()

    def _remove_all_but(self, kept: dict[int, Entry]) -> None:
        branch = self._transcript.branch
        # A rewind takes everything after its point, so it cannot reach behind anything that stays.
        last_kept = max([0, *kept, *(call.result_at for entry in kept.values() for call in entry.calls)])
        for entry in branch:
            if entry.sequence > last_kept:
                self._add("history_rewound_before", {"message_id": entry.sequence})
                if not self._is_canceled:
                    self._end_turn()
                break
            if entry.sequence not in kept:
                self._add("context_item_excluded", {"sequence": entry.sequence, "reason": "The agent removed it."})

    def add_message(self, said: Said, *, inherited: bool = False) -> list[Call]:
        """Add a message that is no result, and return its calls."""
        if said.role == "system":
            self._add("system_message_added", {"content": said.text}, said.text, inherited=inherited)
            return []
        earlier = (self._transcript.calls.get((self._turn or "", each.id)) for each in said.uses)
        if not self._is_canceled and any(call and call.is_dropped for call in earlier):
            # A call that was stopped stays so for the rest of its turn.
            self._end_turn()
        turn = self._turn = self._turn or f"turn-{self._new_number()}"
        if said.role == "user":
            self._add("user_message", {"content": said.text}, said.text, turn=turn, inherited=inherited)
            return []
        texts = [said.text] if said.text else []
        blocks = [{"kind": "text", "text": text} for text in texts]
        for each in said.uses:
            blocks.append({"kind": "tool_call", "call_id": each.id, "tool_name": each.tool, "input": each.input})
            texts.append(each.input)
        reply = {"reply_id": f"reply-{self._new_number()}", "blocks": blocks}
        self._add("assistant_reply", reply, *texts, turn=turn, inherited=inherited)
        return [Call(turn, each) for each in said.uses]

    def add_result(self, call: Call, said: Said, disposition: str, *, inherited: bool = False) -> None:
        """Add a call's result."""
        if call.request_id is not None and not call.has_started:
            # A result leaves the call's request in the inbox.
            self._add("prompt_withdrawn", {"prompt_id": call.request_id, "reason": "The call has ended."})
        succeeded = not said.failed and disposition == "ran"
        payload = {
            "call_id": call.use.id,
            "tool_name": call.use.tool,
            "succeeded": succeeded,
            "disposition": disposition,
            "output" if succeeded else "error": said.text,
        }
        self._add("tool_exec_end", payload, said.text, turn=call.turn, inherited=inherited)

    def _end_turn(self) -> None:
        if self._turn is not None and not self._is_canceled:
            self._add("turn_done", {}, turn=self._turn)
        self._turn, self._is_canceled = None, False

    def _new_number(self) -> int:
        return self._transcript.last_sequence + len(self._batch.events) + 1

    def _add(self, kind: str, payload: Object, *texts: str, turn: str | None = None, inherited: bool = False) -> None:
        event: Object = {"type": kind, "payload": payload}
        if turn is not None:
            event["turn_id"] = turn
        if inherited:
            event["inherited"] = True
        self._batch.add_event(event, *texts)


def _disposition(call: Call, said: Said) -> str:
    """Say how a call came to a result that the gate has not recorded."""
    if said.text == UNKNOWN or (call.is_gated and call.has_started):
        return "outcome_unknown"
    if call.request_id is not None and not call.approvals:
        return "denied"
    return "not_started" if call.is_gated else "ran"


def _is_in_hand(call: Call) -> bool:
    return call.is_gated and call.result is None


def _match(branch: list[Entry], wanted: list[Said]) -> list[Entry | None]:
    """Return the entry that each wanted message already is, if any."""
    have = [entry.said for entry in branch]
    found: list[Entry | None] = [None] * len(wanted)
    shared = min(len(have), len(wanted))
    if have[:shared] == wanted[:shared]:
        found[:shared] = branch[:shared]
        return found
    unused = dict(enumerate(branch))
    for start, place, size in difflib.SequenceMatcher(None, have, wanted, autojunk=False).get_matching_blocks():
        found[place : place + size] = [unused.pop(index) for index in range(start, start + size)]
    # A message in the middle may have been put at the end earlier.
    last_found = max((place for place, entry in enumerate(found) if entry), default=0)
    displaced = {entry.said: entry for entry in unused.values()}
    for place in range(last_found):
        found[place] = found[place] or displaced.pop(wanted[place], None)
    return found


def _after_a_new_one(found: list[Entry | None]) -> list[int]:
    """Return the places of the recorded messages that belong after one that is not recorded yet."""
    if None not in found:
        return []
    return [place for place in range(found.index(None), len(found)) if found[place]]
