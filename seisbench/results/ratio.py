"""The ratio of two speeds, with an interval that is honest about launches.

Noise in timings is multiplicative, so everything is done on logarithms. A launch is the unit:
memory placement and neighbours differ between launches, and repeats in one cannot see that.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

CONFIDENCE = 0.95
MIN_EFFECT = 0.2  # identical launches on a shared machine often differ by a tenth


@dataclass(frozen=True)
class LaunchSpeed:
    speed: float
    repeats_s: Sequence[float] = ()


@dataclass(frozen=True)
class Ratio:
    """New over base: above 1 is faster."""

    base: float
    new: float
    low: float
    high: float

    @property
    def value(self) -> float:
        return self.new / self.base

    @property
    def verdict(self) -> Literal["faster", "slower", "not distinguishable"]:
        if self.low > 1:
            return "faster"
        return "slower" if self.high < 1 else "not distinguishable"


def speed_ratio(
    base: Sequence[LaunchSpeed],
    new: Sequence[LaunchSpeed],
    confidence: float = CONFIDENCE,
    min_effect: float = MIN_EFFECT,
) -> Ratio:
    """The ratio of geometric means; `min_effect` counts only with one launch on each side."""
    sides = [[math.log(launch.speed) for launch in side] for side in (base, new)]
    base_mean, new_mean = map(statistics.fmean, sides)
    most = max(sides, key=len)
    if min(map(len, sides)) > 1:
        margin = _welch_margin(sides, confidence)
    elif len(most) > 1:
        # Could the lone launch be one more of the others?
        error = statistics.stdev(most) * math.sqrt(1 + 1 / len(most))
        margin = _student(len(most) - 1, confidence) * error
    else:
        repeats = [[math.log(s) for s in side[0].repeats_s if s > 0] for side in (base, new)]
        margin = _welch_margin(repeats, confidence) + math.log1p(min_effect)
    change = new_mean - base_mean
    low, high = math.exp(change - margin), math.exp(min(change + margin, 700))
    return Ratio(math.exp(base_mean), math.exp(new_mean), low, high)


def _welch_margin(sides: Sequence[Sequence[float]], confidence: float) -> float:
    shares = [(statistics.variance(s) / len(s), len(s) - 1) for s in sides if len(s) > 1]
    variance = sum(share for share, _ in shares)
    if not variance:
        return 0.0
    freedom = 1 / sum((share / variance) ** 2 / count for share, count in shares)
    return _student(freedom, confidence) * math.sqrt(variance)


def _student(freedom: float, confidence: float) -> float:
    from scipy.special import stdtrit  # slow to import, and --help reads the defaults above

    return float(stdtrit(freedom, (1 + confidence) / 2))
