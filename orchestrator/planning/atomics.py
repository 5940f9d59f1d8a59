"""Which points would measure atomics over a link that has none.

Without native atomics, a GPU reads the word and then writes it. That is still atomic among its own threads, so the
output is right, and the time and the counts are those of other traffic. Sysmem is not refused, since what atomics do
over PCIe is one of the questions that users bring.
"""

from collections.abc import Iterable

from orchestrator.model.hardware import Site
from orchestrator.model.work import Curve
from orchestrator.model.workload import Workload


def lack_of_atomics(sites: Iterable[Site]) -> str | None:
    """Says which link of these sites has no native atomics, or None where none is known to lack them."""
    for link in (site.link for site in sites if site.link and site.link.native_atomics is False):
        return f"the {link.kind} link lacks native atomics, so each would reach the peer as a read and a write"
    return None


def why_no_atomics(curve: Curve, workload: Workload, sites: Iterable[Site]) -> str | None:
    """The reason to skip a curve that measures atomics over such a link, or None."""
    is_atomic_chase = workload.pattern == "chase" and curve.params.get("access") == "atomic"
    return lack_of_atomics(sites) if workload.pattern == "atomic" or is_atomic_chase else None
