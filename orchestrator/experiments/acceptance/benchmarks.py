"""What acceptance measures, where, and how far each score may fall short of like hardware and of the peak."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from orchestrator.analysis.selection import PATTERN
from orchestrator.model.hardware import Gpu, Link, Node
from orchestrator.model.rows import Row
from orchestrator.model.topology import GROUP_APERTURES

# What a benchmark says something about: a GPU, its link to the host, a pair, a GPU's links at once, or the host.
Scope = Literal["gpu", "host_link", "pair", "hub", "host"]


class Target(NamedTuple):
    """The GPU, or the link from it to a peer, that a benchmark runs on."""

    node: Node
    gpu: Gpu
    link: Link | None = None


class Allowance(NamedTuple):
    """How far a score may fall short: of like hardware, as a share, and of the peak, where that is known."""

    tolerance: float
    least_of_peak: float | None
    peak_gbps: float | None


@dataclass(frozen=True, eq=False)
class Benchmark:
    """One thing that acceptance measures, such as DRAM's read bandwidth."""

    key: str
    title: str
    scope: Scope
    setting: Mapping[str, object]  # The columns of its rows.
    tolerance: float  # How far it may fall short of like hardware.
    least_of_peak: float | None = None

    @property
    def metric(self) -> str:
        """The column that holds its score."""
        return "latency_ns" if self.setting[PATTERN] == "chase" else "bandwidth_gbps"

    @property
    def sign(self) -> int:
        """1 where more is better, and -1 where less is."""
        return -1 if self.metric == "latency_ns" else 1


_IN_L2, _GROUP = "#in_l2", "#group"


def _kernel(pattern: str, aperture: str = "device", in_l2: bool = False) -> dict[str, object]:
    return {PATTERN: pattern, "aperture": aperture} | ({_IN_L2: in_l2} if aperture == "device" else {})


def _transfer(aperture: str, direction: str, engine: str = "copy", group: str | None = None) -> dict[str, object]:
    return {PATTERN: "transfer", "aperture": aperture, "direction": direction, "engine": engine, _GROUP: group}


BENCHMARKS = (
    Benchmark("dram_read_gbps", "DRAM read", "gpu", _kernel("read"), 0.06, 0.7),
    Benchmark("dram_write_gbps", "DRAM write", "gpu", _kernel("write"), 0.08, 0.6),
    Benchmark("l2_read_gbps", "L2 read", "gpu", _kernel("read", in_l2=True), 0.08),
    Benchmark("l2_latency_ns", "L2 latency", "gpu", _kernel("chase", in_l2=True), 0.2),
    Benchmark("dram_latency_ns", "DRAM latency", "gpu", _kernel("chase"), 0.15),
    Benchmark("host_read_gbps", "host to GPU", "host_link", _transfer("sysmem", "read"), 0.3, 0.55),
    Benchmark("host_write_gbps", "GPU to host", "host_link", _transfer("sysmem", "write"), 0.3, 0.55),
    Benchmark("host_both_gbps", "host both ways", "host_link", _transfer("sysmem", "both"), 0.45),
    Benchmark("host_latency_ns", "host latency", "host_link", _kernel("chase", "sysmem"), 0.4),
    Benchmark("peer_read_gbps", "peer read", "pair", _transfer("peer", "read", "sm"), 0.1, 0.6),
    Benchmark("peer_write_gbps", "peer write", "pair", _transfer("peer", "write"), 0.1, 0.6),
    Benchmark("host_to_all_gbps", "host to all", "host", _transfer("sysmem", "read", group="all_to_host"), 0.3, 0.55),
    Benchmark("all_to_host_gbps", "all to host", "host", _transfer("sysmem", "write", group="all_to_host"), 0.3, 0.55),
    Benchmark("all_to_one_gbps", "all to one", "hub", _transfer("peer", "write", group="all_to_one"), 0.15, 0.5),
    Benchmark("one_to_all_gbps", "one to all", "hub", _transfer("peer", "write", group="one_to_all"), 0.15, 0.5),
)
# A path through PCIe bridges depends on the host, so only a broken one can be told from its peak.
_PCIE_PEER_TOLERANCE, _PCIE_PEER_LEAST_OF_PEAK = 0.3, 0.05


def benchmark_of(row: Row, gpu: Gpu) -> Benchmark | None:
    """The benchmark that a row measures, if any."""
    derived = {
        _IN_L2: (row["footprint"] or 0) <= gpu.l2_bytes,
        _GROUP: row["topology"] if row["topology"] in GROUP_APERTURES else None,
    }
    for benchmark in BENCHMARKS:
        if all(
            (derived[name] if name in derived else row.get(name)) == value for name, value in benchmark.setting.items()
        ):
            return benchmark
    return None


def targets_of(benchmark: Benchmark, node: Node) -> Iterator[Target]:
    """The GPUs or pairs of a node on which this benchmark must have run."""
    for gpu in node.gpus[: 1 if benchmark.scope == "host" else None]:
        if benchmark.scope == "pair":
            yield from (
                Target(node, gpu, link) for link in node.links if link.accessor == gpu.index and link.peer_access
            )
        elif benchmark.scope != "hub" or node.peer_links(gpu):
            yield Target(node, gpu)


def allowance_at(benchmark: Benchmark, target: Target) -> Allowance:
    """A benchmark's allowance on one target. For many GPUs at once, the peak is that of one link."""
    if benchmark.scope not in ("pair", "hub"):
        peak = target.gpu.dram_peak_gbps if benchmark.scope == "gpu" else target.gpu.pcie_peak_gbps
        return Allowance(benchmark.tolerance, benchmark.least_of_peak, peak)
    best = target.link or max(target.node.peer_links(target.gpu), key=lambda link: link.lanes)
    if best.is_nvlink:
        return Allowance(benchmark.tolerance, benchmark.least_of_peak, best.peak_gbps)
    return Allowance(_PCIE_PEER_TOLERANCE, _PCIE_PEER_LEAST_OF_PEAK, best.peak_gbps)
