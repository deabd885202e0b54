"""Taking a framework's tool call through the engine's gate, so that it starts at most once.

The adapter gives each call a key that stays the same when the framework tries that call again.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from .. import _native, _wire
from .._errors import ConflictError, ForbiddenError, InvalidError, StaleError
from .._policy import Need, Policy
from .._steps import Ask
from .._wire import Object
from . import mirror
from .journal import Journal
from .records import Batch
from .transcript import Call, Said, Transcript, Use

Needs: TypeAlias = Callable[[str, dict[str, Any]], Iterable[Need] | None]
"""Says what a call of a tool with these arguments will touch. None leaves that to the tool's name."""

_CANCELED = "This call did not run: a person stopped it."


class Settled(NamedTuple):
    """The call must not run, and this is its result."""

    text: str
    failed: bool
    exact: int | None = None
    """The stored value that the tool gave, if it ran to its end."""


@dataclass
class Started:
    """The call's start is on the disk. Run it inside a `with` block, and `finish` it there."""

    journal: Journal
    call: Call
    _lease: _native.Claim

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        """Let others take the call for lost, if it has no result."""
        self._lease.release()

    def finish(self, result: Said, exact: Callable[[Batch], int] | None = None) -> None:
        """Record the result, with the value that `exact` stores."""

        def build(batch: Batch) -> None:
            mirror.Mirror(batch).add_result(self.call, result, "ran")
            batch.set_record("result", self.call.turn, self.call.id, exact and exact(batch))

        self.journal.write(build)

    def pause(self) -> None:
        """Record that the tool has stopped to wait for a person, and may be entered again."""
        self.journal.write(lambda batch: batch.set_record("pause", self.call.turn, self.call.id, True))


def settle(journal: Journal, call: Call, text: str, disposition: str) -> Settled:
    """End a call that has not run to its end."""
    result = mirror.result(call.use.id, text, failed=True)
    journal.write(lambda batch: mirror.Mirror(batch).add_result(call, result, disposition))
    return Settled(text, failed=True)


class Attempt:
    """One try at one call. `declared` is the call as its message has it, if `use` may have been changed since."""

    def __init__(
        self,
        journal: Journal,
        policy: Policy,
        needs: Needs | None,
        key: str,
        use: Use | None,
        declared: Use | None = None,
    ) -> None:
        if use is None:
            raise InvalidError("the gate cannot tell this tool call from others: it has no id or no name")
        self._journal = journal
        self._policy = policy
        self._needs = needs
        self._key = key
        self.use = use
        self._declared = declared or use
        self._row_count = 0

    def begin(self, answer: Callable[[Ask], str | None] = lambda _: None) -> Started | Ask | Settled:
        """Start the call if it may run. `answer` may give the command that answers a request."""
        with self._journal.writing() as session:
            while True:
                match self._judge(session):
                    case Ask() as ask if command := answer(ask):
                        session.execute(command)
                    case dict() as permit:
                        try:
                            running = session.execute(_wire.command("start", permit=permit))
                        except (StaleError, ForbiddenError):
                            # A "no" came in just now. The next round finds it.
                            continue
                        return Started(self._journal, self._call(session), session.lease(running))
                    case Call() as paused:
                        lease = self._lease(session, paused)
                        self._journal.write(lambda batch: batch.set_record("pause", paused.turn, paused.id, False))
                        return Started(self._journal, paused, lease)
                    case Settled() as settled:
                        self._end_copy(session, settled)
                        return settled
                    case outcome:
                        return outcome

    def must_ask(self) -> bool:
        """Judge the call without starting it, and say whether it waits for a person."""
        with self._journal.writing() as session:
            return isinstance(self._judge(session), Ask)

    def has_news(self) -> bool:
        """Say, without taking the lock, whether anything was recorded since this was last asked."""
        with self._journal.reading() as log:
            seen, self._row_count = self._row_count, len(log.rows)
        return seen != self._row_count

    def call(self) -> Call:
        """Return what has become of the call."""
        with self._journal.writing() as session:
            return self._call(session)

    def refuse(self, text: str, disposition: str = "not_started") -> Settled:
        """End the call unrun, unless it has started or ended."""
        with self._journal.writing() as session:
            call = self._call(session)
            return settle(self._journal, call, text, disposition) if call.is_waiting else Settled(text, failed=True)

    def is_running(self, session: _native.Session, call: Call) -> bool:
        """Say whether a live process of this machine is running a call that has started."""
        try:
            self._lease(session, call).release()
        except ConflictError:
            return True
        return False

    def _end_copy(self, session: _native.Session, settled: Settled) -> None:
        """End the copy of a call whose message has left the conversation and come back. The copy did not run."""
        if not self._call(session).is_on_branch and (copy := self._free()) and copy.is_waiting:
            settle(self._journal, copy, settled.text, "not_started")

    def _judge(self, session: _native.Session) -> Object | Call | Ask | Settled:
        """Return a permit, a paused call that may go on, a request or a result."""
        session.apply_policy(self._policy._rules)
        call = self._call(session)
        if call.result is not None or call.exact_result is not None:
            result = call.result or Said("tool", "")
            return Settled(result.text, result.failed, call.exact_result)

        still_open = session.open_call(call.turn, call.id)
        if call.has_started:
            if call.is_paused and still_open:
                return call
            self._lease(session, call).release()
            return settle(self._journal, call, mirror.UNKNOWN, "outcome_unknown")
        if still_open is None:
            return settle(self._journal, call, _CANCELED, "canceled")
        changed_at, request = still_open
        if request is not None:
            return Ask._of(json.loads(request))

        command = _wire.command("authorize", call=self._json(call, changed_at), needs=self._listed_needs(session))
        try:
            permit: Object | None = json.loads(session.execute(command)).get("allow")
        except StaleError:
            permit = None
        # A request or a denial is in the log by now.
        return permit or self._judge(session)

    def _call(self, session: _native.Session) -> Call:
        """Return the call that the key stands for, taking it up or declaring it if there is none."""
        call = self._taken_up()
        if call is None:
            batch = Batch(self._journal.refresh(), takes_events=True)
            # If the conversation lacks it, it was removed, or has not been mirrored yet.
            call = self._free() or mirror.Mirror(batch).add_message(Said("assistant", "", (self._declared,)))[0]
            batch.set_record("gate", self._key, call.turn, call.id)
            batch.store(session)
            call = self._transcript().gated[self._key][-1]
        if call.is_waiting and not self._transcript().is_same(call, call.use, self.use):
            batch = Batch(self._journal.refresh(), takes_events=True)
            mirror.Mirror(batch).change_call(call, self.use)
            batch.store(session)
            self._transcript()
        return call

    def _taken_up(self) -> Call | None:
        """Return the call of an earlier try. One whose message has been edited since is another call."""
        transcript = self._transcript()
        for call in reversed(transcript.gated.get(self._key, ())):
            if call.is_dropped and call.is_waiting:
                continue
            # Middleware may change the arguments anew at each try, which must not start the call again.
            may_be_it = call.has_started or call.result is None or transcript.is_same(call, call.use, self.use)
            if may_be_it and transcript.is_same(call, call.declared, self._declared):
                return call
        return None

    def _free(self) -> Call | None:
        """Return the conversation's last call of this kind that the gate has not taken up."""
        transcript = self._transcript()
        for entry in reversed(transcript.branch):
            for call in entry.calls:
                if call.is_gated or call.is_dropped or not transcript.is_same(call, call.declared, self._declared):
                    continue
                # An erasure ends a call whose arguments it changes, and that call must not be declared again.
                if call.is_waiting or (call.turn == transcript.turn and call.declared != self._declared):
                    return call
        return None

    def _transcript(self) -> Transcript:
        return self._journal.refresh().view(Transcript)

    def _lease(self, session: _native.Session, call: Call) -> _native.Claim:
        try:
            return session.lease(_wire.dumps({"call": self._json(call, 0), "started_at_seq": call.started_at}))
        except ConflictError:
            raise ConflictError(f"another worker is running the call {call.use.id} right now") from None

    def _json(self, call: Call, changed_at: int) -> Object:
        return {
            "session_id": self._journal.id,
            "turn_id": call.turn,
            "call_id": call.id,
            "tool_name": call.use.tool,
            "input": call.use.input,
            "changed_at_seq": changed_at,
        }

    def _listed_needs(self, session: _native.Session) -> list[Object]:
        needs = None
        if self._needs is not None:
            try:
                arguments = json.loads(self.use.input)
            except ValueError:
                arguments = None
            needs = self._needs(self.use.tool, arguments) if isinstance(arguments, dict) else None
        if needs is not None:
            return [need._json for need in needs]
        known: list[Object] = json.loads(_native.needs(self.use.tool, self.use.input, session.workspace))
        return known
