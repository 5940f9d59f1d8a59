"""Writes results.parquet and reads a stored sweep back."""

import contextlib
import json
from collections.abc import Collection, Iterable

import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator import __version__
from orchestrator.model.journal import Start
from orchestrator.model.record import Record
from orchestrator.store.folder import SweepFolder
from orchestrator.store.footer import Footer, current_footer
from orchestrator.store.history import History
from orchestrator.store.journal import read_journal
from orchestrator.store.table import CEILINGS_KEY, ResultsTable

_CELLS_AT_ONCE = 1_000_000


def write_results(folder: SweepFolder, history: History, table: pa.Table) -> Record:
    """Stores the table that `ResultsTable` made of this history."""
    footer = _footer_of(history, table)
    _write(folder, footer, table)
    return _record(footer, [table])


def read_record(folder: SweepFolder, refresh: bool = False, only: Collection[str] | None = None) -> Record:
    """From results.parquet while that is current, else from the journal. `refresh` then rewrites it.

    `only` names the columns to keep, besides the workloads' parameters.
    """
    with contextlib.suppress(OSError, ValueError), folder.results.open("rb") as file:
        if footer := _usable_footer(folder, stored := pq.ParquetFile(file)):
            return _record(footer, _columns(stored, _kept(stored.schema_arrow.names, footer.start, only)))
    footer, table = _from_journal(folder)
    if refresh:
        _write(folder, footer, table)
    return _record(footer, [table.select(_kept(table.column_names, footer.start, only))])


def read_table(folder: SweepFolder) -> tuple[Footer, pa.Table]:
    """As `read_record`, but without pandas."""
    with contextlib.suppress(OSError, ValueError), folder.results.open("rb") as file:
        if footer := _usable_footer(folder, stored := pq.ParquetFile(file)):
            return footer, stored.read().replace_schema_metadata()
    footer, table = _from_journal(folder)
    return footer, table.replace_schema_metadata()


def _usable_footer(folder: SweepFolder, stored: pq.ParquetFile) -> Footer | None:
    """Another release may have other columns and checks."""
    footer = current_footer(folder, stored)
    return footer if footer and footer.version == __version__ else None


def _columns(stored: pq.ParquetFile, names: list[str]) -> Iterable[pa.Table]:
    """A few at a time where there are many rows, and without the metadata, which is 10 MB for a large cluster."""
    step = max(1, _CELLS_AT_ONCE // max(1, stored.metadata.num_rows))
    for at in range(0, len(names), step):
        yield stored.read(names[at : at + step], use_threads=False).replace_schema_metadata()


def _from_journal(folder: SweepFolder) -> tuple[Footer, pa.Table]:
    history = History.of(folder)
    rows = ResultsTable(history.start)
    for line, offset in read_journal(folder.journal):
        if offset <= history.size:  # A running sweep has gone on meanwhile.
            rows.add(line)
    table = rows.table()
    return _footer_of(history, table), table


def _footer_of(history: History, table: pa.Table) -> Footer:
    return Footer.of(history, json.loads(table.schema.metadata[CEILINGS_KEY]))


def _write(folder: SweepFolder, footer: Footer, table: pa.Table) -> None:
    sink = pa.BufferOutputStream()
    pq.write_table(table.replace_schema_metadata(footer.as_metadata()), sink, compression="zstd")
    folder.write(folder.results, memoryview(sink.getvalue()))


def _kept(names: list[str], start: Start, only: Collection[str] | None) -> list[str]:
    parameters = {name for workload in start.sweep.workloads.values() for name in workload.parameters}
    return [name for name in names if only is None or name in only or name in parameters]


def _record(footer: Footer, columns: Iterable[pa.Table]) -> Record:
    """Columns that come a few at a time are never all in memory twice."""
    import pandas as pd

    # Nullable, so that a missing footprint or GPU does not turn its column into floats.
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    frame = pd.concat([part.to_pandas(types_mapper=nullable.get) for part in columns], axis="columns")
    start = footer.start
    rest = footer.damaged_at, footer.most_gpus, footer.ceilings, start.absent, start.baseline
    return Record(start.id, start.source, start.sweep, start.nodes, start.at_ms, footer.remaining, frame, *rest)
