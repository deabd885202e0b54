"""Decodes payloads by the field tables of docs/events.md and the encoding in SPEC.md."""

import base64
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from reader import Damage, Record, Values


@dataclass(frozen=True)
class Time:
    nanoseconds: int


@dataclass(frozen=True)
class Omissible:
    """A field that is absent, empty, 0 or false and not required, so that an event's JSON may leave it out."""

    value: object


class Field(NamedTuple):
    name: str
    type: str
    required: bool
    since_version: int


class Kind(NamedTuple):
    name: str
    ignorable: bool
    ephemeral: bool
    version: int


def parse_json(text: str) -> object:
    """Keeps every digit, which a float would not."""
    return json.loads(text, parse_float=Decimal)


SCALARS: dict[str, Callable[[Values], object]] = {
    "count": Values.count,
    "sequence": Values.count,
    "integer": Values.integer,
    "time": lambda values: Time(values.integer()),
    "dollars": lambda values: Decimal(values.count()).scaleb(-9),
    "bool": Values.flag,
    "text": Values.text,
    "id": Values.text,
    "session id": Values.text,
    "JSON": lambda values: parse_json(values.text()),
    "base64": lambda values: base64.b64encode(values.take(values.count())).decode(),
    "SHA-256": lambda values: values.take(32).hex(),
}


class Reference:
    """The kinds and records that a copy of docs/events.md describes."""

    def __init__(self, markdown: str) -> None:
        self.kinds: dict[int, Kind] = {}
        self._records: dict[str, list[Field]] = {}
        for section in re.sub(r"\[(\w+)\]\(#\w+\)", r"\1", markdown).split("\n### ")[1:]:
            name = section.partition("\n")[0]
            rows = re.findall(r"^\| `(\w+)` \| (.+?) \| (.*?) \|(?: Since version (\d+))?", section, re.MULTILINE)
            self._records[name] = [
                Field(key, form, "required" in rules, int(since or 1)) for key, form, rules, since in rows
            ]
            if line := re.search(r"^`\w+`, kind (\d+), version (\d+)\.(.*)", section, re.MULTILINE):
                self.kinds[int(line[1])] = Kind(name, "Ignorable" in line[3], "Ephemeral" in line[3], int(line[2]))

    def payload(self, record: Record) -> dict[str, object]:
        values = Values(record.payload)
        payload = self._record(self.kinds[record.kind].name, values, record.version)
        if values.left():
            raise Damage(f"{values.left()} bytes follow the payload of record {record.sequence}")
        return payload

    def _record(self, name: str, values: Values, version: int = 1) -> dict[str, object]:
        record: dict[str, object] = {}
        for key, form, required, since_version in self._records[name]:
            if since_version > version:
                continue
            if form == "count or null":
                if values.flag():
                    record[key] = values.optional(values.count)
            elif form.startswith("optional "):
                record[key] = self._value(form.removeprefix("optional "), values) if values.flag() else Omissible(None)
            else:
                value = self._value(form, values)
                record[key] = value if value or required else Omissible(value)
        return record

    def _value(self, form: str, values: Values) -> object:
        if form in SCALARS:
            return SCALARS[form](values)
        if form.startswith("list of "):
            return values.items(lambda: self._value(form.removeprefix("list of "), values))
        if form.startswith("map of "):
            return dict(values.items(lambda: (values.text(), self._value(form.removeprefix("map of "), values))))
        if form.startswith("one key: "):
            key, record = values.choice(re.findall(r"`(\w+)`(?: ([A-Z]\w+))?", form))
            return {key: self._value(record or "text", values)}
        if form == "text or BlobRef":
            return self._value(values.choice(["text", "BlobRef"]), values)
        if form.startswith("`"):
            return values.choice(re.findall(r"`(\w+)`", form))
        return self._record(form, values)
