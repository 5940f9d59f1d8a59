"""Times cachesweep and its peers side by side. docs/performance.md has the figures.

    scripts/offline .venv/bin/python scripts/benchmark/run.py SUITE...

The peers are optional (pip install '.[peers]'). Run it offline: theirs is a default Ray, which
probes cloud metadata addresses.
"""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

# The stand-in and the loopback cluster are the tests', and workers must find them too.
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), sys.path[0]]))

import on_cpu
import on_gpu
from peer_nvbandwidth import against_nvbandwidth

LIBRARIES = ("triton", "pytorch", "cupy")
SUITES = {
    "nsight": on_gpu.against_nsight_python,
    "functions": partial(on_gpu.functions_against_nsight_python, points=100, libraries=LIBRARIES),
    # nsight-python takes minutes for each of these.
    **{
        f"{name}-1000": partial(on_gpu.functions_against_nsight_python, points=1000, libraries=[name])
        for name in LIBRARIES
    },
    "nvbandwidth": against_nvbandwidth,
    "acceptance": on_gpu.acceptance,
    "atlas": on_gpu.atlas,
    "hardware": on_gpu.hardware_limits,
    "repeatability": on_gpu.repeatability,
    "ncu": on_gpu.through_ncu,
    "growth": on_gpu.growth,
    "overhead": on_cpu.against_hydra_and_by_hand,
    "cluster": on_cpu.cluster_utilisation,
    "fleet": on_cpu.fleet_acceptance,
    "commands": on_cpu.every_command,
    "everyday": on_cpu.everyday_commands,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="+", choices=SUITES, metavar="SUITE", help=", ".join(SUITES))
    for name in parser.parse_args().suites:
        print(f"\n== {name}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            SUITES[name](Path(scratch))
