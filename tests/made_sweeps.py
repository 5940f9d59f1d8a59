"""Sweep folders with made-up numbers, for shapes that the recording does not have. No Ray and no worker."""

from pathlib import Path

from standin import make_node

from orchestrator.app.report import write_report
from orchestrator.config.compose import compose_sweep
from orchestrator.model.journal import End, Entry, Start, StoredSweep
from orchestrator.model.outcome import KernelResult, Outcome, Timing
from orchestrator.planning.planner import make_plan
from orchestrator.store.folder import SweepFolder
from orchestrator.store.journal import JournalWriter
from orchestrator.store.results import read_record

AT_MS = 1_800_000_000_000
READS = ("grid.workload=read", "grid.load=cg", "questions=[]", "refine=false")
PROGRAM = Path(__file__).parents[1] / "examples" / "2_own_program"


def measured(sweep, site, point, gbps=None, counters=None):
    size = point.footprint
    timing = Timing(
        time_ns=size / (gbps or (7000 if size < 40 << 20 else 3000)), spread_pct=0.2, noise_pct=0.1, samples=4
    )
    if counters is None:
        counters = {name: 0.0 if "miss" in name else float(size // 32) for name in sweep.counters}
    return Outcome.of(point, profiler="cupti", timing=timing, bytes_moved=size, counters=counters)


def launched(*kernels):
    """A program whose kernels take 1, 2, 3... ns for each unit of its size."""

    def outcome(sweep, site, point):
        size = point.curve.params["size"]
        launches = tuple(
            KernelResult(
                kernel=name,
                counters={"gpu__time_duration.sum": size * place},
                timing=Timing(time_ns=size * place, timed="ncu"),
            )
            for place, name in enumerate(kernels, start=1)
        )
        return Outcome.of(point, profiler="ncu", kernels=launches)

    return outcome


def made_folder(output_dir, *overrides, nodes=None, outcome=measured, remaining=0, config_dir=None):
    """`remaining=None` leaves the journal without its last line, as a killed sweep does."""
    sweep, config_yaml = compose_sweep(list(overrides), config_dir)
    nodes = tuple(nodes or [make_node()])
    plan = make_plan(sweep, nodes)
    folder = SweepFolder.create(Path(output_dir), sweep.name)
    folder.write(folder.config, config_yaml)
    lines = [
        Start(id=folder.path.name, at_ms=AT_MS, cwd=".", source="measured", sweep=StoredSweep.of(sweep), nodes=nodes)
    ]
    batches = [(skip.site, skip.point.curve, [Outcome.of(skip.point, "skipped", skip.reason)]) for skip in plan.skips]
    for span in plan.spans:
        batches.append((span.sites[0], span.curve, [outcome(sweep, span.sites[0], point) for point in span.points()]))
    lines += [Entry(at_ms=AT_MS, site=site, curves=(curve,), outcomes=tuple(some)) for site, curve, some in batches]
    writer = JournalWriter(folder.journal, 0)
    for line in lines + ([] if remaining is None else [End(at_ms=AT_MS, remaining=remaining)]):
        writer.append(line)
    writer.close()
    return folder


def reviewed(folder):
    write_report(folder, read_record(folder, refresh=True))
    return folder
