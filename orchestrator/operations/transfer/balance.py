"""Shares a run's bytes among flows so that they end together, and none has the links to itself for a while."""

from collections.abc import Callable, Sequence

_EVEN_ENOUGH = 0.015
_MOST_TRIES = 6
# Flows that take turns on one engine end apart whatever their shares, and moving bytes among them gains nothing.
_LEAST_GAIN_A_MOVED_BYTE = 0.2

Ends = Callable[[Sequence[int]], Sequence[float]]  # Runs flows of so many grains each, and gives when each ended.


def balanced(shares: Sequence[int], ends: Sequence[float], run: Ends) -> list[int]:
    """The sharing that gave the shortest run, of a few tries with the same total.

    `ends` are the flows' end times in a run with `shares`.
    """
    first, total = shares, sum(shares)
    tried = [(max(ends), list(shares))]
    while min(ends) < (1 - _EVEN_ENOUGH) * max(ends) and len(tried) <= _MOST_TRIES:
        shares = _in_proportion([share / end for share, end in zip(shares, ends, strict=True)], total)
        ends = run(shares)
        moved = sum(max(0, now - before) for now, before in zip(shares, first, strict=True)) / total
        tried.append((max(ends) * (1 + _LEAST_GAIN_A_MOVED_BYTE * moved), shares))
    return min(tried)[1]


def _in_proportion(rates: Sequence[float], total: int) -> list[int]:
    """Splits `total` in proportion to `rates`, in whole shares of at least one."""
    exact = [total * rate / sum(rates) for rate in rates]
    shares = [max(1, round(each)) for each in exact]
    while excess := sum(shares) - total:
        step = 1 if excess > 0 else -1
        movable = (place for place, share in enumerate(shares) if share > step)
        shares[max(movable, key=lambda place: step * (shares[place] - exact[place]))] -= step
    return shares
