"""The suites that need no GPU. The tests' stand-in takes its place."""

import json
import shutil
from importlib.util import find_spec
from pathlib import Path

from harness import STAND_IN, MlflowServer
from made_sweeps import made_folder, reviewed
from raycluster import loopback_cluster
from standin import make_node
from stopwatch import HERE, ours, report, timed

_FLEET_NODES = 16


def grid(curves: int, footprints: int) -> list[str]:
    sizes = f"64KiB..256MiB:{footprints}" if footprints > 1 else "1MiB"
    return ["grid.workload=read", "grid.load=cg", f"grid.stride=range(1,{curves + 1})", f"grid.footprint={sizes}"]


def against_hydra_and_by_hand(scratch: Path) -> None:
    forty_metrics = "counters=[default,reads,stores,atomics,eviction,sysmem,peer]"
    ours("cachesweep, first run, which fills the caches", ["run", *STAND_IN, *grid(1, 1)], scratch)
    own = ours("cachesweep, 40 curves of 25 points", ["run", *STAND_IN, *grid(40, 25), forty_metrics], scratch).seconds
    peer = HERE / "peer_tracking.py"
    report("faster", f"{timed('by hand, 1000 points', [peer, 'by-hand', 1000], scratch).seconds / own:.1f}x")
    if not find_spec("hydra_plugins"):
        raise SystemExit("The last peer needs hydra-ray-launcher: pip install '.[peers]'")
    multirun = [peer, "--multirun", "hydra/launcher=ray", "+point=range(1000)"]
    report("faster", f"{timed('hydra-ray-launcher, 1000 points', multirun, scratch).seconds / own:.1f}x")


def cluster_utilisation(scratch: Path) -> None:
    (log := scratch / "log").mkdir()
    with loopback_cluster() as cluster:
        for number in range(4):
            cluster.add(f"node{number}", gpus=8, STANDIN_POINT_MS=50, STANDIN_LOG=log)
        arguments = ["run", *cluster.overrides, "cluster.worker=standin", "grid.topology=any", *grid(800, 25)]
        sweep = ours("4 nodes of 8 GPUs, 20,000 points of 50 ms", arguments, scratch, cluster.env).sweep
    batches = [json.loads(line) for file in log.iterdir() for line in file.read_text().splitlines()]
    last_result = json.loads((sweep / "journal.jsonl").read_text().splitlines()[-2])["at_ms"] / 1000
    span = last_result - min(batch["began"] for batch in batches)
    report("busy", f"{0.05 * sum(batch['points'] for batch in batches) / (32 * span):.1%} of {span:.1f} s")

    names = [f"GPU{index}" for index in range(8)]
    rows = ["\t".join([name, *("X" if name == other else "NV18" for other in names)]) for name in names]
    (matrix := scratch / "topo.txt").write_text("\n".join(["\t" + "\t".join(names), *rows]))
    declared = ["plan", "--json", "cluster=declared", f"cluster.topology={matrix}", "cluster.nodes=128"]
    ours("plan 128 nodes, all pairs, 100,352 points", [*declared, "grid.topology=all_pairs", *grid(1, 14)], scratch)
    ours("plan 128 nodes, each GPU, 100,352 points", [*declared, "grid.topology=each", *grid(7, 14)], scratch)
    ours("plan 128 nodes, any GPU, 100,000 points", [*declared, "grid.topology=any", *grid(4000, 25)], scratch)


def fleet_acceptance(scratch: Path) -> None:
    """A point takes a second, so that two cores can play many nodes."""
    for nodes in (1, _FLEET_NODES):
        with loopback_cluster() as cluster:
            for number in range(nodes):
                cluster.add(f"node{number}", gpus=8, STANDIN_POINT_MS=1000)
            arguments = ["run", "experiment=acceptance", *cluster.overrides, "cluster.worker=fleets"]
            patient = "cluster.node_timeout_s=120"
            ours(f"acceptance, {nodes} x 8 GPUs", [*arguments, patient], scratch, cluster.env)


def every_command(scratch: Path) -> None:
    ours("--help", ["--help"], scratch)
    ours("doctor", ["doctor", *STAND_IN], scratch)
    server = MlflowServer(scratch).start()
    try:
        for curves, footprints in ((1, 1), (1, 1000), (1000, 1), (1, 10_000), (4000, 25)):
            size, points = f"{curves} x {footprints}", grid(curves, footprints)
            ours(f"plan {size}", ["plan", *STAND_IN, *points], scratch)
            ours(f"run {size}, no tracking", ["run", *STAND_IN, *points, "tracking=none"], scratch)
            if curves * footprints <= 1000:
                ours(f"run {size}, server", ["run", *STAND_IN, *points, f"tracking.uri={server.uri}"], scratch)
            sweep = ours(f"run {size}, SQLite", ["run", *STAND_IN, *points], scratch).sweep
            for command in (["resume", sweep], ["report", sweep], ["show", sweep], ["compare", sweep, sweep]):
                ours(f"{command[0]} {size}", command, scratch)
            for ending in ("csv", "json", "parquet"):
                ours(f"export {ending} {size}", ["export", sweep, f"rows.{ending}"], scratch)
            timed(f"cachesweep.load {size}", ["-c", f"import cachesweep; cachesweep.load({str(sweep)!r})"], scratch)
    finally:
        server.stop()


def everyday_commands(scratch: Path) -> None:
    """Those whose time depends on the number of sweeps, or on none."""
    for command in ("new mine", "list experiments", "list workloads", "list counters", "list counters lts"):
        ours(command, command.split(), scratch)
    for line in ("", "run experiment=", "run grid.workload=read grid.load=", "run grid.load="):
        asked = {"_ARGCOMPLETE": "1", "_ARGCOMPLETE_STDOUT_FILENAME": "offered", "COMP_LINE": f"cachesweep {line}"}
        ours(f"Tab after '{line}'", [], scratch, asked | {"COMP_POINT": str(len(asked["COMP_LINE"]))})
    nodes = [
        reviewed(
            made_folder(scratch / "nodes", *grid(4, 25), "grid.topology=each", nodes=[make_node(f"n{at}", range(8))])
        )
        for at in range(64)
    ]
    for count in (2, 64):
        for command in ("show", "report"):
            ours(f"{command}, {count} nodes of 800 points", [command, *(each.path for each in nodes[:count])], scratch)
    for count in (1, 1000):
        folder = scratch / f"{count} sweeps"
        for number in range(count):
            shutil.copytree(nodes[0].path, folder / str(number), ignore=shutil.ignore_patterns("*.html", "plots"))
        ours(f"list {count}", ["list", "--output-dir", folder], scratch)
        ours(f"show latest of {count}", ["show", folder / "latest"], scratch)
