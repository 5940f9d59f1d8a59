"""Writes results.parquet and reads a stored sweep back."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator import __version__
from orchestrator.model.journal import Start
from orchestrator.model.record import Record
from orchestrator.store.folder import SweepFolder
from orchestrator.store.history import History
from orchestrator.store.journal import read_journal
from orchestrator.store.table import ResultsTable

_KEY = b"cachesweep"


def table_from_journal(folder: SweepFolder, start: Start) -> ResultsTable:
    table = ResultsTable(start)
    for line, _ in read_journal(folder.journal):
        table.add(line)
    return table


def write_results(folder: SweepFolder, history: History, table: pa.Table) -> Record:
    about = {"version": __version__, "journal_bytes": history.size, "remaining": history.remaining}
    metadata = json.dumps(about | {"start": history.start.model_dump(mode="json")})
    sink = pa.BufferOutputStream()
    pq.write_table(table.replace_schema_metadata({_KEY: metadata}), sink, compression="zstd")
    folder.write(folder.results, memoryview(sink.getvalue()))
    return _record(history.start, history.remaining, table)


def read_record(folder: SweepFolder, refresh: bool = False) -> Record:
    """From results.parquet while that is current, else from the journal. `refresh` then rewrites it."""
    try:
        with folder.results.open("rb") as file:
            table = pq.ParquetFile(file).read()
        about = json.loads(table.schema.metadata[_KEY])
        if (about["version"], about["journal_bytes"]) == (__version__, folder.journal.stat().st_size):
            return _record(Start.model_validate(about["start"]), about["remaining"], table)
    except (OSError, ValueError, KeyError, TypeError):
        pass
    history = History.of(folder)
    table = table_from_journal(folder, history.start).table()
    return write_results(folder, history, table) if refresh else _record(history.start, history.remaining, table)


def _record(start: Start, remaining: int | None, table: pa.Table) -> Record:
    # Nullable, so that a missing footprint or GPU does not turn its column into floats.
    frame = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}.get)
    return Record(start.id, start.source, start.sweep, start.nodes, start.at_ms, remaining, frame)
