"""Checks that reader.py finds in the golden stores what the engine does: `python3 check_reader.py FOLDER...`."""

import hashlib
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from datetime import datetime
from decimal import Decimal
from pathlib import Path

sys.dont_write_bytecode = True

from payloads import Omissible, Reference, Time, parse_json
from reader import BACKGROUND_HEADER, ERASED, IGNORABLE, Damage, Log, Record, read_store

EVENTS_PAGE = Path(__file__).resolve().parents[2] / "docs" / "events.md"


def parse_time(text: str) -> Time:
    """By hand, because `datetime` stops at microseconds."""
    seconds, _, fraction = text.removesuffix("Z").partition(".")
    return Time(int(datetime.fromisoformat(seconds + "Z").timestamp()) * 10**9 + int(fraction.ljust(9, "0")))


def differences(found: object, expected: object, place: str) -> Iterator[str]:
    """Where a decoded value and the engine's JSON for it disagree."""
    if isinstance(found, Omissible):
        found = found.value
    if isinstance(found, Time) and isinstance(expected, str):
        expected = parse_time(expected)
    if isinstance(found, Decimal) and type(expected) is int:
        expected = Decimal(expected)

    if isinstance(found, dict) and isinstance(expected, dict):
        for key in sorted(found.keys() | expected.keys()):
            if key in found and key in expected:
                yield from differences(found[key], expected[key], f"{place}.{key}")
            elif not isinstance(found.get(key), Omissible):
                yield f"{place}.{key} is only in the {'log' if key in found else 'JSON'}"
    elif isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        for index, (ours, theirs) in enumerate(zip(found, expected)):
            yield from differences(ours, theirs, f"{place}[{index}]")
    elif type(found) is not type(expected) or found != expected:
        yield f"{place} is {found!r}, not {expected!r}"


def present(fields: dict[str, object]) -> dict[str, object]:
    return {key: value for key, value in fields.items() if value is not None}


def as_event(session_id: str, record: Record, reference: Reference) -> dict[str, object]:
    scope, actor = record.scope, record.actor
    return present(
        {
            "session_id": session_id,
            "sequence": record.sequence,
            "time": Time(record.time),
            "type": reference.kinds[record.kind].name,
            "turn_id": record.turn_id,
            "scope": scope and present(scope._asdict()),
            "actor": actor and {"kind": actor.kind, "name": actor.name or Omissible("")},
            "inherited": record.inherited or Omissible(False),
            "payload": reference.payload(record),
        }
    )


def check_sessions(golden: Path, logs: dict[str, Log], reference: Reference) -> Iterator[str]:
    sessions = {name.removeprefix("session "): log for name, log in logs.items() if name.startswith("session ")}
    anchors = dict(line.split() for line in (golden / "digests.txt").read_text("utf-8").splitlines())
    yield from differences({name: log.anchor() for name, log in sessions.items()}, anchors, "digests")

    for name, log in sessions.items():
        forks = [record.sequence for record in log.records if reference.kinds[record.kind].name == "session_forked"]
        own = log.records[max(forks, default=0) :]
        # As bytes, because `str.splitlines` also splits at characters that JSON leaves unescaped.
        lines = (golden / f"{name}.events.jsonl").read_bytes().splitlines()
        if len(own) != len(lines):
            yield f"{name} has {len(own)} events of its own, not {len(lines)}"
        for record, line in zip(own, lines):
            event = as_event(name, record, reference)
            yield from differences(event, parse_json(line.decode()), f"{name}[{record.sequence}]")


def check_every_log(logs: dict[str, Log], reference: Reference) -> Iterator[str]:
    """Covers the routes and the store too, whose events have no JSON to compare with."""
    for name, log in logs.items():
        yield from (f"{name}: {note}" for note in log.notes)
        for record in log.records:
            kind, payload = reference.kinds[record.kind], reference.payload(record)
            flags = IGNORABLE if kind.ignorable else 0
            if not 1 <= record.version <= kind.version or record.flags & ~ERASED != flags:
                yield f"{name}[{record.sequence}] has version {record.version} and flags {record.flags}"
            if kind.name == "route_named":
                key_hash = hashlib.sha256(str(payload["key"]).encode()).hexdigest()[:32]
                yield from differences(name, f"route {key_hash}", "a route's folder")


def check_every_kind(logs: list[Log], reference: Reference) -> Iterator[str]:
    seen = {reference.kinds[record.kind] for log in logs for record in log.records}
    yield from (f"no log has a {kind.name}" for kind in sorted({*reference.kinds.values()} - seen) if not kind.ephemeral)


def flip_a_bit(data: bytes) -> bytes:
    """Past a segment's two headers, either of which is enough, or else in the first byte."""
    damaged = bytearray(data)
    damaged[(64 + len(data)) // 2 if data.startswith(b"SLOGSEGM") else 0] ^= 1
    return bytes(damaged)


def cut_short(data: bytes) -> bytes:
    return data[:-1]


def cut_the_last_frame(data: bytes) -> bytes:
    """What is left has only good checksums, so the head or the next segment must show the loss."""
    return data.rpartition(b"\xf5FRM")[0]


def spoil_header_and_spare(data: bytes) -> bytes:
    return cut_short(flip_a_bit(data))


def cut_into_the_chunks(data: bytes) -> bytes:
    return data[: -BACKGROUND_HEADER.size - 1]


def harms_for(path: Path) -> dict[Callable[[bytes], bytes], bool]:
    """Each harm, and whether it is damage. A background log survives the loss of its header or of the spare."""
    if path.suffix == ".log":
        return {flip_a_bit: False, cut_short: False, spoil_header_and_spare: True, cut_into_the_chunks: True}
    return {flip_a_bit: True, cut_short: True, cut_the_last_frame: True}


def check_damage_is_rejected(store: Path) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(store, Path(folder) / "store")
        for path in sorted(copy.rglob("*")):
            if not re.fullmatch(r"head|\d{20}\.(seg|log)|[0-9a-f]{64}", path.name):
                continue
            intact = path.read_bytes()
            for harm, is_damage in harms_for(path).items():
                path.write_bytes(harm(intact))
                try:
                    read_store(copy)
                    is_rejected = False
                except Damage:
                    is_rejected = True
                if is_rejected != is_damage:
                    yield f"{path.relative_to(copy)} is {'rejected' if is_rejected else 'accepted'} after {harm.__name__}"
            path.write_bytes(intact)


def main(arguments: list[str]) -> str | None:
    if not arguments:
        return "usage: check_reader.py GOLDEN_FOLDER..."
    reference = Reference(EVENTS_PAGE.read_text("utf-8"))
    all_logs: list[Log] = []
    problems: list[str] = []
    for golden in map(Path, arguments):
        logs = read_store(golden / "store")
        all_logs += logs.values()
        problems += check_sessions(golden, logs, reference)
        problems += check_every_log(logs, reference)
        problems += check_damage_is_rejected(golden / "store")
    problems += check_every_kind(all_logs, reference)
    if problems:
        return "\n".join(problems)
    print(f"{sum(len(log.records) for log in all_logs)} records in {len(all_logs)} logs read as specified")
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
