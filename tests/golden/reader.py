"""Lists and checks a sessionlog store: `python3 reader.py STORE`.

It follows SPEC.md and shares nothing with the engine, so it shows that the page is enough to write a reader.
"""

import hashlib
import re
import struct
import sys
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

T = TypeVar("T")

POSITION = struct.Struct("<QQQI")
SEGMENT_FIELDS = struct.Struct("<QII")
FRAME_HEADER = struct.Struct("<4sIQIQIII")
RECORD_HEADER = struct.Struct("<HBBqI")
BACKGROUND_HEADER = struct.Struct("<QqI")

FRAME_MAGIC = b"\xf5FRM"
SEGMENT_HEADER_SIZE = 32
FIRST_FRAME_OFFSET = 64
MAX_FRAME_LENGTH = 64 << 20
IGNORABLE = 1
ERASED = 2
ARTIFACT_SAVED = 370
ARTIFACTS_PURGED = 371


class Damage(Exception):
    """The bytes break a rule of the format."""


class NewerRelease(Exception):
    """The bytes are intact, but use a version or a flag that this reader does not know."""


class Values:
    """Takes encoded values off the front of some bytes."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._offset = 0

    def left(self) -> int:
        return len(self._data) - self._offset

    def take(self, size: int) -> bytes:
        if size > self.left():
            raise Damage(f"{size} bytes are needed where {self.left()} are left")
        self._offset += size
        return self._data[self._offset - size : self._offset]

    def count(self) -> int:
        first = self.take(1)[0]
        if first > 253:
            raise Damage(f"a varint starts with {first}")
        return first if first < 251 else int.from_bytes(self.take(2 << (first - 251)), "little")

    def integer(self) -> int:
        half, negative = divmod(self.count(), 2)
        return -half - 1 if negative else half

    def flag(self) -> bool:
        byte = self.take(1)[0]
        if byte > 1:
            raise Damage(f"a bool is {byte}")
        return byte == 1

    def text(self) -> str:
        try:
            return self.take(self.count()).decode()
        except UnicodeDecodeError as error:
            raise Damage("a text is not UTF-8") from error

    def choice(self, choices: list[T]) -> T:
        place = self.count()
        if place >= len(choices):
            raise Damage(f"there is no choice {place} among {len(choices)}")
        return choices[place]

    def optional(self, read: Callable[[], T]) -> T | None:
        return read() if self.flag() else None

    def items(self, read: Callable[[], T]) -> list[T]:
        return [read() for _ in range(self.count())]


class Position(NamedTuple):
    segment: int
    offset: int
    next_sequence: int
    chain: int


class Scope(NamedTuple):
    run_id: str
    task_id: str | None
    attempt: int | None


class Actor(NamedTuple):
    kind: str
    name: str


@dataclass(frozen=True)
class Record:
    sequence: int
    time: int
    kind: int
    version: int
    flags: int
    turn_id: str | None
    scope: Scope | None
    actor: Actor | None
    inherited: bool
    batch_key: tuple[str, int] | None
    payload: bytes


@dataclass
class Log:
    records: list[Record] = field(default_factory=list)
    digest: bytes = bytes(32)
    positions: set[Position] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    """What is amiss but loses nothing: a torn tail, a bad snapshot, one bad copy of a header."""

    def anchor(self) -> str:
        return f"{len(self.records) - 1}:{self.digest.hex()}"

    def add(self, values: Values) -> None:
        """Takes the next record off a frame."""
        sequence = len(self.records)
        header = values.take(RECORD_HEADER.size)
        kind, version, flags, time, length = RECORD_HEADER.unpack(header)
        if flags & ~(IGNORABLE | ERASED):
            raise NewerRelease(f"record {sequence} has the flags {flags:#x}")
        stored = values.take(length)
        body = Values(stored)
        if flags & ERASED:
            record_hash = body.take(32)
        else:
            record_hash = hashlib.sha256(sequence.to_bytes(8, "little") + header + stored).digest()
        self.digest = hashlib.sha256(self.digest + record_hash).digest()

        turn_id = body.optional(body.text)
        scope = body.optional(lambda: Scope(body.text(), body.optional(body.text), body.optional(body.count)))
        actor = body.optional(lambda: Actor(body.choice(["user", "agent", "system"]), body.text()))
        inherited = body.flag()
        batch_key = body.optional(lambda: (body.text(), body.count()))
        payload = body.take(body.left())
        self.records.append(
            Record(sequence, time, kind, version, flags, turn_id, scope, actor, inherited, batch_key, payload)
        )


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError as error:
        raise Damage(f"{path.name} is missing") from error


def block_fields(block: bytes, magic: bytes) -> bytes | None:
    """The block's own fields, or None if it is bad."""
    if len(block) < 16 or zlib.crc32(block[:-4]).to_bytes(4, "little") != block[-4:] or block[:8] != magic:
        return None
    if struct.unpack_from("<HH", block, 8) != (1, 0):
        raise NewerRelease(f"a {magic.decode()} block has an unknown version or flag")
    return block[12:-4]


class Frame(NamedTuple):
    magic: bytes
    length: int
    first_sequence: int
    record_count: int
    synced_offset: int
    previous: int
    records_checksum: int
    checksum: int


class Segment:
    def __init__(self, folder: Path, first_sequence: int) -> None:
        self.name = f"{first_sequence:020}.seg"
        self.data = read_file(folder / self.name)
        copies = self.data[:SEGMENT_HEADER_SIZE], self.data[SEGMENT_HEADER_SIZE:FIRST_FRAME_OFFSET]
        fields = block_fields(copies[0], b"SLOGSEGM") or block_fields(copies[1], b"SLOGSEGM")
        if fields is None or len(self.data) < FIRST_FRAME_OFFSET:
            raise Damage(f"{self.name} has no good header")
        stored_sequence, self.salt, chain = SEGMENT_FIELDS.unpack(fields)
        if stored_sequence != first_sequence:
            raise Damage(f"{self.name} says that it starts at {stored_sequence}")
        self.start = Position(first_sequence, FIRST_FRAME_OFFSET, first_sequence, chain)
        self.copies_agree = copies[0] == copies[1]

    def frame_at(self, offset: int) -> Frame | None:
        """The frame header there, if its magic and checksum are good."""
        header = self.data[offset : offset + FRAME_HEADER.size]
        if len(header) < FRAME_HEADER.size:
            return None
        frame = Frame(*FRAME_HEADER.unpack(header))
        checksum = zlib.crc32(offset.to_bytes(8, "little") + header[:-4]) ^ self.salt
        return frame if (frame.magic, frame.checksum) == (FRAME_MAGIC, checksum) else None

    def read_into(self, log: Log) -> Position:
        """Adds the records of every frame that follows, and returns the position after the last."""
        at = self.start
        log.positions.add(at)
        while frame := self.frame_at(at.offset):
            if frame.length > MAX_FRAME_LENGTH or frame.record_count == 0 or frame.synced_offset > at.offset:
                raise Damage(f"{self.name}: the frame at {at.offset} breaks the rules")
            start = at.offset + FRAME_HEADER.size
            records = self.data[start : start + frame.length]
            intact = len(records) == frame.length and zlib.crc32(records) ^ self.salt == frame.records_checksum
            if not intact or (frame.first_sequence, frame.previous) != (at.next_sequence, at.chain):
                break
            values = Values(records)
            for _ in range(frame.record_count):
                log.add(values)
            if values.left():
                raise Damage(f"{self.name}: the records do not fill the frame at {at.offset}")
            at = Position(at.segment, start + frame.length, at.next_sequence + frame.record_count, frame.checksum)
            log.positions.add(at)
        return at

    def vouches_for(self, offset: int) -> bool:
        """Whether a later frame says that the bytes there had been synced."""
        found = re.compile(FRAME_MAGIC).finditer(self.data, offset + 1)
        frames = (self.frame_at(magic.start()) for magic in found)
        return any(frame and frame.synced_offset > offset for frame in frames)


def read_log(folder: Path) -> Log:
    """Reads a log that no writer has open. Beside a writer, damage would have to be confirmed by a second pass."""
    fields = block_fields(read_file(folder / "head"), b"SLOGHEAD")
    if fields is None or len(fields) != POSITION.size:
        raise Damage("the head is bad")
    head = Position(*POSITION.unpack(fields))
    last = max((int(path.stem) for path in folder.glob("[0-9]" * 20 + ".seg")), default=0)

    log = Log()
    end = Position(segment=0, offset=FIRST_FRAME_OFFSET, next_sequence=0, chain=0)
    while True:
        segment = Segment(folder, end.next_sequence)
        if segment.start.chain != end.chain:
            raise Damage(f"the chain breaks before {segment.name}")
        if not segment.copies_agree:
            log.notes.append(f"one header of {segment.name} is bad")
        end = segment.read_into(log)
        if end.segment >= last:
            break
        if end.offset != len(segment.data) or end.next_sequence == end.segment:
            raise Damage(f"{segment.name} is sealed, but has no good frame at {end.offset}")

    if head not in log.positions:
        raise Damage(f"the log does not pass through its head: it ends in {segment.name} at {end.offset}")
    if segment.vouches_for(end.offset):
        raise Damage(f"{segment.name} has bad bytes at {end.offset} that had been synced")
    if any(segment.data[end.offset :]):
        log.notes.append(f"{segment.name} has a torn tail at {end.offset}")
    log.notes += [f"{path.name} is unusable" for path in sorted(folder.glob("*.snap")) if not snapshot_fits(path, log)]
    return log


def snapshot_fits(path: Path, log: Log) -> bool:
    try:
        fields = block_fields(path.read_bytes(), b"SLOGSNAP") or b""
    except NewerRelease:
        return False
    return len(fields) >= POSITION.size and Position(*POSITION.unpack_from(fields)) in log.positions


def check_artifacts(folder: Path, log: Log) -> None:
    artifacts: dict[str, Path] = {}
    for record in log.records:
        payload = Values(record.payload)
        if record.kind in (ARTIFACT_SAVED, ARTIFACTS_PURGED) and record.version != 1:
            raise NewerRelease(f"record {record.sequence} has version {record.version}")
        if record.kind == ARTIFACT_SAVED:
            ref, kind = payload.text(), payload.choice(["blob", "log"])
            sha256 = payload.take(32).hex() if payload.flag() else "of no hash"
            artifacts[ref] = folder / (f"blobs/{sha256}" if kind == "blob" else f"logs/{record.sequence:020}.log")
        elif record.kind == ARTIFACTS_PURGED:
            for ref in payload.items(payload.text):
                artifacts.pop(ref, None)

    for ref, path in artifacts.items():
        if path.parent.name == "blobs":
            if not path.exists() and path.with_suffix(".absent").exists():
                continue
            if hashlib.sha256(read_file(path)).hexdigest() != path.name:
                raise Damage(f"the blob {ref!r} does not match its hash")
        elif path.exists():
            check_background_log(path)


def check_background_log(path: Path) -> None:
    def count(header: bytes) -> int | None:
        size, _, checksum = BACKGROUND_HEADER.unpack(header)
        return int(size) if zlib.crc32(header[:-4]) == checksum else None

    data = path.read_bytes()
    values = Values(data)
    size = count(values.take(BACKGROUND_HEADER.size))
    spare = count(data[-BACKGROUND_HEADER.size :])
    if spare != values.left() - BACKGROUND_HEADER.size if size is None else size > values.left():
        raise Damage(f"the background log {path.name} is bad")


def session_id(folder_name: str) -> str | None:
    """The id of the session in a folder of that name, if the name is a session's."""
    name = folder_name.partition("~")[0]
    capitals = sum(1 << place for place, letter in enumerate(name) if letter.isupper())
    valid = re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}", name)
    return name if valid and folder_name == (f"{name}~{capitals:x}" if capitals else name) else None


def log_folders(store: Path) -> Iterator[tuple[str, Path]]:
    """Every log, named `session <id>`, `mail <id>`, `route <hash>` or `store`."""
    for folder in sorted(store.glob("sessions/*/")):
        if name := session_id(folder.name):
            yield f"session {name}", folder
            if (folder / "mail").is_dir():
                yield f"mail {name}", folder / "mail"
    for folder in sorted(store.glob("routes/" + "[0-9a-f]" * 32)):
        yield f"route {folder.name}", folder
    if (store / "store").is_dir():
        yield "store", store / "store"


def read_store(store: Path) -> dict[str, Log]:
    logs: dict[str, Log] = {}
    for name, folder in log_folders(store):
        try:
            logs[name] = read_log(folder)
            check_artifacts(folder, logs[name])
        except (Damage, NewerRelease) as error:
            raise type(error)(f"{name}: {error}") from error
    return logs


def main(arguments: list[str]) -> str | None:
    if len(arguments) != 1 or not Path(arguments[0]).is_dir():
        return "usage: reader.py STORE_FOLDER"
    try:
        logs = read_store(Path(arguments[0]))
    except (Damage, NewerRelease, OSError) as error:
        return f"{type(error).__name__}: {error}"
    for name, log in logs.items():
        print(name)
        for record in log.records:
            print(
                f"  {record.sequence} time={record.time} kind={record.kind} version={record.version}"
                f" flags={record.flags} turn={record.turn_id!r} scope={record.scope} actor={record.actor}"
                f" payload={len(record.payload)}"
            )
        for note in log.notes:
            print(f"  note: {note}")
        print(f"  digest {log.anchor()}")
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
