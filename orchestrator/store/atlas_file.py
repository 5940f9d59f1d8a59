"""atlas.json, and the reference atlases that come with the package."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from orchestrator.model.atlas import PARTS, Atlas, Figure
from orchestrator.model.errors import InputError

REFERENCES = Path(__file__).with_name("reference_atlases")
_MOST_BYTES = 2**26


def reference_atlases() -> dict[str, Path]:
    """The files of the atlases that come with the package, by name."""
    return {file.stem: file for file in sorted(REFERENCES.glob("*.json"))}


def plot_file(atlas_number: int, name: str) -> str:
    """The path of an atlas's plot, within a sweep's folder."""
    return f"plots/atlas{atlas_number + 1 if atlas_number else ''}_{name}.svg"


def atlas_json(atlases: Sequence[Atlas]) -> str:
    """The text of atlas.json."""
    content = {
        atlas.name: {
            part: {name: figure.value for name, figure in figures.items()}
            | {"source": atlas.source, "measured_on": atlas.measured_on}
            | {"evidence": {name: _evidence(figure, number) for name, figure in figures.items()}}
            for part, figures in atlas.parts.items()
        }
        for number, atlas in enumerate(atlases)
    }
    return json.dumps(content, indent=1, allow_nan=False) + "\n"


def _evidence(figure: Figure, atlas_number: int) -> dict[str, object]:
    if figure.value is None:
        return {"reason": figure.reason, "applies": figure.applies, "low": figure.low}
    spread = (
        {"low": figure.low, "high": figure.high} if figure.within_pct is None else {"within_pct": figure.within_pct}
    )
    return spread | {
        "method": figure.method,
        "confirmed": figure.counted and figure.counted.agrees,
        "counters": figure.counted and figure.counted.words,
        "plot": figure.plot and plot_file(atlas_number, figure.plot.name),
    }


def read_atlases(path: Path) -> list[Atlas]:
    """The atlases of an atlas.json, without their plots."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path} is larger than the limit of 64 MiB for an atlas.")
        # `int` refuses NaN and Infinity.
        first, *others = json.loads(path.read_bytes(), parse_constant=int).items()
        return [_atlas(name, parts) for name, parts in (first, *others)]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not JSON: {error}.") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{path} is not an atlas.json, as experiment=atlas writes it.") from None


def _atlas(name: str, parts: Mapping[str, Mapping[str, Any]]) -> Atlas:
    first = parts["l1"]
    figures = {
        part: {figure: _figure(own[figure], evidence) for figure, evidence in own["evidence"].items()}
        for part, own in parts.items()
        if part in PARTS
    }
    return TypeAdapter(Atlas).validate_python(
        {"name": name, "source": first["source"], "measured_on": first["measured_on"], "parts": figures}
    )


def _figure(value: object, evidence: Mapping[str, Any]) -> dict[str, object]:
    kept = {
        key: evidence[key] for key in ("method", "low", "high", "within_pct", "reason", "applies") if key in evidence
    }
    counted = evidence.get("counters") and {"agrees": evidence["confirmed"], "words": evidence["counters"]}
    return kept | {"value": value, "counted": counted or None}
