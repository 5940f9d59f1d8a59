"""A script that writes a `.ncu-rep` as JSON: `python ncu_binary_dump.py REPORT OUTPUT`."""

import json
import math
import sys
from pathlib import Path
from typing import Any


def _value(metric: Any) -> object:
    value = metric.value() if metric.has_value() else None
    if value in (None, "") and metric.num_instances():
        values = [metric.value(instance) for instance in range(metric.num_instances())]
        return values if all(isinstance(v, int | float) and math.isfinite(v) for v in values) else None
    return None if value == "" or (isinstance(value, float) and not math.isfinite(value)) else value


def _nvtx_ranges(action: Any) -> list[str]:
    state = action.nvtx_state()
    domains = [state.domain_by_id(domain) for domain in state.domains()] if state else []
    return [name for domain in domains for name in domain.push_pop_ranges()]


def _dump(report: str) -> dict[str, object]:
    import ncu_report  # type: ignore[import-untyped]

    launches = []
    units: dict[str, str] = {}
    for stream in ncu_report.load_report(report):
        for action in stream:
            names = [name for name in action.metric_names() if not name.startswith(("group:", "breakdown:"))]
            metrics = {name: action.metric_by_name(name) for name in names}
            units |= {name: metric.unit() for name, metric in metrics.items() if name not in units}
            launches.append(
                {
                    "name": action.name(action.NameBase_DEMANGLED),
                    "metrics": {name: _value(metric) for name, metric in metrics.items()},
                    "nvtx_ranges": _nvtx_ranges(action),
                }
            )
    return {"launches": launches, "units": {name: unit for name, unit in units.items() if unit}}


if __name__ == "__main__":
    # Through bytes, so that a damaged name becomes a replacement mark and not an unprintable surrogate.
    Path(sys.argv[2]).write_bytes(json.dumps(_dump(sys.argv[1]), ensure_ascii=False).encode(errors="replace"))
