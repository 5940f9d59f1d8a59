"""The bundled recording of real sweeps, which stands in for a GPU where there is none."""

import json
import lzma
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from orchestrator.model.base import digest
from orchestrator.model.hardware import Node
from orchestrator.model.outcome import Outcome
from orchestrator.model.work import Curve, Point
from orchestrator.model.workload import Workload
from orchestrator.paths import RECORDING

_NAME = "recorded"


def _curve_key(curve: Curve, fingerprint: str) -> str:
    """A curve's key in the recording. It has the fingerprint, so a changed kernel never gets old numbers."""
    return digest(fingerprint, curve.aperture, curve.cache_control, curve.host_numa, curve.params)


class Recording:
    """The recorded node and its outcomes. A point may have several takes, one for each profiler and counter set."""

    def __init__(self, workloads: dict[str, Workload]) -> None:
        content = json.loads(lzma.decompress(RECORDING.read_bytes()))
        self.node = Node.model_validate(content["node"])
        self.takes: dict[str, dict[str, list[dict[str, Any]]]] = content["takes"]
        self.use(workloads)

    def use(self, workloads: dict[str, Workload]) -> None:
        """Sets the workloads whose points are looked up from now on."""
        self._fingerprints = {name: workload.fingerprint() for name, workload in workloads.items()}

    def _takes_of(self, point: Point) -> list[dict[str, Any]]:
        curve = point.curve
        takes = self.takes.get(_curve_key(curve, self._fingerprints[curve.workload]), {}).get(str(point.footprint), [])
        return [take for take in takes if curve.profiler in ("none", take["profiler"]) or _suits_auto(curve, take)]

    def why_unavailable(self, point: Point) -> str | None:
        """The reason to skip a point that was not recorded, or None for one that was."""
        return None if self._takes_of(point) else "not in the recording, and there is no GPU here to measure it"

    def play(self, point: Point, counters: Sequence[str]) -> Outcome:
        """A point's outcome, from the one take that has the most of `counters`. Takes are never mixed."""
        take = max(
            self._takes_of(point),
            key=lambda take: (
                len(take.get("counters", {}).keys() & set(counters)),
                take["profiler"] == "cupti",
                -len(take.get("counters", {})),
            ),
        )
        if point.curve.profiler == "none":
            timing_only: dict[str, Any] = {"profiler": "none", "counters": {}, "collections": (), "passes": None}
            return Outcome.of(point, **take | timing_only)
        absent = [name for name in counters if name not in take["counters"]]
        warnings = (f"The recording does not have {', '.join(absent)}.",) if absent else ()
        played: dict[str, Any] = {
            "counters": {name: take["counters"].get(name) for name in counters},
            "warnings": (*take.get("warnings", ()), *warnings),
        }
        return Outcome.of(point, **take | played)


def _suits_auto(curve: Curve, take: dict[str, Any]) -> bool:
    return curve.profiler == "auto" and take["profiler"] in ("cupti", "ncu")


def write_recording(path: Path, node: Node, measured: Iterable[tuple[Curve, str, Outcome]], adds: bool = False) -> int:
    """Saves measured outcomes as a recording, without host name or UUID, and gives how many takes are new.

    `measured` gives each outcome with its curve and its workload's fingerprint. `adds` keeps today's takes.
    """
    kept = Recording({}) if adds else None
    takes = kept.takes if kept else {}
    node = kept.node if kept else node
    count = 0
    for curve, fingerprint, outcome in measured:
        take = outcome.model_dump(exclude={"curve", "footprint", "artifact"}, exclude_defaults=True)
        alike = takes.setdefault(_curve_key(curve, fingerprint), {}).setdefault(str(outcome.footprint), [])
        is_new = all(
            (each["profiler"], each.get("counters", {}).keys()) != (outcome.profiler, outcome.counters.keys())
            for each in alike
        )
        if outcome.status == "ok" and (outcome.counters or curve.profiler == "none") and is_new:
            alike.append(take)
            count += 1
    gpu = node.gpus[0].model_copy(update={"index": 0, "uuid": "GPU-00000000-0000-0000-0000-000000000000"})
    anonymous = node.model_copy(update={"name": _NAME, "gpus": (gpu,), "links": (), "source": "recorded"})
    path.write_bytes(lzma.compress(json.dumps({"node": anonymous.model_dump(), "takes": takes}).encode()))
    return count
