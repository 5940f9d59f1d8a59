"""The bytes that any kernel moved through each level, by the default counters alone."""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

from orchestrator.model.counters import (
    DRAM_READ_BYTES,
    DRAM_WRITE_BYTES,
    L1_HITS,
    L1_LOADS,
    L2_DEVICE,
    L2_HITS,
    L2_PEER,
    L2_READS,
    L2_SECTORS,
    L2_SYSMEM,
    L2_WRITES,
    NVLINK_BYTES,
    SECTOR_BYTES,
    lookup,
    may_bypass_l2,
)
from orchestrator.model.rows import Row, is_warm_replay

LEVELS = ("L1", "L2", "DRAM", "peer", "sysmem")  # Nearest first.
_SECTORS = (L1_LOADS, L1_HITS, L2_SECTORS, L2_READS, L2_WRITES, L2_HITS, L2_DEVICE, L2_SYSMEM, L2_PEER)
# A far level is slow, so it need not serve most of the bytes to be the one that matters.
_SERVING_SHARE = 0.3
DRAM_BACKGROUND_BYTES = 2**18  # What is not the kernel's comes in bursts of up to this.


class Traffic(NamedTuple):
    """The bytes that one run moved at each level, counted in whole sectors."""

    l1_loads: float  # Global loads. TMA and texture loads are not among them, but are among `reads`.
    l1_hits: float
    reads: float  # From here on, what the SMs asked of L2.
    stores: float
    atomics: float
    l2_hits: float  # Stores count as hits wherever they go.
    device: float
    sysmem: float
    peer: float
    dram_reads: float
    dram_writes: float  # Write-back lags, so these can be fewer than the stores, or an earlier launch's.
    sysmem_hits: float  # The reads of each that L2 surely served, and that so crossed no link.
    peer_hits: float

    @property
    def writes(self) -> float:
        """Stores and atomics together."""
        return self.stores + self.atomics

    @property
    def sectors(self) -> float:
        """All that loads, stores and atomics touched."""
        # NVLink's traffic may be in none of L2's totals.
        by_aperture = self.peer and self.l1_hits + self.device + self.sysmem + self.peer
        return max(max(self.l1_loads, self.l1_hits + self.reads) + self.writes, by_aperture)

    @property
    def dram(self) -> float:
        """DRAM's reads and writes together."""
        return self.dram_reads + self.dram_writes

    @property
    def moved(self) -> float:
        """The bytes that the SMs touched, or those that DRAM moved where they are clearly more."""
        dram, sectors = self.dram, self.sectors
        return dram if dram > sectors + DRAM_BACKGROUND_BYTES else sectors

    @property
    def past_l1_share(self) -> float:
        """Of L2's reads, those that no global load's miss explains."""
        return max(0, 1 - (self.l1_loads - self.l1_hits) / self.reads) if self.reads else 0

    def far(self) -> tuple[tuple[str, float, float], ...]:
        """Each aperture behind a link, with its bytes and its read hits."""
        return ("sysmem", self.sysmem, self.sysmem_hits), ("peer", self.peer, self.peer_hits)

    def reads_among(self, size: float, hits: float = 0) -> tuple[float, float]:
        """The least and the most of an aperture's `size` bytes that can be reads, not counting `hits`."""
        if size > self.reads + self.writes:  # NVLink's counters saw what L2's totals did not.
            return 0, size
        return max(0, size - self.writes - hits), max(0, min(size, self.reads) - hits)

    def is_one_way(self, size: float) -> bool:
        """Whether an aperture's `size` bytes could all be reads, or all be writes."""
        least, most = self.reads_among(size)
        return most == size or least == 0

    @property
    def fetched(self) -> float:
        """The reads that DRAM served. It may deliver more than was asked, and a miss may hit in L2's far half."""
        return max(0, min(self.dram_reads, self.reads + self.writes - self.l2_hits, self.device))

    def carried(self) -> dict[str, float]:
        """What passed through each level, whoever served it."""
        return {
            "L1": self.l1_loads,
            "L2": self.device + self.sysmem_hits + self.peer_hits,
            "DRAM": self.dram,
            "peer": self.peer - self.peer_hits,
            "sysmem": self.sysmem - self.sysmem_hits,
        }

    def served(self) -> dict[str, float]:
        """Each byte once, under the level where it came from or ended up."""
        by_dram = min(self.fetched + min(self.dram_writes, self.writes), self.device)
        carried = self.carried()
        return carried | {"L1": self.l1_hits, "L2": carried["L2"] - by_dram, "DRAM": by_dram}

    def serving_level(self) -> str | None:
        """The farthest level that serves a good share of the bytes, or else the one that serves most."""
        served = self.served()
        least = min(_SERVING_SHARE * sum(served.values()), max(served.values()))
        for level in reversed(LEVELS):
            if served[level] >= least > 0:
                return level
        return None


def traffic_of(row: Mapping[str, Any]) -> Traffic | None:
    """A row's traffic. None where a counter is missing, or where none saw the peer memory that the row used."""
    counts = [SECTOR_BYTES * count for name in _SECTORS if (count := lookup(row, name)) is not None]
    dram_reads, dram_writes = lookup(row, DRAM_READ_BYTES), lookup(row, DRAM_WRITE_BYTES)
    if len(counts) < len(_SECTORS) or dram_reads is None or dram_writes is None:
        return None
    loads, l1_hits, total, reads, stores, hits, device, sysmem, peer = counts
    atomics = max(0, total - reads - stores)
    kept = (
        sysmem and _far_read_hits(row, L2_SYSMEM, sysmem, hits - device - peer, stores + atomics),
        peer and _far_read_hits(row, L2_PEER, peer, hits - device - sysmem, stores + atomics),
    )
    if may_bypass_l2(row, link := row.get("link")):
        on_link = [max(0, size) for name in NVLINK_BYTES if (size := lookup(row, name)) is not None]
        if not on_link:
            return None
        peer = sum(on_link)
    if link and not peer and not device:
        return None
    return Traffic(loads, l1_hits, reads, stores, atomics, hits, device, sysmem, peer, dram_reads, dram_writes, *kept)


def _far_read_hits(row: Mapping[str, Any], name: str, size: float, least_hits: float, writes: float) -> float:
    """The read hits among an aperture's `size` bytes. `least_hits` are those that no other aperture explains."""
    own = lookup(row, name.replace(".sum", "_lookup_hit.sum"))
    return max(0, min(size, least_hits if own is None else SECTOR_BYTES * own) - writes)


def sound_traffic_of(row: Row) -> Traffic | None:
    """As `traffic_of`, but also None under warm kernel replay, whose counters describe no one launch."""
    return None if is_warm_replay(row) else traffic_of(row)


def store_hit_pct(row: Mapping[str, Any], traffic: Traffic) -> float | None:
    """The stores' L2 hit rate. Without their own counter, it is known only where reads explain every miss."""
    if row["l2_write_hit_pct"] is not None or not traffic.stores:
        return cast(float | None, row["l2_write_hit_pct"])
    if not traffic.reads and not traffic.atomics:
        return 100 * traffic.l2_hits / traffic.stores
    missed = traffic.reads + traffic.writes - traffic.l2_hits
    unexplained = missed - min(traffic.reads, traffic.dram_reads + traffic.sysmem + traffic.peer)
    return 100 * (1 - max(0, unexplained) / traffic.stores) if unexplained < 0.05 * traffic.stores else None
