"""The ratio of two speeds, with an interval that is honest about launches.

Noise in timings is multiplicative, so everything is done on logarithms. A launch is the unit:
memory placement and neighbours differ between launches, and repeats in one cannot see that.
"""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

CONFIDENCE = 0.95
MIN_EFFECT = 0.2  # identical launches on a shared machine often differ by a tenth
_TRIMMED = 0.2
_FEWEST_TO_TRIM = 8  # fewer pairs would be left too few degrees of freedom


@dataclass(frozen=True)
class LaunchSpeed:
    speed: float
    repeats_s: Sequence[float] = ()


class Noise(NamedTuple):
    """The variance of an estimate, and the degrees of freedom with which that is known."""

    variance: float = 0.0
    freedom: float = math.inf


@dataclass(frozen=True)
class Ratio:
    """New over base: above 1 is faster."""

    base: float
    new: float
    noise: Noise
    confidence: float = CONFIDENCE
    allowance: float = 0.0
    """What the interval is widened by, as a logarithm, for noise that could not be measured."""

    @property
    def value(self) -> float:
        return self.new / self.base

    @property
    def margin(self) -> float:
        """Half the interval, as a logarithm."""
        errors = student(self.noise.freedom, (1 + self.confidence) / 2)
        return min(self.allowance + errors * math.sqrt(self.noise.variance), 600)

    @property
    def low(self) -> float:
        return self.value * math.exp(-self.margin)

    @property
    def high(self) -> float:
        return self.value * math.exp(self.margin)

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
    most, allowance = max(sides, key=len), 0.0
    if min(map(len, sides)) > 1:
        noise = noise_of_sum(map(noise_of_mean, sides))
    elif len(most) > 1:
        # Could the lone launch be one more of the others?
        noise = Noise(statistics.variance(most) * (1 + 1 / len(most)), len(most) - 1)
    else:
        repeats = [[math.log(s) for s in side[0].repeats_s if s > 0] for side in (base, new)]
        noise, allowance = noise_of_sum(map(noise_of_mean, repeats)), math.log1p(min_effect)
    base_speed, new_speed = (math.exp(statistics.fmean(side)) for side in sides)
    return Ratio(base_speed, new_speed, noise, confidence, allowance)


def paired_ratio(speeds: Sequence[tuple[float, float]], confidence: float = CONFIDENCE) -> Ratio:
    """From the base's and the new speed in each of three or more pairs.

    It is the trimmed mean of the pairs' ratios, with Tukey and McLaughlin's interval. A burst of
    other work, which hits one launch of a pair, therefore neither moves nor widens it.
    """
    ranked = sorted(speeds, key=lambda pair: pair[1] / pair[0])
    cut = int(_TRIMMED * len(ranked)) if len(ranked) >= _FEWEST_TO_TRIM else 0
    kept = ranked[cut : len(ranked) - cut]
    winsorised = [math.log(new / base) for base, new in kept + [kept[0], kept[-1]] * cut]
    variance = statistics.variance(winsorised) * (len(ranked) - 1) / (len(kept) * (len(kept) - 1))
    base_speed, new_speed = map(statistics.geometric_mean, zip(*kept, strict=True))
    return Ratio(base_speed, new_speed, Noise(variance, len(kept) - 1), confidence)


def mean_ratio(ratios: Sequence[Ratio], weights: Sequence[float]) -> Ratio:
    """The weighted geometric mean of independent ratios, over a base of 1."""
    shares = [(ratio, weight / sum(weights)) for ratio, weight in zip(ratios, weights, strict=True)]
    change = sum(share * math.log(ratio.value) for ratio, share in shares)
    noise = noise_of_sum(Noise(share**2 * r.noise.variance, r.noise.freedom) for r, share in shares)
    # What one launch cannot see, such as a slow hour, may be common to all the cases.
    allowance = sum(share * ratio.allowance for ratio, share in shares)
    return Ratio(1.0, math.exp(change), noise, ratios[0].confidence, allowance)


def noise_of_mean(values: Sequence[float]) -> Noise:
    if len(values) < 2:
        return Noise()
    return Noise(statistics.variance(values) / len(values), len(values) - 1)


def noise_of_sum(noises: Iterable[Noise]) -> Noise:
    """The noise of a sum, with Welch and Satterthwaite's degrees of freedom."""
    parts = [noise for noise in noises if noise.variance]
    if not (variance := sum(part.variance for part in parts)):
        return Noise()
    return Noise(variance, 1 / sum((p.variance / variance) ** 2 / p.freedom for p in parts))


def student(freedom: float, share: float) -> float:
    """The quantile of Student's t."""
    from scipy.special import stdtrit  # slow to import, and --help reads the defaults above

    return float(stdtrit(freedom, share))
