"""The axes of a plot: their range, their ticks and where a value falls."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

_MOST_TICKS = 8


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    base: int | None  # Of its logarithm; None where it is linear.
    ticks: list[float]

    def share(self, values: ArrayLike) -> NDArray[np.float64]:
        """0 at the low end and 1 at the high one."""
        warp = np.log if self.base else np.asarray
        low, high = warp(self.low), warp(self.high)
        return np.asarray((warp(np.asarray(values, dtype=np.float64)) - low) / (high - low), dtype=np.float64)


def linear_scale(low: float, high: float, from_zero: bool = True) -> Scale:
    if from_zero:
        low, high = min(low, 0), max(high, 0) if high or low < 0 else 1
    rough = (high - low) / 6
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    ticks = [index * step for index in range(math.floor(low / step), math.ceil(high / step - 0.05) + 1)]
    return Scale(ticks[0], max(high, ticks[-1]), None, ticks)


def log_scale(low: float, high: float, base: int) -> Scale:
    first, last = math.floor(math.log(low, base) + 1e-9), math.ceil(math.log(high, base) - 1e-9)
    last = max(last, first + 1)
    powers = range(first, last + 1, math.ceil((last - first + 1) / _MOST_TICKS))
    return Scale(float(base) ** first, float(base) ** last, base, [float(base) ** power for power in powers])
