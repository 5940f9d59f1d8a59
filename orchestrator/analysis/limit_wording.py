"""Says which level serves one row, how near it is to a ceiling, and how much of its traffic it asked for."""

from collections.abc import Iterator

from orchestrator.analysis.kernel_names import short_kernel_name, time_share
from orchestrator.analysis.limits import ARITHMETIC, NEAR_PCT, arithmetic_unit
from orchestrator.analysis.traffic import DRAM_BACKGROUND_BYTES, LEVELS, Traffic, sound_traffic_of
from orchestrator.analysis.wording import listed, some_of
from orchestrator.model.hardware import Gpu
from orchestrator.model.numbers import duration, flop_rate, format_number, percent, rate
from orchestrator.model.outcome import is_transfer
from orchestrator.model.rows import CEILING_COLUMNS, Ceilings, Row, kernels_of
from orchestrator.model.sizes import format_size

UNIT_NAMES = {"FP32": "FP32", "FP64": "FP64", "tensor": "16-bit tensor"}
_LEAST_SHARE = 0.005
_MORE_THAN = 1.25
_BEYOND_PCT = 110
_MOST_KERNELS = 4


class LimitWording:
    """The words and numbers of the `kernel-limit` finding for one timed row."""

    def __init__(self, row: Row, gpu: Gpu, ceilings: Ceilings) -> None:
        self._row, self._gpu, self._ceilings = row, gpu, ceilings
        self._ns, self._limit = row["time_ns"], row["limited_by"]
        self._traffic = sound_traffic_of(row)
        self._level = self._traffic.serving_level() if self._traffic else None
        self._kernels = sorted(kernels_of(row), key=lambda each: -each.time_share)
        self._gflops = (row["declared_flops"] or 0) / self._ns
        self._unit = arithmetic_unit(self._kernels, self._gflops, ceilings) if self._gflops else None
        self._computes = self._limit in (*ARITHMETIC, "arithmetic")

    def verdict(self) -> str | None:
        """What follows the row's name, or None where neither counters nor ceilings say anything."""
        if not (limit := self._what_limits()):
            return None
        return "; ".join(filter(None, (limit, self._asked()))) + "."

    def detail(self) -> str:
        """The sentences behind the verdict: the row's time, its traffic at each level, and likely causes."""
        return " ".join(self._sentences())

    def evidence(self) -> dict[str, float]:
        """The numbers behind the verdict, by name."""
        names = ("time_ns", *CEILING_COLUMNS.values(), "asked_bytes_pct")
        served = self._traffic.served() if self._traffic else {}
        numbers = {name: self._row[name] for name in names if self._row[name] is not None}
        return numbers | {f"{level} served_bytes": size for level, size in served.items() if size}

    def _what_limits(self) -> str | None:
        limit, level = self._limit, self._level
        serving = self._serving(level) if level else ""
        if limit in LEVELS and self._traffic:
            which = f", which serves {part}" if level == limit and (part := self._part(limit)) else ""
            bound = f"is bound by {limit}{which}: {self._speed(limit)}"
            return (
                bound if level in (limit, None) else f"{bound}, though {level} serves {self._share(level)} of its bytes"
            )
        if self._computes:
            sure = "is bound by arithmetic" if limit != "arithmetic" else "is probably bound by its matrix arithmetic"
            return f"{sure}: " + "; ".join(
                filter(None, (self._arithmetic(), serving or "no level is near its ceiling"))
            )
        if limit == "copies":
            share = percent(100 * min(1, time_share(self._kernels, is_transfer)))
            return f"spends {share} of its {duration(self._ns)} in copies and memsets, which need no SM"
        if limit == "launch":
            launches = sum(each.launches for each in self._kernels)
            each = f" in {launches:,} launches" if launches > 1 else ""
            return (
                f"is too short to reach a ceiling, at {duration(self._ns)}{each}: {serving or 'it touches no memory'}"
            )
        if limit == "other":
            busy = "; ".join(filter(None, (serving or "it touches no global memory", self._busier_arithmetic())))
            return f"is near no ceiling: {busy}"
        return f"is served by {level} at {self._speed(level)}" if level else self._uncounted()

    def _serving(self, level: str) -> str:
        return f"{level} serves {self._part(level) or 'it'}" + f" at {self._speed(level)}" * self._is_own(level)

    def _part(self, level: str) -> str:
        """`67% of its bytes` where a level beyond the caches serves only a part of them, and else nothing."""
        assert self._traffic
        served = self._traffic.served()
        is_part = level not in ("L1", "L2") and _MORE_THAN * served[level] < sum(served.values())
        return f"{self._share(level)} of its bytes" * is_part

    def _is_own(self, level: str) -> bool:
        """Whether a level's rate is the kernel's own. DRAM's can be mostly background traffic."""
        assert self._traffic
        return level != "DRAM" or self._traffic.dram <= _MORE_THAN * self._traffic.moved

    def _uncounted(self) -> str | None:
        gbps, ceiling = self._row["bandwidth_gbps"], self._ceilings.get("dram_read_gbps")
        rates = [self._arithmetic()] if self._unit else []
        if gbps and ceiling and self._row["aperture"] in (None, "device"):
            rates.insert(0, f"{rate(gbps, among=[ceiling])}, where DRAM can read {rate(ceiling, among=[gbps])}")
        return f"reaches {' and '.join(rates)}; no counters show which level serves it" if rates else None

    def _speed(self, level: str) -> str:
        assert self._traffic
        gbps, share = self._traffic.carried()[level] / self._ns, self._row[CEILING_COLUMNS[level]]
        if share is not None:
            near = "above the ceiling measured for it" if share > _BEYOND_PCT else f"{percent(share)} of its ceiling"
            return f"{rate(gbps)}, {near}"
        peak = {"DRAM": self._gpu.dram_peak_gbps, "sysmem": self._gpu.pcie_peak_gbps}.get(level)
        # A link carries its peak in each direction.
        is_comparable = peak and gbps <= peak and (level == "DRAM" or self._traffic.is_one_way(self._traffic.sysmem))
        return rate(gbps) + (
            f", {percent(100 * gbps / peak)} of its bus's rated peak" if peak and is_comparable else ""
        )

    def _share(self, level: str) -> str:
        assert self._traffic
        served = self._traffic.served()
        return percent(100 * served[level] / sum(served.values()))

    def _arithmetic(self) -> str:
        share, longest = self._row[CEILING_COLUMNS["flops"]], self._kernels[:1]
        words = flop_rate(self._gflops) if self._gflops else ""
        if share is not None and self._unit:
            words += f", {percent(share)} of the {UNIT_NAMES[self._unit]} ceiling"
        if self._computes and len(self._kernels) > 1:
            taken = f"{percent(100 * longest[0].time_share)} of the time in {short_kernel_name(longest[0].name)}"
            words += f", with {taken}" if words else f"it spends {taken}"
        return words

    def _busier_arithmetic(self) -> str:
        shares = [self._row[CEILING_COLUMNS[level]] or 0 for level in LEVELS]
        return f"it does {self._arithmetic()}" if (self._row[CEILING_COLUMNS["flops"]] or 0) > max(shares) / 2 else ""

    def _asked(self) -> str:
        traffic, asked = self._traffic, self._row["bytes_moved"]
        if not traffic or not traffic.moved:
            return ""
        if not asked:
            return "" if self._computes else self._unasked(traffic)
        if asked > traffic.moved * 1.01:  # A check reports that.
            return ""
        if asked * _MORE_THAN > traffic.moved:
            return f"it asked for {percent(round(100 * min(1, asked / traffic.moved)))} of the bytes moved"
        if self._computes:  # It reads its tiles again on purpose.
            return f"it moves {format_number(traffic.moved / asked)} times the bytes that it declares"
        moved = {"its 32-byte sectors": traffic.sectors, "DRAM's traffic": traffic.dram * self._is_own("DRAM")}
        parts = [
            f"{percent(100 * asked / size)} of {what}" for what, size in moved.items() if size > _MORE_THAN * asked
        ]
        return f"the bytes that it asked for are only {listed(parts)}" if parts else ""

    def _unasked(self, traffic: Traffic) -> str:
        """With nothing declared, only what exceeds its own reads, or all of its memory, is surely too much."""
        memory = self._row["allocated_bytes"]
        if traffic.moved > traffic.sectors and traffic.dram_reads > _MORE_THAN * (traffic.reads + traffic.atomics) > 0:
            times = format_number(traffic.dram_reads / (traffic.reads + traffic.atomics))
            return f"DRAM reads {times} times the sectors that it asked for"
        if memory and self._level == "DRAM" and traffic.dram > 2 * _MORE_THAN * memory + DRAM_BACKGROUND_BYTES:
            return f"DRAM moves {format_number(traffic.dram / memory)} times its {format_size(memory)} of memory"
        return ""

    def _sentences(self) -> Iterator[str]:
        row, traffic = self._row, self._traffic
        kernels = [f"{short_kernel_name(each.name)} ({percent(100 * each.time_share)})" for each in self._kernels]
        names = some_of(kernels, _MOST_KERNELS, "kernel").removesuffix(" (100%)") if kernels else ""
        inside = f", in {names}" if names and not row["kernel"] else ""
        yield f"It takes {duration(self._ns)}{inside}."
        if len(kernels) > 1:
            yield "The counters are of all its kernels together."
        if traffic and self._level:
            yield from self._of_traffic(traffic)
        if self._gflops >= self._ceilings.get(ARITHMETIC["FP64"], 0) / 10 > 0 and (
            units := [unit for unit, name in ARITHMETIC.items() if name in self._ceilings]
        ):
            among = [self._gflops, *(self._ceilings[ARITHMETIC[unit]] for unit in units)]
            shares = (
                f"{percent(100 * self._gflops / ceiling)} of {UNIT_NAMES[unit]}'s {flop_rate(ceiling, among)}"
                for unit in units
                if self._gflops <= _BEYOND_PCT / 100 * (ceiling := self._ceilings[ARITHMETIC[unit]])
            )
            if said := list(shares):
                yield f"Flops are declared without a type: {flop_rate(self._gflops, among)} is {listed(said)}."
        if self._limit == "launch":
            yield "Starting a launch, its first loads and its end take a few microseconds, whatever its size."
        if self._limit == "other":
            yield f"With every unit under {NEAR_PCT}% of its ceiling, suspect {listed(self._causes(), 'or')}."

    def _causes(self) -> Iterator[str]:
        traffic = self._traffic
        if traffic and traffic.atomics > traffic.sectors / 2:
            yield "its atomics"
        elif (self._row["asked_bytes_pct"] or 0) * _MORE_THAN < 100:
            yield "scattered accesses"
        yield from ("too few bytes in flight", "small blocks", "shared memory")
        if not self._gflops:
            yield "arithmetic"

    def _of_traffic(self, traffic: Traffic) -> Iterator[str]:
        row, served = self._row, traffic.served()
        levels = [level for level in LEVELS if served[level] > _LEAST_SHARE * sum(served.values())]
        shares = listed(f"{self._share(level)} by {level}" for level in levels)
        yield f"Its {format_size(sum(served.values()))} of sectors are served {shares}."
        busy = [level for level in LEVELS if level in levels or (row[CEILING_COLUMNS[level]] or 0) >= 1]
        yield from (f"{level} carries {self._speed(level)}." for level in busy if self._is_own(level))
        if traffic.past_l1_share > _MORE_THAN - 1:
            share = percent(100 * traffic.past_l1_share)
            yield f"{share} of its L2 reads are TMA, texture or local loads, which L1's hit rate does not cover."
        if self._level == "DRAM" and traffic.stores > _MORE_THAN * traffic.dram_writes and not traffic.sysmem:
            yield (
                f"DRAM saw {format_size(traffic.dram_writes)} of its {format_size(traffic.stores)} of stores, "
                "since L2 writes back later."
            )
        if row["bytes_moved"] and traffic.moved > _MORE_THAN * row["bytes_moved"]:
            in_dram = f", and DRAM moved {format_size(traffic.dram)}" * self._is_own("DRAM")
            yield (
                f"It declares {format_size(row['bytes_moved'])}{in_dram}. A sector moves whole however little of it "
                "is used, and counts again each time that it is read."
            )
