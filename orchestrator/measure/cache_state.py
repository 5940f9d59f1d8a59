"""The one routine that sets up the caches, for the timer and for every pass of every profiler."""

from dataclasses import dataclass, replace

from orchestrator.gpu.workspace import Workspace
from orchestrator.model.operation import Operation


@dataclass(frozen=True, eq=False)
class CacheState:
    """An operation, and the state in which its runs find the caches."""

    operation: Operation
    workspace: Workspace
    priming: int = 0  # Runs after the warm-up. The timer finds how many it takes to settle.

    @property
    def is_cold(self) -> bool:
        """Whether L2 is flushed before every run, which is `cache_control=all`."""
        return self.operation.point.curve.cache_control == "all"

    def establish(self) -> None:
        """Resets the buffers and flushes L2, then for a warm state primes it. What ran before has no effect."""
        self.operation.reset()
        self._flush()
        self.operation.lead_in()
        if not self.is_cold:
            self.operation.warm_up()
            self.restore()
            for _ in range(self.priming):
                self.operation.run()
                self.restore()

    def restore(self) -> None:
        """Gets ready for the next run of a series. A cold state is flushed again; a warm one is as a run left it."""
        self.operation.rewind()
        if self.is_cold:
            self._flush()
        self.operation.lead_in()

    def relocated(self, offset: int) -> "CacheState | None":
        """The same state with the buffers `offset` bytes further up, or None where they cannot move."""
        moved = self.operation.relocated(offset)
        return replace(self, operation=moved) if moved else None

    def _flush(self) -> None:
        self.workspace.flush()
        self.workspace.has_pinned_lines = self.operation.pins_lines
