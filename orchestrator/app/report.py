"""Works out a stored sweep's findings and writes what people read."""

from dataclasses import dataclass

from orchestrator.model.finding import Finding
from orchestrator.model.record import Record
from orchestrator.store.folder import SweepFolder


@dataclass(frozen=True)
class Review:
    findings: list[Finding]


def write_report(folder: SweepFolder, record: Record) -> Review:
    return Review([])
