"""Sizes as people write them: bytes, `64KiB`, `1.5 MB`, `0.5xL2` and `64KiB..256MiB:25`."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction

_UNITS = {"": 1, "b": 1, "byte": 1, "bytes": 1}
for _power, _letter in enumerate("kmgt", start=1):
    _UNITS |= {f"{_letter}b": 1000**_power, f"{_letter}ib": 1024**_power}

_SIZE = re.compile(r"(\d{1,20}\.?\d{0,20}|\.\d{1,20})(e\+?\d{1,2})?\s*(x\s*l2|[a-z]*)")
_LARGEST = 2**50
# One request of a whole warp, so that computed footprints end on no partial request.
_GRAIN = 512
_FORMS = "Write bytes (8388608), a size (8MiB, 1.5 MB), a multiple of L2 (0.5xL2) or a range (64KiB..256MiB:25)"


@dataclass(frozen=True)
class Size:
    """A number of bytes, or a multiple of a GPU's L2."""

    amount: float
    of_l2: bool = False

    def resolve(self, l2_bytes: int) -> int:
        """In bytes, on a GPU with an L2 of this size."""
        return on_grain(self.amount * l2_bytes) if self.of_l2 else int(self.amount)


@dataclass(frozen=True)
class SizeRange:
    """Sizes in a geometric series, with both ends. Each is twice the last unless `points` gives their number."""

    start: Size
    stop: Size
    points: int | None = None

    def count(self, l2_bytes: int) -> int:
        """How many sizes it has at most, without listing them."""
        ratio = self.stop.resolve(l2_bytes) / self.start.resolve(l2_bytes)
        return self.points or math.ceil(abs(math.log2(ratio))) + 1

    def resolve(self, l2_bytes: int) -> list[int]:
        """Its sizes in bytes, from the smallest, on a GPU with an L2 of this size."""
        start, stop = sorted((self.start.resolve(l2_bytes), self.stop.resolve(l2_bytes)))
        steps = self.count(l2_bytes) - 1
        if self.points is None:
            return [*(start << step for step in range(steps)), stop]
        # A dense range needs a finer grain, or neighbours would round to one size.
        gap = start * ((stop / start) ** (1 / max(steps, 1)) - 1)
        grain = _GRAIN if gap >= _GRAIN else 32
        inner = (on_grain(start * (stop / start) ** (step / steps), grain) for step in range(1, steps))
        return sorted({start, *(size for size in inner if start < size < stop), stop})


def on_grain(size: float, grain: int = _GRAIN) -> int:
    """Rounds a size to the nearest multiple of `grain`, and at least one."""
    return max(1, round(size / grain)) * grain


def parse_size(text: object) -> Size:
    """Reads one size. Raises ValueError with the valid forms."""
    match = _SIZE.fullmatch(str(text).strip().lower())
    if not match or not (match[3] in _UNITS or match[3].endswith("l2")):
        raise ValueError(f"'{text}' is not a size. {_FORMS}.")
    number = Fraction(match[1] + (match[2] or ""))
    if number > 0 and match[3].endswith("l2"):
        return Size(float(number), of_l2=True)
    amount = number * _UNITS.get(match[3], 1)
    if not 1 <= amount <= _LARGEST or (amount.denominator != 1 and _UNITS[match[3]] == 1):
        raise ValueError(f"'{text}' is not a whole number of bytes from 1 B to 1 PiB. {_FORMS}.")
    return Size(round(amount))


def parse_sizes(text: object) -> SizeRange:
    """Reads a range, or one size as a range of one."""
    start, dots, rest = str(text).partition("..")
    if not dots:
        return SizeRange(parse_size(start), parse_size(start))
    stop, colon, points = rest.partition(":")
    if colon and not (points.strip().isdecimal() and int(points) >= 2):
        raise ValueError(f"'{text}' needs a count of 2 or more after the colon. {_FORMS}.")
    return SizeRange(parse_size(start), parse_size(stop), int(points) if colon else None)


def format_size_range(low: float, high: float) -> str:
    """`24-32 MiB`, or one size where both ends are the same."""
    first, last = format_size(low), format_size(high)
    number, unit = first.split()
    return first if first == last else f"{number if last.endswith(f' {unit}') else first}-{last}"


def format_size(size: float) -> str:
    """Bytes in the largest binary unit that fits, as in `62.5 MiB`."""
    for unit, scale in (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if abs(size) >= scale:
            return f"{size / scale:.{4 if abs(size) >= 999.5 * scale else 3}g} {unit}"
    return f"{size:.0f} B"
