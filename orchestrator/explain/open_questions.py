"""Which counters to collect to settle what a file cannot."""

from collections.abc import Iterable
from dataclasses import dataclass

from orchestrator.model.counters import sources

_L1 = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld"
_L2 = "lts__t_sectors_srcunit_tex"
_NVLINK_BYTES = ("nvlrx__bytes.sum", "nvltx__bytes.sum")


@dataclass(frozen=True)
class OpenQuestion:
    """Something that a file's counters do not show, and the metrics that would."""

    question: str
    metrics: tuple[str, ...]
    remark: str = ""


def _with_outcomes(counter: str) -> tuple[str, ...]:
    return tuple(f"{counter}{outcome}.sum" for outcome in ("", "_lookup_hit", "_lookup_miss"))


# Each question comes with the other sets of counters that settle it just as well.
_NCU_QUESTIONS: dict[OpenQuestion, list[tuple[str, ...]]] = {
    OpenQuestion("How often do global loads hit L1?", _with_outcomes(_L1)): [
        _with_outcomes(_L1)[:2],
        _with_outcomes(_L1)[1:],
    ],
    OpenQuestion(
        "How often do the kernel's own loads hit L2?",
        _with_outcomes(f"{_L2}_op_read"),
        "L2 Hit Rate (lts__t_sector_hit_rate.pct) is not that: it includes stores, traffic between the "
        "halves of L2, and background work. On Blackwell, add the same from syslts__ for host and peer memory.",
    ): [_with_outcomes(_L2)],
    OpenQuestion("How much reaches DRAM?", ("dram__bytes_read.sum", "dram__bytes_write.sum")): [
        ("dram__sectors_read.sum", "dram__sectors_write.sum")
    ],
    OpenQuestion(
        "Whose memory does the kernel use: this GPU's, the host's or a peer's?",
        tuple(f"{_L2}_aperture_{aperture}.sum" for aperture in ("device", "sysmem", "peer")),
        f"On Blackwell, the sysmem and peer counters start with syslts__, and {_L2}.sum is the device's.",
    ): [],
    OpenQuestion(
        "Does any traffic cross NVLink?",
        _NVLINK_BYTES,
        "Collect these apart: where they are out of reach, as in a VM, they fail the whole run.",
    ): [("nvlrx__bytes.sum.per_second", "nvltx__bytes.sum.per_second")],
}
_NVPROF_QUESTIONS: dict[OpenQuestion, list[tuple[str, ...]]] = {
    OpenQuestion(
        "How often do global loads hit L1 and L2?",
        ("global_hit_rate", "l2_tex_read_hit_rate"),
        "On Kepler: l1_cache_global_hit_rate, l2_l1_read_hit_rate and l2_texture_read_hit_rate.",
    ): [("l1_cache_global_hit_rate", "l2_l1_read_hit_rate")],
    OpenQuestion("How much reaches DRAM?", ("dram_read_transactions", "dram_write_transactions")): [
        ("dram_read_bytes", "dram_write_bytes")
    ],
    OpenQuestion("Does the kernel use host memory?", ("sysmem_read_transactions", "sysmem_write_transactions")): [],
}


def open_questions(measured: Iterable[str], tool: str, *, may_have_nvlink: bool) -> list[OpenQuestion]:
    """The usual questions about a kernel's memory traffic that the `measured` metrics cannot answer."""
    present = set(measured)

    def is_known(name: str) -> bool:
        return any(present.issuperset(source.needs) for source in sources(name))

    questions = _NVPROF_QUESTIONS if tool == "nvprof" else _NCU_QUESTIONS
    return [
        question
        for question, alternatives in questions.items()
        if (may_have_nvlink or question.metrics != _NVLINK_BYTES)
        and not any(all(map(is_known, names)) for names in (question.metrics, *alternatives))
    ]
