"""A session's items, and the replies that the runner has not stored yet."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from .._adapters import mirror
from .._adapters.records import Log
from .._adapters.transcript import Said, Transcript
from .._wire import Object

_NOT_RUN = "This call did not run: the agent was interrupted before it started."


def said_of(item: Object) -> Said | None:
    """Return an item of the Responses API as a message of the log, if it is one."""
    kind = str(item.get("type", "message"))
    if kind == "message":
        return mirror.message(str(item.get("role")), mirror.text_of(item.get("content")))
    if "call_id" not in item:
        return None
    if kind.endswith("_output"):
        return mirror.result(item["call_id"], mirror.text_of(item.get("output")))
    arguments = next((item[name] for name in ("arguments", "input", "action", "operation") if name in item), "")
    tool = item.get("name", kind.removesuffix("_call"))
    return mirror.message("assistant", "", [mirror.use(item["call_id"], tool, arguments)])


def call_ids(items: Iterable[Object], kind: str) -> list[str]:
    """Return the ids of the items of one type."""
    return [item["call_id"] for item in items if item.get("type") == kind]


class Items:
    """A view of the session's records."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._record_count = 0
        self._said: dict[int, Said | None] = {}
        self.stored: list[int] = []
        """The values that `get_items` gives."""
        self.unstored: list[int] = []
        """The replies whose calls are being run. The runner stores those only afterwards."""
        self.replies: dict[str, list[int]] = {}
        """The items of the reply that made each call. The gate sees to it that no id comes twice."""
        self.unanswered: set[str] = set()
        """The calls of those replies that the runner has stored no output for."""

    def catch_up(self) -> None:
        """Take in what the log has gained."""
        for record in self._log.records(self._record_count):
            match record.operation, record.arguments:
                case "reply", [numbers, ids]:
                    self.unstored += numbers
                    self.replies.update(dict.fromkeys(ids, numbers))
                    self.unanswered.update(ids)
                case "add", [numbers, answered]:
                    self.unanswered.difference_update(answered)
                    self.stored += numbers
                    self.unstored = []
                case "pop", _:
                    self.stored.pop()
                case "empty", _:
                    self.stored, self.unstored, self.unanswered = [], [], set()
        self._record_count = len(self._log.sequences)

    def without_surplus(self, new: list[Object]) -> list[Object]:
        """Leave out each output for a recorded call that the items lack, or already have an output for.

        A saved `RunState` brings such an output when it is resumed late. No model would accept the history then.
        """
        open_counts: Counter[object] = Counter()
        for number in self.stored if any(item.get("call_id") in self.replies for item in new) else ():
            if said := self._said_of(number):
                open_counts.update(use.id for use in said.uses)
                if open_counts[said.answers] > 0:
                    open_counts[said.answers] -= 1
        kept = []
        for item in new:
            if item.get("call_id") in self.replies:
                id_, is_output = mirror.event_id(item["call_id"]), item.get("type") == "function_call_output"
                if is_output and open_counts[id_] == 0:
                    continue
                open_counts[id_] += -1 if is_output else 1
            kept.append(item)
        return kept

    def _said_of(self, number: int) -> Said | None:
        if number not in self._said:
            self._said[number] = said_of(self._log.value(number))
        return self._said[number]

    def conversation(self, numbers: Iterable[int], new: Iterable[Object] = ()) -> list[Said]:
        """Return some stored items and then some new ones, as messages of the log."""
        return [said for said in (*map(self._said_of, numbers), *map(said_of, new)) if said]

    def interrupted(self) -> list[Object]:
        """Return what a run that died would have stored: its reply, and what became of each call."""
        if not self.unstored and not self.unanswered:
            return []
        reply = [self._log.value(number) for number in self.unstored]
        in_reply = call_ids(reply, "function_call")
        # The runner stores a call that waits for approval, and its output only when the resumed run has it.
        stored = call_ids(map(self._log.value, self.stored), "function_call")
        gated = self._log.view(Transcript).gated
        outputs = []
        for id_ in dict.fromkeys([*(id_ for id_ in stored if id_ in self.unanswered), *in_reply]):
            call = gated[id_][-1] if id_ in gated else None
            output: Any
            if call and call.exact_result is not None:
                output = self._log.value(call.exact_result)
            elif call and call.result:
                output = call.result.text
            elif call and not call.has_started:
                if id_ not in in_reply:
                    continue
                output = _NOT_RUN
            elif call or id_ in in_reply:
                # A tool that is not gated may have run too.
                output = mirror.UNKNOWN
            else:
                continue
            outputs.append({"type": "function_call_output", "call_id": id_, "output": output})
        return reply + outputs
