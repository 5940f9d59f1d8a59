"""Writes a running sweep down: the journal first, then whatever follows from it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from orchestrator import experiments
from orchestrator.analysis.rows import rows_of
from orchestrator.app.interrupts import uninterrupted
from orchestrator.model.hardware import Site
from orchestrator.model.journal import End, Entry, Line, Start, now_ms
from orchestrator.model.outcome import BatchResult, Outcome
from orchestrator.model.record import Record
from orchestrator.model.rows import Row
from orchestrator.model.work import Point
from orchestrator.planning.planner import Skip
from orchestrator.store.folder import SweepFolder
from orchestrator.store.history import History
from orchestrator.store.journal import JournalWriter, read_journal

if TYPE_CHECKING:
    from orchestrator.app.report import Review
    from orchestrator.store.table import ResultsTable

_SKIPS_AN_ENTRY = 2000


class Recorder:
    """Appends a sweep's outcomes to its journal, and calls `on_line` after each line.

    It also keeps what refinement needs, and builds the results table in the background.
    """

    def __init__(self, folder: SweepFolder, history: History, start: Start, on_line: Callable[[], None]) -> None:
        self.folder, self.history, self._on_line = folder, history, on_line
        # What a point cost, by curve and footprint, and where each curve ran: refinement goes by these.
        self.costs: dict[str, dict[int, float]] = defaultdict(dict)
        self.gpu_of_curve: dict[str, str] = {}
        self.rows_by_gpu: dict[str, list[Row]] = defaultdict(list)  # Only for an experiment that searches.
        self._start, self._refines = start, start.sweep.refine
        self._searches = self._refines and experiments.having("search", start.sweep.questions) is not None
        with folder.writing():
            self._journal = JournalWriter(folder.journal, history.size)
        self._append(start)
        self._offset = 0
        self._table: ResultsTable | None = None
        # Imports pandas and builds rows while the main thread waits for the GPUs.
        self._background = ThreadPoolExecutor(1)
        for line, _ in read_journal(folder.journal) if self._refines else ():
            if isinstance(line, Entry):
                self._keep_for_refinement(line)
        for rows in self.rows_by_gpu.values():  # Each start plans afresh.
            rows[:] = (row for row in rows if row["status"] != "skipped")

    def start_tabulating(self) -> None:
        """Begins the results table. Call it once Ray is up, whose start would share the interpreter with it."""
        self._background.submit(self._tabulate)

    def skip(self, skips: Iterable[Skip]) -> None:
        """Records the points that the plan skips, but for those that an earlier start ran."""
        by_site: dict[int, list[Skip]] = defaultdict(list)
        for skip in skips:
            if not self.history.has_run(skip.point.id):
                by_site[id(skip.site)].append(skip)
        for alike in by_site.values():
            for at in range(0, len(alike), _SKIPS_AN_ENTRY):
                part = alike[at : at + _SKIPS_AN_ENTRY]
                outcomes = [Outcome.of(skip.point, "skipped", skip.reason) for skip in part]
                self.deliver(part[0].site, [skip.point for skip in part], BatchResult(outcomes))

    def deliver(self, site: Site | None, points: Sequence[Point], result: BatchResult) -> None:
        """Records one batch's outcomes and profiler files."""
        for name, content in result.artifacts.items():
            self.folder.write(self.folder.profiles / name, content)
        curves = tuple({point.curve.id: point.curve for point in points}.values())
        entry = Entry(
            at_ms=now_ms(),
            site=site,
            curves=curves,
            outcomes=tuple(result.outcomes),
            ceilings=result.ceilings,
            vitals=result.vitals,
        )
        self._append(entry)
        if self._refines:
            self._keep_for_refinement(entry)
        self._background.submit(self._tabulate)

    def end(self, remaining: int) -> "Future[tuple[Record, Review]]":
        """Writes the last line. The results and the report follow in the background."""
        self._append(End(at_ms=now_ms(), remaining=remaining, damaged_lines=len(self.history.damaged_at)))
        return self._background.submit(self._review)

    def close(self) -> None:
        """Closes the journal, and drops background work that has not begun."""
        self._background.shutdown(cancel_futures=True)
        self._journal.close()

    def _review(self) -> "tuple[Record, Review]":
        from orchestrator.app.report import write_report
        from orchestrator.store.results import write_results

        record = write_results(self.folder, self.history, self._tabulate().table())
        return record, write_report(self.folder, record)

    def _append(self, line: Line) -> None:
        # A line is never on disk without being counted.
        with uninterrupted(), self.folder.writing():
            written = self._journal.append(line)
            self.history.add(written, self._journal.size)
        self._on_line()

    def _keep_for_refinement(self, entry: Entry) -> None:
        if self._searches and entry.site:
            self.rows_by_gpu[entry.site.gpu.uuid] += rows_of(self._start, entry)
        for outcome in entry.outcomes:
            if entry.site and outcome.timing and outcome.footprint:
                per_byte = outcome.timing.time_ns / outcome.bytes_moved if outcome.bytes_moved else None
                if cost := outcome.timing.latency_cycles or per_byte:
                    self.costs[outcome.curve][outcome.footprint] = cost
                    self.gpu_of_curve.setdefault(outcome.curve, entry.site.gpu.uuid)

    def _tabulate(self) -> "ResultsTable":
        """From the journal, not from memory, so that the table holds exactly what the journal does."""
        import orchestrator.app.report  # noqa: F401
        from orchestrator.store.table import ResultsTable

        self._table = self._table or ResultsTable(self.history.start)
        for line, offset in read_journal(self.folder.journal, self._offset):
            self._table.add(line)
            self._offset = offset
        return self._table
