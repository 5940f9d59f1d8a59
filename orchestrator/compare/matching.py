"""Pairs the curves of one sweep with those of another, by axes and hardware and never by id."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from orchestrator.analysis.selection import Place, grouped, place_of, rows_in, setting_axes, setting_of
from orchestrator.compare.costs import with_programs_summed
from orchestrator.model.record import Record
from orchestrator.model.rows import Row


class Match(NamedTuple):
    """A curve of the candidate, and the baseline's rows to compare it with."""

    before: Sequence[Row]  # Empty where the baseline has nothing like it. It may pool several GPUs.
    after: Sequence[Row]


class SettingMatches(NamedTuple):
    """The curves of both sweeps that have one setting of the axes."""

    before: Sequence[Row]  # All that the baseline has of it.
    matches: list[Match]  # One for each place where the candidate has it.


def match_settings(baseline: Record, candidate: Record) -> Iterator[SettingMatches]:
    """Pairs the curves of every setting that either sweep has."""
    # A parameter that only one side has, as after a workload gained one, cannot tell points apart.
    axes = (*(axis for axis in setting_axes(candidate) if axis in setting_axes(baseline)), "kernel")
    old, new = _placed_rows(baseline), _placed_rows(candidate)
    across_models = _are_different_models(old, new)
    old_settings, new_settings = (grouped(rows, lambda row: setting_of(row, axes)) for rows in (old, new))
    for setting in new_settings | old_settings:
        earlier, matches = old_settings.get(setting, []), []
        at_place = grouped(earlier, lambda row: (row["gpu_model"], place_of(row)))
        on_hardware = grouped(earlier, lambda row: (row["gpu_model"], row["link"]))
        for (model, link, place), curve in grouped(new_settings.get(setting, []), site_of).items():
            # The same GPUs come first even if their link changed, since a link that lost lanes is a regression.
            same = at_place.get((model, place)) if place else None
            alike = same or on_hardware.get((model, link))
            matches.append(Match(alike or _only_stand_in(on_hardware, None if across_models else model, link), curve))
        yield SettingMatches(earlier, matches)


def _are_different_models(old: Sequence[Row], new: Sequence[Row]) -> bool:
    """Whether the baseline has one model and the candidate only others, which can mean just one comparison."""
    models = {row["gpu_model"] for row in old}
    return len(models) == 1 and not any(row["gpu_model"] in models for row in new)


def _placed_rows(record: Record) -> list[Row]:
    return with_programs_summed(row for row in rows_in(record) if row["gpu_model"])


def site_of(row: Row) -> tuple[str, str | None, Place | None]:
    """What a row ran on: the model, the kind of link, and the very GPU or pair where its topology names one."""
    return row["gpu_model"], row["link"], place_of(row)


def _only_stand_in(on_hardware: dict[Any, list[Row]], model: str | None, link: str | None) -> list[Row]:
    """The baseline's rows over the same family of link, NVLink or PCIe, if it has just one kind of that family."""
    found = [
        rows
        for (old_model, old_link), rows in on_hardware.items()
        if model in (None, old_model) and _family(old_link) == _family(link)
    ]
    return found[0] if len(found) == 1 else []


def _family(link: str | None) -> bool | None:
    return None if link is None else link.startswith("NV")
