"""Makes the recording that cachesweep plays back where there is no GPU.

    python scripts/record.py               measures the standard sweeps here, on one GPU
    python scripts/record.py SWEEP...      takes sweeps that were already measured
    python scripts/record.py --add SWEEP   adds the points that the recording lacks

A change to a shipped workload, other than to its comments, needs a new recording.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from orchestrator.model.journal import Entry
from orchestrator.model.outcome import Outcome
from orchestrator.model.work import Curve
from orchestrator.paths import RECORDING
from orchestrator.store.folder import SweepFolder
from orchestrator.store.history import History
from orchestrator.store.journal import read_journal
from orchestrator.worker.recording import write_recording

EXPERIMENTS = (
    "hierarchy",
    "sysmem_caching",
    "store_hits",
    "load_paths",
    "counter_consistency",
    "profiler_audit",
    "acceptance",
    "atlas",
)
EVERYWHERE = ["grid.aperture=[device,sysmem]", "grid.cache_control=[all,none]"]
STANDARD_SWEEPS = [
    *([f"experiment={name}"] for name in EXPERIMENTS),
    [
        "grid.workload=[read,write,copy,atomic,chase]",
        "grid.load=[ca,cg,nc,volatile]",
        "grid.footprint=[64KiB..256MiB,0.5xL2,1xL2,2xL2]",
        *EVERYWHERE,
    ],
    [
        "grid.workload=transfer",
        "grid.engine=[copy,sm]",
        "grid.direction=[read,write,both]",
        "grid.aperture=[device,sysmem]",
        "grid.footprint=[16KiB..512MiB]",
    ],
    ["grid.workload=read", "grid.load=cg", "grid.footprint=[64KiB..256MiB]", "profiler=ncu", *EVERYWHERE],
]


def measured(folders: list[SweepFolder]) -> Iterator[tuple[Curve, str, Outcome]]:
    for folder in folders:
        workloads = History.of(folder).start.sweep.workloads
        for line, _ in read_journal(folder.journal):
            if isinstance(line, Entry) and line.site and not line.site.peer:
                curves = {curve.id: curve for curve in line.curves}
                for outcome in line.outcomes:
                    yield curves[outcome.curve], workloads[curves[outcome.curve].workload].fingerprint, outcome


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sweeps", nargs="*", metavar="SWEEP")
    parser.add_argument("--output", type=Path, default=RECORDING)
    parser.add_argument("--add", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for overrides in [] if args.sweeps else STANDARD_SWEEPS:
            run = [sys.executable, "-m", "orchestrator.cli", "run", "cluster=local", "tracking=none"]
            subprocess.run([*run, f"output_dir={scratch}", *overrides], check=True)
        folders = [SweepFolder.find(each) for each in args.sweeps] or SweepFolder.all_in(Path(scratch))
        starts = [History.of(folder).start for folder in folders]
        models = {gpu.model for start in starts for node in start.nodes for gpu in node.gpus}
        if len(models) > 1 or any(start.source != "measured" for start in starts):
            sys.exit("A recording takes measured sweeps from one model of GPU.")
        count = write_recording(args.output, starts[0].nodes[0], measured(folders), args.add)
    print(f"{count} points from {models.pop()} in {args.output}")


if __name__ == "__main__":
    main()
