"""Nodes, their GPUs and the links between them."""

from orchestrator.model.base import Frozen, Source

SELF_LINK = "X"
# L2 does not evict in strict order of age, so a flush reads several times its size.
FLUSH_L2_MULTIPLE = 3
MOST_L1_BYTES = 256 * 1024  # No GPU so far has more in one SM.


def reserved_shared_bytes(compute_capability: int) -> int:
    """The shared memory that CUDA keeps for itself in each block."""
    return 1024 if compute_capability >= 80 else 0


class Gpu(Frozen):
    """One GPU or MIG instance, as it was when its node was described."""

    index: int  # As nvidia-smi numbers it.
    uuid: str
    model: str
    compute_capability: int  # 90 for 9.0
    sms: int
    l2_bytes: int
    memory_bytes: int
    free_bytes: int
    shared_bytes_per_sm: int | None = None
    numa_node: int | None = None
    dram_peak_gbps: float | None = None
    pcie_peak_gbps: float | None = None
    mig: bool = False
    exclusive: bool = False  # Whether only one process at a time may have a context on it.
    mps: bool = False  # Its contexts go through the Multi-Process Service.
    busy: bool = False  # Another process was using it when the node was described.

    @property
    def l1_bytes(self) -> int:
        """Roughly one SM's L1. The driver reports only the part of it that can be shared memory."""
        return self.shared_bytes_per_sm or MOST_L1_BYTES


class Link(Frozen):
    """The path from one GPU, the `accessor`, to the memory of another, the `owner`. Both go by their index."""

    accessor: int
    owner: int
    kind: str  # As nvidia-smi spells it: NV18, PIX, SYS.
    peer_access: bool = True
    native_atomics: bool | None = None  # None where it is not known.
    peak_gbps: float | None = None

    @property
    def is_nvlink(self) -> bool:
        return self.kind.startswith("NV")

    @property
    def lanes(self) -> int:
        """How many NVLinks are bonded in it: 18 for NV18, and 0 over PCIe."""
        return int(self.kind[2:]) if self.is_nvlink else 0


class Node(Frozen):
    """One machine: its usable GPUs, the links between them, and the versions of its software."""

    name: str
    gpus: tuple[Gpu, ...]
    links: tuple[Link, ...] = ()
    unusable_gpus: dict[str, str] = {}  # GPUs that are lost or broken, as `gpu3` or a PCI address, and why.
    numa_nodes: tuple[int, ...] = ()  # NUMA nodes with CPUs that we may run on.
    host_free_bytes: int | None = None
    software: dict[str, str] = {}
    source: Source = "measured"

    @property
    def driver(self) -> str:
        """The NVIDIA driver's version, or empty where it is not known."""
        return self.software.get("driver", "")

    def peer_links(self, gpu: Gpu) -> list[Link]:
        """The links that a GPU can use all at once. Without NVSwitch, CUDA connects it to at most eight peers."""
        links = [link for link in self.links if link.accessor == gpu.index and link.peer_access]
        return links if all(link.is_nvlink for link in links) else sorted(links, key=lambda link: -link.lanes)[:8]

    def numa_node_for(self, gpu: Gpu, distance: str) -> int | None:
        """A GPU's own NUMA node for `near`, and the farthest for `far`. None where there is none to run on."""
        if distance == "near":
            return gpu.numa_node if gpu.numa_node in self.numa_nodes else None
        others = [node for node in self.numa_nodes if node != gpu.numa_node]
        if gpu.numa_node is None or not others:
            return None
        near = gpu.numa_node
        return max(others, key=lambda node: abs(node - near))


class Route(Frozen):
    """One path of traffic: the GPU that launches, and the peer or NUMA node with the memory. GPUs go by index."""

    accessor: int
    owner: int | None = None
    host_numa_node: int | None = None

    def reversed(self) -> "Route":
        """The same pair with accessor and owner swapped. A route without a peer stays as it is."""
        return self if self.owner is None else Route(accessor=self.owner, owner=self.accessor)


class Site(Frozen):
    """Where a point runs: a node, and the GPU, pair or group of GPUs on it."""

    node: str
    # By role: the `accessor` launches, and an `owner` holds the peer memory. Where many GPUs work at once, this has
    # all of the node's, and first the `hub`, which is the one of all_to_one and one_to_all.
    gpus: dict[str, Gpu]
    link: Link | None = None
    host_numa_node: int | None = None
    routes: tuple[Route, ...] = ()  # Only where many GPUs work at once.

    @property
    def gpu(self) -> Gpu:
        """The GPU whose worker runs the point."""
        return self.gpus.get("hub") or self.gpus["accessor"]

    @property
    def route(self) -> Route:
        """The path from `gpu` to the point's memory."""
        owner = self.peer.index if self.peer else None
        return Route(accessor=self.gpu.index, owner=owner, host_numa_node=self.host_numa_node)

    @property
    def others(self) -> list[Gpu]:
        """The GPUs besides `gpu` that take part."""
        if not self.routes:
            return [self.peer] if self.peer else []
        used = {index for route in self.routes for index in (route.accessor, route.owner)} - {self.gpu.index}
        return [gpu for gpu in self.gpus.values() if gpu.index in used]

    def member_of(self, route: Route) -> int:
        """The index of the GPU that a route's bandwidth is reported under: of a group, the end that is not the hub."""
        is_from_hub = self.routes and route.accessor == self.gpu.index
        return route.owner if is_from_hub and route.owner is not None else route.accessor

    @property
    def peer(self) -> Gpu | None:
        """The GPU that holds the peer memory, if the point uses any."""
        return self.gpus.get("owner")

    @property
    def uuids(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(gpu.uuid for gpu in self.gpus.values()))

    @property
    def label(self) -> str:
        return site_label(self.node, self.gpu.index, self.peer and self.peer.index, self.link and self.link.kind)

    def holds(self, uses_host_memory: bool) -> frozenset[tuple[str, int | str]]:
        """The GPUs, and perhaps the host, that no other batch may use while a point runs here.

        A GPU's own links go with the GPU, which covers NVLink and a pair under one PCIe switch. The topology matrix
        does not say which longer PCIe paths share a bridge, so they all hold the host.
        """
        held: list[int | str] = [gpu.index for gpu in self.gpus.values()]
        leaves_switch = self.link and not self.link.is_nvlink and self.link.kind not in ("PIX", SELF_LINK)
        if uses_host_memory or leaves_switch or self.routes:
            held.append("host")
        return frozenset((self.node, each) for each in held)


def site_label(node: object, gpu: object, peer_gpu: object = None, link: object = None) -> str:
    """A GPU or pair as users see it, such as `node1:gpu0` or `node1:gpu0-gpu1 NV18`."""
    return f"{node}:gpu{gpu}" + ("" if peer_gpu is None else f"-gpu{peer_gpu}") + (f" {link}" if link else "")


class Diagnosis(Frozen):
    """One line of `doctor`."""

    check: str
    ok: bool
    found: str
    fix: str = ""
    required: bool = True  # False where only some features depend on it.
