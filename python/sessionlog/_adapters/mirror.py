"""Writing the events that make the log's conversation the framework's."""

import difflib
import itertools
from collections.abc import Callable, Iterable, Sequence

from .. import _wire
from .._wire import Object
from .records import Batch
from .transcript import TWIN, TWIN_ENDING, Call, Entry, Said, Transcript, Use

# When a message changes or is put in the middle, those after it are written again to keep the order. Beyond this
# many it goes at the end instead, or a graph that rewrites its first message at each step would fill the disk.
_MAX_REPEATED_MESSAGES = 50
_MAX_ID_CHARS = 200
_MAX_TITLE_CHARS = 80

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
    """Return a call's id as the engine can take it."""
    id_ = clean(call_id).strip()[:_MAX_ID_CHARS].strip()
    return f"{id_}_" if TWIN_ENDING.search(id_) else id_


def message(role: str, text: str, uses: Iterable[Use | None] = ()) -> Said | None:
    """Return a message, if the engine can take it."""
    calls = tuple(each for each in uses if each)
    if role == "assistant":
        return Said("assistant", clean(text), calls) if text or calls else None
    if not text.strip():
        return None
    return Said("system", clean(text).strip()) if role in ("system", "developer") else Said("user", clean(text))


def result(call_id: object, text: str, *, failed: bool = False) -> Said:
    """Return a call's result."""
    return Said("tool", clean(text), answers=event_id(str(call_id)), failed=failed)


def usage(request_id: object, model: object, **counts: object) -> Object | None:
    """Return the report of a request's tokens, if it has any. The counts are named as in that event."""
    tokens: Object = {name: count for name, count in counts.items() if type(count) is int and 0 < count < 2**53}
    names = {"request_id": request_id, "model": model}
    return tokens | {key: clean(name) for key, name in names.items() if isinstance(name, str)} if tokens else None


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
        self._reply_count = self._transcript.reply_count if self._turn else 0
        self._has_title = self._transcript.has_user_message
        self._added_ids: set[tuple[str, str]] = set()
        self._removed: set[Call] = set()

    def show(
        self,
        messages: Sequence[Said],
        *,
        removes: bool = True,
        is_main: bool = True,
        may_end: bool = True,
        is_late: bool = False,
        usage_of: Callable[[Said], Object | None] = lambda _: None,
    ) -> None:
        """Make `messages` the current branch. Without `removes`, only add those that it lacks.

        A sub-agent's conversation is not the `is_main` one, so it neither begins nor ends a turn. A result that
        is already recorded stays as it is. If the messages come `is_late`, a call that the gate has in hand stays.
        `usage_of` is asked about each reply that is new, or with `is_late` about every message.
        """
        if self._batch.log.erased or self._transcript.erased:
            messages = list(map(self._without_erased, messages))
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

        # For each id, the calls that the next results answer. Several calls of one reply can have the same id.
        unanswered: dict[str, list[tuple[Call, bool]]] = {}
        entries = enumerate(found)
        for said in messages:
            if said.role == "tool":
                if said.answers in unanswered:
                    self._answer(unanswered, said, is_main=is_main, is_whole=removes)
                continue
            index, entry = next(entries)
            if entry is not None:
                # The gate may have declared the call before its message came.
                if is_late and (report := usage_of(said)):
                    self.add_usage(report)
                for call in entry.calls:
                    if call.result is None:
                        unanswered |= _by_id(entry.calls, is_copy=False)
                        break
                continue
            # The audit must count a call once, so a message that is written again is marked as a copy.
            is_back = said in self._transcript.ever_said and not any(it and it.said == said for it in found)
            is_copy = index in repeated or (is_back and bool(said.uses))
            is_copy = is_copy and all(any(it.answers == each.id for it in messages) for each in said.uses)
            if said.role == "user" and is_main and not (is_copy and self._is_canceled):
                if not is_late and not is_copy:
                    self._withdraw_requests()
                self._end_turn()
            unanswered |= _by_id(self.add_message(said, inherited=is_copy), is_copy=is_copy)
            if said.role == "assistant" and not is_copy and (report := usage_of(said)):
                self.add_usage(report)

        is_open = any(call.result is None for calls in unanswered.values() for call, _ in calls)
        is_answer = bool(messages) and messages[-1].role == "assistant" and not is_open
        if is_answer and is_main and may_end and not self._is_canceled and not messages[-1].uses:
            self._end_turn()

    def _without_erased(self, said: Said) -> Said:
        """Return a message as the log has it, if text was erased from it."""
        if said in self._transcript.ever_said:
            return said
        erased = self._batch.log.erased
        uses = tuple(each._replace(input=erased.get(each.input, each.input)) for each in said.uses)
        changed = said._replace(text=erased.get(said.text, said.text), uses=uses)
        if said.role != "tool":
            changed = self._transcript.erased.get(changed.blurred(), changed)
        return said if changed == said else changed

    def _answer(
        self, unanswered: dict[str, list[tuple[Call, bool]]], said: Said, *, is_main: bool, is_whole: bool
    ) -> None:
        calls = unanswered.pop(said.answers)
        place = next((place for place, (call, _) in enumerate(calls) if call.result == said), 0)
        call, is_copy = calls.pop(place)
        if calls:
            unanswered[said.answers] = calls
        # The result may be that of another sub-agent's equal call, or of a twin that ended sooner. Then the gate,
        # which knows, must be the one to end this call.
        is_unsure = not is_main or (bool(calls) and not is_whole)
        is_newest = self._transcript.calls.get((call.turn, call.id)) is call or not call.declared_at
        if call.result is None and is_newest and not (call.is_gated and is_unsure):
            self.add_result(call, said, _disposition(call, said), inherited=is_copy)

    def _withdraw_requests(self) -> None:
        for request_id, (call, _) in self._transcript.requests.items():
            if call.is_waiting and call.turn == self._turn and call not in self._removed:
                self._withdraw(request_id, "The user has sent a new message.")

    def _withdraw(self, request_id: str, reason: str) -> None:
        self._add("prompt_withdrawn", {"prompt_id": request_id, "reason": reason})

    def _remove_all_but(self, kept: dict[int, Entry]) -> None:
        branch = self._transcript.branch
        self._removed.update(call for entry in branch if entry.sequence not in kept for call in entry.calls)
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
        turn = self._open_turn()
        if said.role == "user":
            self._add("user_message", {"content": said.text}, said.text, turn=turn, inherited=inherited)
            if not self._has_title and (title := _title(said.text)):
                self._add("session_title_updated", {"title": title, "source": "fallback"})
            self._has_title = True
            return []
        calls = [Call(turn, self._free_id(turn, each), each, each) for each in said.uses]
        self._add_reply(turn, said.text, [(call.id, call.use) for call in calls], inherited=inherited)
        return calls

    def change_call(self, call: Call, use: Use) -> None:
        """Give a call that has not started the arguments that it will run with."""
        if call.request_id is not None:
            self._withdraw(call.request_id, "The call has changed.")
        self._add_reply(call.turn, "", [(call.id, use)], inherited=False)

    def add_usage(self, report: Object, *, is_ahead: bool = False) -> None:
        """Add what `usage` gave, for the last reply or for the one that it `is_ahead` of."""
        turn = self._open_turn()
        step = {"step": max(self._reply_count + is_ahead, 1), "attempt": 1}
        self._add("turn_provider_usage_reported", step | report, turn=turn)

    def _add_reply(self, turn: str, text: str, calls: list[tuple[str, Use]], *, inherited: bool) -> None:
        texts = [text] if text else []
        blocks = [{"kind": "text", "text": text} for text in texts]
        for id_, each in calls:
            blocks.append({"kind": "tool_call", "call_id": id_, "tool_name": each.tool, "input": each.input})
            texts.append(each.input)
        reply = {"reply_id": f"reply-{self._new_number()}", "blocks": blocks}
        self._add("assistant_reply", reply, *texts, turn=turn, inherited=inherited)
        self._reply_count += 1

    def _free_id(self, turn: str, use: Use) -> str:
        """Return an id by which the engine will not mistake a call for another one."""

        def is_free(id_: str) -> bool:
            if (turn, id_) in self._added_ids:
                return False
            earlier = self._transcript.calls.get((turn, id_))
            if earlier is None or earlier.result is not None:
                return True
            # A message that is written again, or edited before its call starts, has the same call as before.
            is_gone = not earlier.is_on_branch or earlier in self._removed
            return is_gone and (not earlier.has_started or earlier.declared == use)

        twins = (f"{use.id}{TWIN}{number}" for number in itertools.count(2))
        id_ = next(filter(is_free, itertools.chain([use.id], twins)))
        self._added_ids.add((turn, id_))
        return id_

    def add_result(self, call: Call, said: Said, disposition: str, *, inherited: bool = False) -> None:
        """Add a call's result."""
        if call.request_id is not None and not call.has_started:
            # A result leaves the call's request in the inbox.
            self._withdraw(call.request_id, "The call has ended.")
        self._added_ids.discard((call.turn, call.id))
        said = self._without_erased(said)
        succeeded = not said.failed and disposition == "ran"
        payload = {
            "call_id": call.id,
            "tool_name": call.use.tool,
            "succeeded": succeeded,
            "disposition": disposition,
            "output" if succeeded else "error": said.text,
        }
        self._add("tool_exec_end", payload, said.text, turn=call.turn, inherited=inherited)

    def _open_turn(self) -> str:
        self._turn = self._turn or f"turn-{self._new_number()}"
        return self._turn

    def _end_turn(self) -> None:
        if self._turn is not None and not self._is_canceled:
            self._add("turn_done", {}, turn=self._turn)
        self._turn, self._is_canceled, self._reply_count = None, False, 0

    def _new_number(self) -> int:
        return self._transcript.last_sequence + len(self._batch.events) + 1

    def _add(self, kind: str, payload: Object, *texts: str, turn: str | None = None, inherited: bool = False) -> None:
        event: Object = {"type": kind, "payload": payload}
        if turn is not None:
            event["turn_id"] = turn
        if inherited:
            event["inherited"] = True
        self._batch.add_event(event, *texts)


def _title(text: str) -> str:
    """Return a message's first line, cut in the way in which an erasure can find part of a secret in it."""
    line = " ".join(text.strip().partition("\n")[0].split())
    title = "".join(itertools.takewhile(str.isprintable, line[:_MAX_TITLE_CHARS])).rstrip()
    return f"{title}…" if title and title != line else title


def _by_id(calls: Iterable[Call], *, is_copy: bool) -> dict[str, list[tuple[Call, bool]]]:
    by_id: dict[str, list[tuple[Call, bool]]] = {}
    for call in calls:
        by_id.setdefault(call.declared.id, []).append((call, is_copy))
    return by_id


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
