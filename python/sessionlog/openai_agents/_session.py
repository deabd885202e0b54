"""The SDK's `Session`."""

import asyncio
from typing import Any

from agents import ModelResponse, SessionSettings, TResponseInputItem
from agents.memory.session import SessionABC
from openai.types.responses import ResponseFunctionToolCall

from .._adapters import mirror, trees
from .._adapters.journal import Journal, Storage
from .._adapters.mirror import Mirror
from .._adapters.records import Batch
from .._errors import InvalidError
from .._remote import Remote
from .._wire import Object, Path
from ._items import Items, call_ids


class Session(SessionABC, Storage):
    """Keeps a conversation as a session of the store in `folder`. Pass it to `Runner.run`.

    Every write is synced. With a `remote`, every read pulls and every write pushes. `workspace` is the folder
    that a `Gate` lets tools work in.
    """

    def __init__(
        self,
        session_id: str,
        folder: Path,
        *,
        remote: Remote | str | None = None,
        workspace: Path = ".",
        session_settings: SessionSettings | None = None,
    ) -> None:
        self.session_id = session_id
        self.session_settings = session_settings
        self._open("openai-agents", folder, remote, workspace)

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """Return the last `limit` items, oldest first, with the calls that a crash interrupted."""
        if limit is None and self.session_settings is not None:
            limit = self.session_settings.limit
        return await asyncio.to_thread(self._get, limit)

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Add items, all or none."""
        if items:
            await asyncio.to_thread(self._add, _plain(items))

    async def pop_item(self) -> TResponseInputItem | None:
        """Take the last item off, and return it. Its text stays on the disk."""
        item: TResponseInputItem | None = await asyncio.to_thread(self._pop)
        return item

    async def clear_session(self) -> None:
        """Take every item off. Their text stays on the disk: `store.delete` removes it."""
        await asyncio.to_thread(self._clear)

    @property
    def _journal(self) -> Journal:
        return self._journals[self.session_id]

    def _get(self, limit: int | None) -> list[Any]:
        with self._journal.reading() as log:
            items = log.view(Items)
            found = [*items.stored, *items.interrupted()]
            if limit is not None and limit >= 0:
                found = found[max(len(found) - limit, 0) :]
            return [log.value(item) if isinstance(item, int) else item for item in found]

    def _add(self, new: list[Object]) -> None:
        if any(item.get("role") == "user" for item in new):
            self._journal.begin_run()
        self._journal.write(lambda batch: _add(batch, new))

    def _pop(self) -> Any:
        def pop(batch: Batch) -> Any:
            items = batch.log.view(Items)
            if not items.stored:
                return None
            Mirror(batch).show(items.conversation(items.stored[:-1]))
            batch.set_record("pop")
            return batch.log.value(items.stored[-1])

        if not self._journal.exists():
            return None
        with self._journal.writing():
            # What `get_items` shows last must be what is taken off.
            self._add([])
            return self._journal.write(pop)

    def _clear(self) -> None:
        def clear(batch: Batch) -> None:
            Mirror(batch).show([])
            # Not "clear", which would make the gate forget what has run and what was denied.
            batch.set_record("empty")

        if self._journal.exists():
            self._journal.write(clear)

    def _record_reply(self, response: ModelResponse, model: object) -> None:
        """Store a reply before any of its calls runs, and the tokens that it took."""
        calls = [item for item in response.output if isinstance(item, ResponseFunctionToolCall)]
        # Each response comes here once. With its id, which some providers repeat, it would replace another.
        usage = mirror.usage(
            None,
            model,
            input_tokens=response.usage.input_tokens,
            cache_read_input_tokens=response.usage.input_tokens_details.cached_tokens,
            output_tokens=response.usage.output_tokens,
            reasoning_tokens=response.usage.output_tokens_details.reasoning_tokens,
        )

        def build(batch: Batch) -> None:
            items, events = batch.log.view(Items), Mirror(batch)
            if usage:
                events.add_usage(usage, is_ahead=True)
            if calls:
                _make_ids_unique(calls, set(items.replies))
                new = _plain(response.to_input_items())
                events.show(items.conversation(items.stored + items.unstored, new), removes=False)
                batch.set_record("reply", [batch.add_value(item) for item in new], call_ids(new, "function_call"))

        if calls or usage:
            self._journal.write(build)


def _make_ids_unique(calls: list[ResponseFunctionToolCall], taken: set[str]) -> None:
    """Rename a call whose id was used before. A saved `RunState` has nothing else that tells two calls apart."""
    for call in calls:
        id_, number = call.call_id, 1
        while call.call_id in taken:
            number += 1
            call.call_id = f"{id_}_{number}"
        taken.add(call.call_id)


def _plain(items: list[TResponseInputItem]) -> list[Object]:
    """Return a copy of the items, made of JSON's types."""
    copies = [trees.decode(*trees.encode(item, ())) for item in items]
    if not all(isinstance(item, dict) for item in copies):
        raise InvalidError("each item must be a dictionary, as the Responses API takes it")
    return copies


def _add(batch: Batch, new: list[Object]) -> None:
    items = batch.log.view(Items)
    goes_on = any(item.get("call_id") in items.unanswered for item in new)
    # Anything else begins a new run, which the interrupted one must come before.
    recovered = [] if goes_on else items.interrupted()
    added = items.without_surplus(recovered + new)
    if added:
        Mirror(batch).show(items.conversation(items.stored, added))
        numbers = [batch.add_value(item) for item in added]
        batch.set_record("add", numbers, call_ids(added, "function_call_output"))
