"""Scaled units, and the base units that they become: ns, byte, hz, and rates per second."""

from dataclasses import dataclass
from functools import lru_cache

_SECONDS = {"s": 0, "second": 0, "sec": 0}
for _prefix, _exponent in (("m", -3), ("u", -6), ("µ", -6), ("μ", -6), ("n", -9)):
    _SECONDS |= {_prefix + word: _exponent for word in ("s", "second", "sec")}
_PREFIXES = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4, "p": 5}
_COUNTED = (
    "% block branch branches byte bytes cluster cycle inst instruction issue pass register request sample "
    "sector sectors sm thread tpc warp wavefront"
)
_KNOWN = {*_COUNTED.split(), "ns", "hz", "s"}


@dataclass(frozen=True)
class Unit:
    """A printed value times `factor` times ten to the `exponent` is in `base`."""

    base: str
    exponent: int = 0  # Apart from the factor, so that 741.86 us is exactly 741860 ns.
    factor: float = 1

    @property
    def is_scaled(self) -> bool:
        """Whether a printed value has to be converted to be in `base`."""
        return self.exponent != 0 or self.factor != 1

    @property
    def is_known(self) -> bool:
        """Whether it is a unit that profilers print, and not just a word after a number."""
        return all(part.lower() in _KNOWN for part in self.base.split("/"))


@lru_cache(maxsize=1024)
def parse_unit(text: str, kilobyte: int = 1000) -> Unit:
    """Reads a printed unit such as `Mbyte` or `GB/s`. `kilobyte` is what KB means: 1024 to nvprof."""
    above, slash, below = (part.strip() for part in text.partition("/"))
    top = _single_unit(above, kilobyte)
    if not slash:
        return top
    in_seconds = _SECONDS.get(below.lower())
    bottom = _single_unit(below, kilobyte) if in_seconds is None else Unit("s", in_seconds)
    base = f"{top.base}/{bottom.base}"
    return Unit("hz" if base == "cycle/s" else base, top.exponent - bottom.exponent, top.factor / bottom.factor)


def _single_unit(text: str, kilobyte: int) -> Unit:
    word = text.lower()
    if word in _SECONDS:
        return Unit("ns", _SECONDS[word] + 9)
    for ending, base, kilo in (
        ("byte", "byte", 1000),
        ("bytes", "byte", 1000),
        ("hz", "hz", 1000),
        ("ib", "byte", 1024),
        ("b", "byte", kilobyte),
    ):
        power = _PREFIXES.get(word.removesuffix(ending)) if word.endswith(ending) else None
        if power is not None:
            return Unit(base, 3 * power) if kilo == 1000 else Unit(base, factor=kilo**power)
    return Unit(text)
