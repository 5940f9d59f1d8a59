"""The suites that need a GPU."""

import json
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path
from statistics import median

import pandas as pd
from stopwatch import HERE, Timed, ours, report, timed

import cachesweep
from orchestrator.model.atlas import ATLAS_FILE
from orchestrator.store.atlas_file import read_atlases

COLD = "grid.cache_control=all"


def grid(points: int) -> list[str]:
    return ["cluster=local", "grid.workload=read", "grid.load=cg", f"grid.footprint=64KiB..256MiB:{points}"]


def sweep(points: int, scratch: Path, *overrides: str) -> Timed:
    return ours(f"cachesweep, {points} points {' '.join(overrides)}", ["run", *grid(points), *overrides], scratch)


def against_nsight_python(scratch: Path) -> None:
    if not find_spec("nsight"):
        raise SystemExit("This suite needs nsight-python: pip install '.[peers]'")
    sweep(2, scratch, "name=first-run-fills-the-caches")
    for points in (100, 1000):
        # nsight-python flushes the caches, so its launches are those of our cold points.
        peer = [HERE / "peer_nsight.py", *grid(points), COLD]
        theirs = timed(f"nsight-python, {points} points", peer, scratch).seconds
        for overrides in ([COLD], []):
            seconds = median(sweep(points, scratch, *overrides).seconds for _ in range(3))
            report("faster, by the median of three", f"{theirs / seconds:.1f}x")


def functions_against_nsight_python(scratch: Path, points: int, libraries: Sequence[str]) -> None:
    # Both tools import the libraries twice, which takes three times as long where they have no bytecode.
    env = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(scratch / "bytecode")}
    for library in libraries:
        script = HERE / "functions" / f"with_{library}.py"

        def run(tool: str, points: int, library: str = library, script: Path = script) -> Timed:
            return timed(f"{library}, {tool}, {points} points", [script, tool, points], scratch, env)

        run("cachesweep", 2)  # Fills the caches of compiled code, for both tools.
        theirs = run("nsight", points).seconds
        report(
            "faster, by the median of three",
            f"{theirs / median(run('cachesweep', points).seconds for _ in range(3)):.1f}x",
        )
        if points <= 100:
            lines = (run("session", points).cwd / "output").read_text().splitlines()
            later = median([float(line.split()[-1]) for line in lines if line.startswith("sweep took")][1:])
            report("a later sweep in a session, median of three", f"{later:.2f} s, {theirs / later:.1f}x")


def acceptance(scratch: Path) -> None:
    """The first run compiles the kernels. A FAIL ends the suite."""
    runs = [ours("acceptance", ["run", "cluster=local", "experiment=acceptance"], scratch) for _ in range(2)]
    print((runs[-1].cwd / "output").read_text())


def atlas(scratch: Path) -> None:
    """The first of five runs starts with no compiled kernel."""
    env = {"XDG_CACHE_HOME": str(scratch / "cache")}
    runs = [ours("atlas", ["run", "cluster=local", "experiment=atlas"], scratch, env) for _ in range(5)]
    print((runs[-1].cwd / "output").read_text())
    atlases = [read_atlases(run.sweep / ATLAS_FILE)[0].parts for run in runs]
    for part, own in atlases[0].items():
        for name in (name for name in own if name.endswith("bytes")):
            values = [each[part][name].number for each in atlases]
            if len(set(values)) > 1:
                known = [value for value in values if value]
                spread = f"within {max(known) / min(known) - 1:.1%} in {len(known)} of five runs"
                report(f"{part}.{name}", f"{min(known):,} to {max(known):,}, {spread}")
    contradicted = sum(each.is_contradicted for parts in atlases for own in parts.values() for each in own.values())
    report("figures that the counters contradict", str(contradicted))


def through_ncu(scratch: Path) -> None:
    sweep(100, scratch, COLD, "profiler=ncu")


def growth(scratch: Path) -> None:
    report("10,000 points over 1,000", f"{sweep(10_000, scratch).seconds / sweep(1000, scratch).seconds:.1f}x")


def hardware_limits(scratch: Path) -> None:
    levels, problems = [], 0
    for _ in range(10):
        done = ours("the default sweep", ["run", "cluster=local"], scratch)
        findings = json.loads((done.sweep / "findings.json").read_text())["findings"]
        problems += any(each["level"] == "problem" for each in findings)
        levels.append({name: number for each in findings for name, number in each["evidence"].items() if " " in name})
    print((done.cwd / "output").read_text())
    print(pd.DataFrame(levels).agg(["count", "min", "median", "max"]).T.round().to_string())
    report("default sweeps that end with a !", f"{problems} of 10")
    wide = ["grid.workload=[read,write,copy]", "grid.aperture=[device,sysmem]", "grid.footprint=[16MiB,256MiB]"]
    rows = cachesweep.load(sweep(2, scratch, *wide).sweep)
    print(rows[["workload", "aperture", "footprint", "bandwidth_gbps", "failed_checks"]].to_string(index=False))


def repeatability(scratch: Path) -> None:
    """Six runs of 200 points, each in a process and on memory of its own."""
    runs = [
        cachesweep.load(sweep(200, scratch, "grid.cache_control=[all,none]", "tracking=none").sweep) for _ in range(6)
    ]
    for control, rows in pd.concat(runs, keys=range(len(runs)), names=["run"]).reset_index().groupby("cache_control"):
        times, noise = (rows.pivot(index="footprint", columns="run", values=name) for name in ("time_ns", "noise_pct"))
        close = [((times[a] / times[b] - 1).abs() <= 0.02).mean() for a, b in combinations(times, 2)]
        report(
            f"cache_control={control}, two runs within 2%", f"{median(close):.1%} of points, at worst {min(close):.1%}"
        )
        ratio = 100 * times.std(axis=1) / times.mean(axis=1) / (noise**2).mean(axis=1) ** 0.5
        report(
            "  scatter over noise_pct",
            f"median {ratio.median():.2f}; at most 1.5 at {(ratio <= 1.5).mean():.1%} of points",
        )
