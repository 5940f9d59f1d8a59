"""The questions that a sweep can answer. A module here is an experiment, under its file's name."""

import pkgutil
from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Literal, Protocol, cast

if TYPE_CHECKING:
    from orchestrator.analysis.subject import Subject
    from orchestrator.model.atlas import Survey
    from orchestrator.model.finding import Finding
    from orchestrator.model.hardware import Gpu
    from orchestrator.model.journal import StoredSweep
    from orchestrator.model.probe import Probe
    from orchestrator.model.record import Record
    from orchestrator.model.rows import Row
    from orchestrator.model.verdict import Verdict


class Experiment(Protocol):
    """What each module defines. In place of `answer`, one that passes or fails nodes has `judge`, and one that maps
    a GPU has `survey`. `search` is optional."""

    X_AXIS: str  # The axis that its curves run along.

    def answer(self, subject: "Subject") -> "list[Finding]":
        """At least one finding, with the verdict first."""

    def judge(self, record: "Record") -> "Verdict":
        """Passes or fails each node of the sweep."""

    def survey(self, record: "Record") -> "Survey":
        """An atlas of each GPU that the sweep ran on."""

    def search(self, sweep: "StoredSweep", gpu: "Gpu", rows: "Sequence[Row]") -> "list[Probe]":
        """The points to run next on a GPU, from its rows so far. It takes the place of `refine`'s footprints."""


def names() -> list[str]:
    """The names of all experiments, without importing them."""
    return [module.name for module in pkgutil.iter_modules(__path__)]


def having(step: Literal["judge", "survey", "search"], questions: Iterable[str]) -> Experiment | None:
    """The first of these experiments that defines `step`."""
    return next((each for each in named(questions).values() if hasattr(each, step)), None)


def named(questions: Iterable[str]) -> dict[str, Experiment]:
    """These experiments by name. Unknown names are left out, since a stored sweep can name anything."""
    known = [name for name in questions if name in names()]
    return {name: cast(Experiment, import_module(f"{__name__}.{name}")) for name in known}
