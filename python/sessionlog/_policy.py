"""Rules for calls, and what a call tells them that it needs."""

import warnings
from dataclasses import dataclass
from typing import Self

from . import _native
from ._wire import Object, Path


class Policy:
    """Rules that allow, ask about and deny tool calls. What no rule covers is asked about."""

    def __init__(self, rules: _native.Policy) -> None:
        """Use `load`, `parse` or `allow_all`."""
        self._rules = rules

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read our TOML, Claude Code's `settings.json` or Codex's `.rules`.

        Each rule of another agent's file that does not carry over is named in a warning.
        """
        rules = _native.Policy.load(path)
        for note in rules.notes():
            warnings.warn(note, stacklevel=2)
        return cls(rules)

    @classmethod
    def parse(cls, toml: str) -> Self:
        """Read our TOML from a string."""
        return cls(_native.Policy.parse(toml))

    @classmethod
    def allow_all(cls) -> Self:
        """Return the policy that has no rules and the mode `full_access`."""
        return cls.parse('mode = "full_access"')


@dataclass(frozen=True)
class Need:
    """Something that a call will touch. Make one with the class methods."""

    _json: Object

    @classmethod
    def command(cls, line: str) -> Self:
        """Need to run a shell's command line."""
        return cls({"command": {"command": line}})

    @classmethod
    def read(cls, path: Path, base: Path = ".") -> Self:
        """Need to read a path. It is resolved from `base`, with links followed."""
        return cls({"path": {"path": _native.resolve_path(path, base), "access": "read"}})

    @classmethod
    def write(cls, path: Path, base: Path = ".") -> Self:
        """Need to write a path. It is resolved from `base`, with links followed."""
        return cls({"path": {"path": _native.resolve_path(path, base), "access": "write"}})

    @classmethod
    def host(cls, name: str) -> Self:
        """Need to reach a host."""
        return cls({"host": name})

    @classmethod
    def tool(cls, name: str) -> Self:
        """Need to use a tool, whatever it touches."""
        return cls({"tool": name})
