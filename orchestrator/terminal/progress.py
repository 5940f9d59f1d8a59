"""What a sweep prints while it runs."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from orchestrator.model.hardware import Node
from orchestrator.report.provenance import describe_hardware, recorded_notice
from orchestrator.store.folder import SweepFolder
from orchestrator.terminal.console import plain_console

_LOG_EVERY_S = 30


class ProgressView:
    """The terminal's Observer: a bar, or in a pipe a line every 30 s. It writes the sweep's path to `path_file`."""

    def __init__(self, path_file: Path | None) -> None:
        self._path_file, self._out = path_file, plain_console()
        self._status = plain_console(stderr=True)
        columns = (
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("points"),
            TimeRemainingColumn(),
            TextColumn("left"),
        )
        self._bar = Progress(
            *columns, console=self._status, transient=True, speed_estimate_period=300, redirect_stdout=False
        )
        self._task = self._bar.add_task("", total=0)
        self._logged = time.monotonic()
        self._folder: SweepFolder | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
        if error is KeyboardInterrupt and self._folder:
            self.tell(f"Stopped. To finish: {self._folder.resume_command}")

    def began(self, folder: SweepFolder, nodes: Sequence[Node]) -> None:
        """Says which sweep has begun, and on what."""
        self._folder = folder
        if self._path_file:
            try:
                self._path_file.write_text(str(folder.path), encoding="utf-8")
            except OSError as error:
                self.tell(f"--path-file: cannot write {self._path_file} ({error.strerror}).")
        if nodes[0].source == "recorded":
            self._out.print(recorded_notice(nodes), style="bold yellow", soft_wrap=True)
        self._out.print(f"Sweep {folder.path.name}: {describe_hardware(nodes)}", soft_wrap=True)

    def planned(self, points: int) -> None:
        """Sets the bar's end to that many points from here."""
        self._bar.update(self._task, total=self._bar.tasks[0].completed + points)
        if self._status.is_terminal:
            self._bar.start()
            self._bar.advance(self._task, 0)  # The first sample, from which time left is worked out.

    def advanced(self, points: int) -> None:
        """Moves the bar on by that many points."""
        self._bar.advance(self._task, points)
        if not self._status.is_terminal and time.monotonic() - self._logged > _LOG_EVERY_S:
            task, self._logged = self._bar.tasks[0], time.monotonic()
            left = f", about {task.time_remaining:.0f} s left" if task.time_remaining else ""
            self.tell(f"{task.completed:,.0f} of {task.total:,.0f} points{left}")

    def tell(self, message: str) -> None:
        """Prints a message above the bar, on standard error. Any thread may call it."""
        self._status.print(message, soft_wrap=True)
