"""Keeping the words that give a value its structure out of an erasure's reach.

A message whose key `content` had become `*******` would no longer load. In a value's JSON such a word is followed
by a line break, which compact JSON has nowhere else. Before the JSON is stored, the word moves to the part of the
record that an erasure never changes, and leaves an empty string.
"""

from collections.abc import Sequence
from typing import Any


def _set_of(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Only these can stay, since any other key or value may be a secret.
_KEYS = _set_of("""
    content type role name id text status source data url detail image_url file_id file_data file_url filename
    media_type mime_type base64 index extras annotations logprobs refusal reasoning thinking signature citations
    cache_control messages additional_kwargs response_metadata tool_calls invalid_tool_calls tool_call_chunks
    tool_call_id args error artifact function usage_metadata input_tokens output_tokens total_tokens
    input_token_details output_token_details step parents run_id counters_since_delta_snapshot __type state
    tool_call request_id session_id subject reason result raised call_id arguments output summary
    encrypted_content namespace phase action operation input uuid parentUuid sessionId isSidechain isMeta message
    timestamp subtype tool_use_id is_error stop_reason model usage
""")
_VALUES = _set_of("""
    human ai user assistant system developer tool function chat remove AIMessageChunk message text image image_url
    file audio document base64 url reasoning thinking redacted_thinking refusal summary summary_text reasoning_text
    input_text input_image input_file output_text tool_call invalid_tool_call tool_call_chunk tool_use tool_result
    tool_call_with_context function_call function_call_output custom_tool_call custom_tool_call_output success
    error completed incomplete in_progress input loop update fork end_turn attachment
""")
_KEYS_OF_FIXED_VALUES = _set_of("type __type role status source stop_reason")
_ROLES = _set_of("human ai user assistant system developer")

ARGUMENTS = _set_of("args input")
"""The keys of a call's arguments. An erasure reaches every word of those in the call's event, so it must here."""

MARK = "\n"
_GAP = f'""{MARK}'


class Fixed(str):
    """A string that an erasure must not change."""

    __slots__ = ()


def in_entry(key: str, value: object) -> tuple[str, object]:
    """Return a dictionary's key and value, each as `Fixed` if it is part of the structure."""
    if key in _KEYS_OF_FIXED_VALUES and type(value) is str and value in _VALUES:
        value = Fixed(value)
    return (Fixed(key) if key in _KEYS else key), value


def in_list(items: Sequence[Any]) -> Sequence[Any]:
    """Do the same for a list's items. A pair of a role and a content is a short form of a message."""
    if len(items) == 2 and type(items[0]) is str and items[0] in _ROLES:
        return [Fixed(items[0]), items[1]]
    return items


def take_out(body: str) -> tuple[str, list[str]]:
    """Return JSON without its fixed words, and those."""
    *marked, rest = body.split(MARK)
    pieces = [piece[:-1].rpartition('"') for piece in marked]
    return _GAP.join([*(before for before, _, _ in pieces), rest]), [word for _, _, word in pieces]


def put_back(body: str, words: tuple[str, ...]) -> str:
    """Return the JSON that `take_out` was given. That also works for several that are joined, with all their words."""
    return body.replace("%", "%%").replace(_GAP, f'"%s"{MARK}') % words
