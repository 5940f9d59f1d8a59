"""What results.parquet holds besides its rows: enough to describe a sweep without reading its journal."""

from typing import Self

import pyarrow.parquet as pq

from orchestrator import __version__
from orchestrator.model.base import Frozen
from orchestrator.model.journal import Start
from orchestrator.model.rows import Ceilings
from orchestrator.store.folder import SweepFolder
from orchestrator.store.history import History

_KEY = b"cachesweep"


class Footer(Frozen):
    """A sweep's config, nodes and progress, as of the first `journal_bytes` of its journal."""

    version: str
    journal_bytes: int
    start: Start
    remaining: int | None
    counts: dict[str, int]
    damaged_at: tuple[int, ...]
    most_gpus: int
    ceilings: dict[str, Ceilings] = {}

    @classmethod
    def of(cls, history: History, ceilings: dict[str, Ceilings] | None = None) -> Self:
        """The footer that a journal would have now."""
        return cls(
            version=__version__,
            journal_bytes=history.size,
            start=history.start,
            remaining=history.remaining,
            counts={str(status): count for status, count in history.counts().items()},
            damaged_at=tuple(history.damaged_at),
            most_gpus=history.most_gpus(),
            ceilings=ceilings or {},
        )

    def as_metadata(self) -> dict[bytes, str]:
        """Without the users' sources: the file is uploaded and passed around, and only the journal needs them."""
        sweep = self.start.sweep
        workloads = {name: each.model_copy(update={"definition": {}}) for name, each in sweep.workloads.items()}
        start = self.start.model_copy(update={"sweep": sweep.model_copy(update={"workloads": workloads})})
        return {_KEY: self.model_copy(update={"start": start}).model_dump_json()}


def current_footer(folder: SweepFolder, file: pq.ParquetFile | None = None) -> Footer | None:
    """None where results.parquet is missing, damaged, behind the journal or from a release that wrote it otherwise."""
    try:
        footer = Footer.model_validate_json((file.metadata if file else _metadata_of(folder)).metadata[_KEY])
        return footer if footer.journal_bytes == folder.journal.stat().st_size else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _metadata_of(folder: SweepFolder) -> pq.FileMetaData:
    with folder.results.open("rb") as file:
        return pq.read_metadata(file)
