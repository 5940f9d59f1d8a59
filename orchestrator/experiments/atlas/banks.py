"""Shared memory's banks."""

from functools import cached_property

from orchestrator.experiments.atlas.evidence import (
    CYCLES,
    HOPS,
    SHARED_LOADS,
    curve,
    cycles_of,
    ratio,
)
from orchestrator.experiments.atlas.probe_rows import ProbeRows, UnknownError
from orchestrator.model.atlas import CounterCheck, Figure, Plot
from orchestrator.model.probe import Probe
from orchestrator.model.rows import Row

_LANES = 32
_BANK_SPACINGS = (4, 8, 16, 32, 64, 128, 256, 512)


class Banks:
    """Finds the layout of shared memory's banks from a warp's load, with its lanes ever further apart."""

    def __init__(self, probe_rows: ProbeRows) -> None:
        self._probe_rows = probe_rows

    @cached_property
    def _all_rows(self) -> list[Row]:
        return self._probe_rows.rows(Probe.of("banks", spacing=each) for each in _BANK_SPACINGS)

    @property
    def _plot(self) -> Plot:
        lines = {CYCLES: curve(self._all_rows, "spacing")}
        return Plot("shared_banks", "Shared: a warp's load", "spacing of lanes, bytes", lines)

    @cached_property
    def _rows(self) -> list[Row]:
        """Up to the first spacing at which all lanes meet in one bank."""
        rows = self._all_rows
        free, *_, worst = cycles_of(rows)

        def error(row_bytes: int) -> float:
            """Against conflicts that double with the spacing, until all lanes meet."""
            ways = (max(1, _LANES * min(1, row["spacing"] / row_bytes)) for row in rows)
            wanted = (free + (worst - free) * (each - 1) / (_LANES - 1) for each in ways)
            return float(max(abs(one - other) for one, other in zip(cycles_of(rows), wanted, strict=True)))

        row_bytes = min(_BANK_SPACINGS[1:-1], key=error)
        if error(row_bytes) >= 0.1 * (worst - free):
            raise UnknownError("Latency does not rise with the spacing of a warp's lanes and then stay.")
        return [row for row in rows if row["spacing"] <= row_bytes]

    def _counted(self) -> CounterCheck | None:
        before, worst = (ratio(row, SHARED_LOADS, HOPS) for row in self._rows[-2:])
        if before is None or worst is None:
            return None
        return CounterCheck(
            round(worst) == _LANES > round(before),
            f"A load takes {worst:.0f} wavefronts there, and {before:.0f} at half that spacing.",
        )

    def row_bytes(self) -> Figure:
        """The width of all banks together."""
        size = self._rows[-1]["spacing"]
        method = "The spacing at which all of a warp's lanes meet in one bank, which is the width of all banks."
        return Figure(size, method, size, size, counted=self._counted(), plot=self._plot)

    def conflict_cycles(self) -> Figure:
        """What each further lane in one bank adds to a load."""
        free, *_, half, worst = cycles_of([self._rows[0], *self._rows])
        whole, upper = round((worst - free) / (_LANES - 1), 2), round((worst - half) / (_LANES / 2), 2)
        method = "What each further lane in a bank adds to a load."
        return Figure(whole, method, min(whole, upper), max(whole, upper), counted=self._counted(), plot=self._plot)
