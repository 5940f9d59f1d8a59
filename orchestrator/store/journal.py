"""The append-only journal: one JSON line a record. Everything else in a sweep's folder derives from it."""

import json
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter

from orchestrator.model.errors import InputError
from orchestrator.model.journal import FORMAT_VERSION, Damage, Line, Start
from orchestrator.store.migrations import migrated
from orchestrator.store.secrets import public_address, public_override

_CURRENT = b'{"format":%d,' % FORMAT_VERSION


@cache
def _lines() -> TypeAdapter[Line]:
    return TypeAdapter(Annotated[Line, Field(discriminator="line")])


def read_journal(path: Path, offset: int = 0) -> Iterator[tuple[Line | Damage, int]]:
    """Each whole line with the offset after it. A last line that was cut off is not yet a record."""
    with path.open("rb") as file:
        file.seek(offset)
        for raw in file:
            if not raw.endswith(b"\n"):
                return
            try:
                line: Line | Damage = _parsed(raw, path)
            except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
                line = Damage(offset)
            offset += len(raw)
            yield line, offset


def _parsed(raw: bytes, path: Path) -> Line:
    if raw.startswith(_CURRENT):
        return _lines().validate_json(raw)
    line = json.loads(raw)
    if (version := line.get("format", 1)) > FORMAT_VERSION:
        if line.get("line") != "start":  # A release begins its part of a journal with a start.
            raise ValueError
        raise InputError(f"{path} has format {version}, from a newer cachesweep. Upgrade to open it.")
    return _without_credentials(_lines().validate_python(migrated(line)))


def _without_credentials(line: Line) -> Line:
    if not isinstance(line, Start):
        return line
    uri = line.sweep.tracking["uri"]
    tracking = line.sweep.tracking | {"uri": uri and public_address(uri)}
    overrides = tuple(map(public_override, line.sweep.overrides))
    return line.model_copy(
        update={"sweep": line.sweep.model_copy(update={"tracking": tracking, "overrides": overrides})}
    )


class JournalWriter:
    """Appends lines to a journal, after cutting off whatever follows its first `whole_bytes`."""

    def __init__(self, path: Path, whole_bytes: int) -> None:
        self._fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o666)
        os.ftruncate(self._fd, whole_bytes)
        self.size = whole_bytes

    def append(self, line: Line) -> Line:
        """Returns the line as stored. All of it is on disk afterwards, or none."""
        line = _without_credentials(line)
        data = memoryview(line.model_dump_json().encode() + b"\n")
        size = self.size + len(data)
        try:
            while data:
                data = data[os.write(self._fd, data) :]
            os.fdatasync(self._fd)
        except BaseException:
            os.ftruncate(self._fd, self.size)
            raise
        self.size = size
        return line

    def close(self) -> None:
        os.close(self._fd)
