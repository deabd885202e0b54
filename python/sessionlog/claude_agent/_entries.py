"""The lines of a transcript, and the conversation that they make."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .._adapters import mirror
from .._adapters.records import Log
from .._adapters.transcript import Said
from .._wire import Object


class Node(NamedTuple):
    """An entry's place in the transcript's tree, and what it says."""

    uuid: str | None
    parent: str | None
    messages: list[Said]
    ends_turn: bool
    usage: Object | None = None


def node_of(entry: Object, *, is_subagent: bool) -> Node:
    """Read an entry. What it does not understand is no message, and is still stored."""
    uuid, parent, message = entry.get("uuid"), entry.get("parentUuid"), entry.get("message")
    uuid, parent = (each if isinstance(each, str) else None for each in (uuid, parent))
    role = entry.get("type")
    is_own = is_subagent or not entry.get("isSidechain")
    if role not in ("user", "assistant") or not isinstance(message, dict) or not is_own:
        return Node(uuid, parent, [], False)

    content = message.get("content")
    blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
    messages: list[Said | None] = [
        mirror.result(it.get("tool_use_id"), mirror.text_of(it.get("content")), failed=bool(it.get("is_error")))
        for it in blocks
        if it.get("type") == "tool_result"
    ]
    messages.append(mirror.message(role, mirror.text_of(content)))
    # A message for each call, which is also how the gate declares one that has not been mirrored yet.
    uses = (mirror.use(it.get("id"), it.get("name"), it.get("input")) for it in blocks if it.get("type") == "tool_use")
    messages += [mirror.message("assistant", "", [use]) for use in uses]
    ends_turn = message.get("stop_reason") == "end_turn"
    return Node(uuid, parent, [said for said in messages if said], ends_turn, _usage_of(message))


def _usage_of(message: Object) -> Object | None:
    if not isinstance(usage := message.get("usage"), dict):
        return None
    inputs = [usage.get(f"{kind}input_tokens") for kind in ("", "cache_read_", "cache_creation_")]
    # Each block of a reply is an entry with the reply's id, so the last entry's counts replace the others.
    return mirror.usage(
        message.get("id"),
        message.get("model"),
        input_tokens=sum(count for count in inputs if isinstance(count, int)),
        cache_read_input_tokens=inputs[1],
        cache_write_input_tokens=inputs[2],
        output_tokens=usage.get("output_tokens"),
    )


def current_branch(nodes: list[Node]) -> list[Said]:
    """Return the conversation that leads to the last message."""
    places = {node.uuid: place for place, node in enumerate(nodes) if node.uuid}
    place = max((place for place, node in enumerate(nodes) if node.messages), default=None)
    on_branch = set()
    while place is not None and place not in on_branch:
        on_branch.add(place)
        place = places.get(nodes[place].parent or "")

    messages: list[Said] = []
    is_in_reply = False
    for place, node in enumerate(nodes):
        # Parallel calls and their results hang off the branch as siblings. Another prompt begins another branch.
        if place in on_branch:
            is_in_reply = True
        elif any(said.role == "user" or (said.text and said.role == "assistant") for said in node.messages):
            is_in_reply = False
        if is_in_reply:
            messages += node.messages
    return messages


@dataclass
class Transcript:
    """The entries under one project's key."""

    values: list[int] = field(default_factory=list)
    written_ms: int = 0
    nodes: list[Node] = field(default_factory=list)
    """What the first of them say. A writer reads the rest when it needs them."""


class Entries:
    """A view of the store's records. One session can be stored under several projects' keys."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._record_count = 0
        self.by_project: dict[str, Transcript] = {}

    def catch_up(self) -> None:
        """Take in what the log has gained."""
        for record in self._log.records(self._record_count):
            match record.operation, record.arguments:
                case "append", [project, written_ms, numbers]:
                    transcript = self.by_project.setdefault(project, Transcript())
                    transcript.values += numbers
                    transcript.written_ms = written_ms
                case "delete", [project]:
                    self.by_project.pop(project, None)
                case "clear", _:
                    self.by_project.clear()
        self._record_count = len(self._log.sequences)

    def nodes(self, project: str, *, is_subagent: bool) -> list[Node]:
        """Return what a project's entries say."""
        transcript = self.by_project.get(project, Transcript())
        for number in transcript.values[len(transcript.nodes) :]:
            transcript.nodes.append(node_of(self._log.value(number), is_subagent=is_subagent))
        return transcript.nodes
