"""Writes a sweep's results as CSV, JSON or Parquet, for other programs."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from pydantic_core import to_json

from orchestrator.model.errors import InputError
from orchestrator.store.folder import SweepFolder

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_ROWS_AT_ONCE = 5000


def _write_csv(table: pa.Table, sink: BinaryIO) -> None:
    """Text that a spreadsheet would run as a formula gets a `'` in front."""
    columns = [_as_plain_text(each) if pa.types.is_string(each.type) else each for each in table.columns]
    names = _as_plain_text(pa.array(table.column_names)).to_pylist()
    pyarrow.csv.write_csv(pa.table(columns, names), sink)


def _as_plain_text(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, _FORMULA, r"'\1")


def _write_json(table: pa.Table, sink: BinaryIO) -> None:
    """A list of rows, one a line."""
    sink.write(b"[")
    separator = b"\n"
    for batch in table.to_batches(_ROWS_AT_ONCE):
        for row in batch.to_pylist():
            sink.write(separator + to_json(row, inf_nan_mode="null"))
            separator = b",\n"
    sink.write(b"\n]\n")


def _write_parquet(table: pa.Table, sink: BinaryIO) -> None:
    pyarrow.parquet.write_table(table, sink, compression="zstd")


WRITERS: dict[str, Callable[[pa.Table, BinaryIO], None]] = {
    "csv": _write_csv,
    "json": _write_json,
    "parquet": _write_parquet,
}


def export_to_file(table: pa.Table, file: Path, file_format: str) -> None:
    """Replaces the file only once all of it is written, and never one that is part of a sweep."""
    target = file.resolve()
    if (folder := SweepFolder(target.parent)).journal.exists() and target in (folder.journal, *folder.artifacts()):
        raise InputError(f"{file} is part of a sweep. Choose another name.")
    # A device or a pipe, such as /dev/stdout, is written to and not replaced.
    partial = file if file.exists() and not file.is_file() else target.with_name(f".{target.name}.{os.getpid()}")
    try:
        try:
            with partial.open("wb") as sink:
                WRITERS[file_format](table, sink)
            if partial != file:
                partial.replace(target)
        finally:
            if partial != file:
                partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}.") from None
