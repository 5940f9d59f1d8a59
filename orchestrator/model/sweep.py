"""A validated sweep: everything that planning and measuring need."""

import secrets
from collections.abc import Collection
from typing import Annotated, Literal

from pydantic import Field

from orchestrator.model.base import Frozen, ProfilerName, Scalar
from orchestrator.model.wheels import LEAST_COMPUTE_CAPABILITY
from orchestrator.model.workload import Workload

MOST_POINTS = 1_000_000
# Every other axis is a workload's parameter.
COMMON_AXES = ("workload", "topology", "aperture", "cache_control", "host_numa", "profiler", "footprint")
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class TimingSettings(Frozen):
    """The config's `timing`: when a point has enough samples, and when it counts as hung."""

    noise_pct: Positive
    budget_ms: Positive
    min_samples: Annotated[int, Field(ge=3, le=10_000)]
    timeout_s: Positive


class ProfilerSettings(Frozen):
    """The config's `profiler`."""

    name: ProfilerName
    ncu_path: str = "ncu"
    clock_control: Literal["none", "base"] = "none"


class DeclaredGpu(Frozen):
    """The facts about a GPU that a topology matrix does not give."""

    compute_capability: Annotated[int, Field(ge=LEAST_COMPUTE_CAPABILITY)]
    sms: Annotated[int, Field(ge=1)]
    l2: int | str
    memory: int | str


class ClusterSettings(Frozen):
    """The config's `cluster`: where the GPUs are, and how long to wait for them."""

    kind: Literal["auto", "local", "ray", "slurm", "recorded", "declared"]
    address: str | None = None
    start_timeout_s: Positive = 120
    stop_early_s: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 30
    node_timeout_s: Positive = 20
    worker: str | None = None  # A module that stands in for the GPU.
    topology: str | None = None
    nodes: Annotated[int, Field(ge=1, le=10_000)] = 1
    gpu: DeclaredGpu | None = None


class TrackingSettings(Frozen):
    """The config's `tracking`: which MLflow store and experiment get the sweep."""

    enabled: bool = True
    uri: str | None = None
    experiment: Annotated[str, Field(min_length=1, max_length=200)] = "cachesweep"


class Expectation(Frozen):
    """The config's `expect`: what the cluster should have. A field that is None is not checked."""

    nodes: Annotated[int, Field(ge=1, le=10_000)] | tuple[str, ...] | None = None  # How many, or their host names.
    gpus_per_node: Annotated[int, Field(ge=1, le=1024)] | None = None
    baseline: str | None = None  # A saved sweep, whose figures it should reach.

    @property
    def node_count(self) -> int | None:
        return len(self.nodes) if isinstance(self.nodes, tuple) else self.nodes

    def not_among(self, present: Collection[str]) -> list[str]:
        """The named nodes that are not there. A name may come with its domain or without."""
        short = {name.partition(".")[0] for name in present}
        named = self.nodes if isinstance(self.nodes, tuple) else ()
        return [name for name in named if not (name in short or name in present or name.partition(".")[0] in present)]


class Grid(Frozen):
    """Each axis's values, the axes that go together in step, and the rules that exclude points."""

    axes: dict[str, tuple[Scalar, ...]]
    zip: tuple[tuple[str, ...], ...] = ()
    exclude: tuple[dict[str, tuple[Scalar, ...]], ...] = ()


class Sweep(Frozen):
    """One composed and checked config, with its workloads loaded."""

    name: str
    tags: dict[str, str] = {}
    questions: tuple[str, ...]
    grid: Grid
    refine: bool
    workloads: dict[str, Workload]
    workload_axes: dict[str, tuple[str, ...]]  # The axes that change what each workload does.
    counters: dict[str, str]  # A short label for each ncu name.
    peer_counters: dict[str, str]
    optional_counters: tuple[str, ...] = ()  # Those that only shipped sets name, which a chip need not have.
    timing: TimingSettings
    profiler: ProfilerSettings
    cluster: ClusterSettings
    tracking: TrackingSettings
    output_dir: str
    expect: Expectation = Expectation()
    vitals: bool = False
    overrides: tuple[str, ...] = ()
    config_dir: str | None = None
    token: str = Field(default_factory=secrets.token_hex)  # Tells a session's workers one sweep from the next.
    callers_gpus: tuple[str, ...] = ()  # Where the program that waits for this sweep has an idle context, by bare UUID.
