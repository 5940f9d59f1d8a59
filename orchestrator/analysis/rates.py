"""Rates derived from counters, whichever profiler read them."""

from collections.abc import Mapping

from orchestrator.model.counters import lookup

_HITS_OF = {
    "l1_hit_pct": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld",
    # Not lts__t_sector_hit_rate, which counts traffic between the halves of L2 and background too.
    "l2_hit_pct": "lts__t_sectors_srcunit_tex",
    "l2_read_hit_pct": "lts__t_sectors_srcunit_tex_op_read",
    "l2_write_hit_pct": "lts__t_sectors_srcunit_tex_op_write",
}


def derived_rates(counters: Mapping[str, object]) -> dict[str, float]:
    """The hit rates that these counters give, by column. One with missing counters or no traffic is left out.

    A rate can exceed 100%, since its hits and its total come from different passes.
    """
    rates = {}
    for rate, base in _HITS_OF.items():
        hits, total = lookup(counters, f"{base}_lookup_hit.sum"), lookup(counters, f"{base}.sum")
        if hits is not None and total:
            rates[rate] = 100 * hits / total
    return rates
