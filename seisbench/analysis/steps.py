"""Finding where a noisy series with outliers steps from one level to another."""

import math
from collections.abc import Sequence
from itertools import combinations, compress, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seisbench.analysis.ratio import LaunchSpeed, Ratio, speed_ratio, student

Series = NDArray[np.float64]

SHORTEST_LEVEL = 2
"""One point alone cannot be told from an outlier."""
_SHORTEST_PAST_LEVEL = 3  # outliers come in twos often enough
FEWEST_POINTS = _SHORTEST_PAST_LEVEL + SHORTEST_LEVEL
_LONGEST_COLLAPSE = 30
LEAST_STEP = 0.03
_FALSE_ALARMS = 0.01
_OUTLYING, _FAR_OUT = 3.0, 6.0
_OUTLIER_ODDS = 0.005
"""The likelihood of an outlier, over that of a point which lies exactly on its level."""
_NEARBY, _PLAUSIBLE = (1, 1.05, 1.15, 1.05, 1), 0.02
_LEAST_NOISE = 1e-3
_MAD_TO_SIGMA = 1.4826


class Step(NamedTuple):
    first: int
    """The index of the first point at the new level."""
    earliest: int
    latest: int
    """Nine times in ten, the step lies between `earliest` and `latest`."""
    ratio: Ratio


class Levels(NamedTuple):
    steps: list[Step]
    speeds: list[float]
    """The speed of each level. There is one more level than there are steps."""
    outliers: list[int]


def find_steps(
    speeds: Sequence[float], least_step: float = LEAST_STEP, odds: Sequence[float] | None = None
) -> Levels:
    """The levels of a series of speeds, the steps between them, and the outliers.

    `odds` say how likely a step is at each point, before the speeds are seen.
    They help to place a step, and have no say in whether there is one.
    """
    series = np.log(speeds)
    noise = _noise(series)
    # Outliers swell that first estimate. The scatter about the levels is nearer the truth.
    noise = max(_LEAST_NOISE, _scatter(_parts(series, _candidates(series, noise), noise))[0])
    least = math.log1p(least_step)
    edges = _significant(series, _candidates(series, noise), noise)
    edges = _large_enough(series, edges, noise, least)
    prior = np.log(odds) if odds is not None else np.zeros(len(series))
    ranges = []
    for n in range(1, len(edges) - 1):
        earliest, edges[n], latest = _placed(series, edges[n - 1 : n + 2], noise, prior)
        ranges.append((edges[n], earliest, latest))
    if cut := _collapse(series, edges[-2], noise, least):
        edges.insert(-1, cut)
        ranges.append((cut, cut, cut))
    parts = _parts(series, edges, noise)
    levels = [[*map(LaunchSpeed, np.exp(part).tolist())] for part in parts]
    steps = [
        Step(*place, speed_ratio(*sides))
        for place, sides in zip(ranges, pairwise(levels), strict=True)
    ]
    fits = np.concatenate([_fit(series[start:end], noise) for start, end in pairwise(edges)])
    return Levels(steps, [math.exp(part.mean()) for part in parts], np.flatnonzero(~fits).tolist())


def _noise(series: Series) -> float:
    """The noise, from the changes between neighbours, which steps and outliers hardly affect."""
    changes = abs(np.diff(series)) / math.sqrt(2)
    if not len(changes):
        return _LEAST_NOISE
    rough = _MAD_TO_SIGMA * np.median(changes)
    return max(_LEAST_NOISE, math.sqrt(np.mean(changes[changes <= _OUTLYING * rough] ** 2)))


def _misfit(distance: Series, noise: float) -> Series:
    """Minus the log likelihood. It is bounded, so one wild point cannot pay for a step."""
    return -np.log(np.exp(-((distance / noise) ** 2) / 2) + _OUTLIER_ODDS)


def _misfit_with_tails(distance: Series, noise: float) -> Series:
    """A point that fits neither of two levels more likely strayed from the nearer."""
    beyond = np.maximum(abs(distance) / (_FAR_OUT * noise), 1)
    return np.asarray(_misfit(distance, noise) + 2 * np.log(beyond))


def _candidates(series: Series, noise: float) -> list[int]:
    """The edges of the levels that fit best, where each step has a price: Viterbi's algorithm."""
    grain, price = noise / 4, math.log(len(series)) + 2
    levels = np.unique(np.round(series / grain)) * grain
    costs, starts = np.zeros(len(levels)), np.zeros(len(levels), int)
    best_start = [0]
    for index, value in enumerate(series):
        steps_here = costs > costs.min() + price
        starts[steps_here] = index
        costs = np.minimum(costs, costs.min() + price) + _misfit(levels - value, noise)
        best_start.append(int(starts[costs.argmin()]))
    edges = [len(series)]
    while edges[0]:
        edges.insert(0, best_start[edges[0]])
    return edges


def _significant(series: Series, edges: list[int], noise: float) -> list[int]:
    """Drops the weakest step until each passes a t test that allows for all the places tried."""
    while len(edges) > 2:
        parts = _parts(series, edges, noise)
        scatter, freedom = _scatter(parts)
        places = max(1, len(series) - 2 * SHORTEST_LEVEL + 1) * (len(parts) - 1)
        critical = student(max(1, freedom), 1 - _FALSE_ALARMS / (2 * places))
        sizes = np.array([len(part) for part in parts])
        errors = max(_LEAST_NOISE, scatter) * np.sqrt(1 / sizes[1:] + 1 / sizes[:-1])
        strengths = abs(np.diff([part.mean() for part in parts])) / (critical * errors)
        strengths[(sizes[:-1] < _SHORTEST_PAST_LEVEL) | (sizes[1:] < SHORTEST_LEVEL)] = 0
        if strengths.min() >= 1:
            break
        del edges[1 + int(strengths.argmin())]
    return edges


def _large_enough(series: Series, edges: list[int], noise: float, least: float) -> list[int]:
    """Keeps each step that is part of a rise or a fall of at least `least` in all."""
    levels = np.array([part.mean() for part in _parts(series, edges, noise)])
    ways, kept = np.sign(np.diff(levels)), np.zeros(len(levels) - 1, bool)
    for first, last in combinations(range(len(levels)), 2):
        change = levels[last] - levels[first]
        if abs(change) >= least and abs(change) >= np.ptp(levels[first : last + 1]):
            kept[first:last] |= ways[first:last] == np.sign(change)
    # The share of the best rests on these two levels, so neither is averaged with a neighbour.
    if levels.max() - levels[-1] >= least:
        best = int(levels.argmax())
        kept[[max(0, best - 1), best, -1]] = True
    return [edges[0], *compress(edges[1:-1], kept), edges[-1]]


def _collapse(series: Series, start: int, noise: float, least: float) -> int | None:
    """Where the newest points left the last level, if they scatter too much to make a new one."""
    end = len(series)
    for cut in range(max(start + _SHORTEST_PAST_LEVEL, end - _LONGEST_COLLAPSE), end - 1):
        (level,) = _parts(series, [start, cut], noise)
        if len(level) < _SHORTEST_PAST_LEVEL:
            continue
        spread = max(noise, level.std(ddof=1)) * math.sqrt(1 + 1 / len(level))
        limit = max(least, student(len(level) - 1, 1 - _FALSE_ALARMS / 10) * spread)
        distances = series[cut:] - level.mean()
        if distances.max() < -limit or distances.min() > limit:
            return cut
    return None


def _placed(
    series: Series, edges: Sequence[int], noise: float, prior: Series
) -> tuple[int, int, int]:
    """Where the middle one of three edges lies: at the earliest, most likely, and at the latest."""
    start, cut, end = edges
    levels = (part.mean() for part in _parts(series, edges, noise))
    before, after = (_misfit_with_tails(series[start:end] - level, noise) for level in levels)
    places = np.arange(min(cut, start + SHORTEST_LEVEL), max(cut, end - SHORTEST_LEVEL) + 1)
    log_odds = np.cumsum(after - before)[places - start - 1] + prior[places]
    odds = np.exp(log_odds - log_odds.max())
    low, high = places[np.searchsorted(np.cumsum(odds) / odds.sum(), [0.05, 0.95])].tolist()
    # Of the plausible places, the one that is most surely close: a lone peak is often noise.
    nearby = np.convolve(np.pad(odds, len(_NEARBY) // 2), _NEARBY, "valid")
    best = int(places[np.argmax(nearby * (odds > _PLAUSIBLE))])
    return min(low, best), best, max(high, best)


def _parts(series: Series, edges: Sequence[int], noise: float) -> list[Series]:
    """The points of each level, without its outliers."""
    return [series[start:end][_fit(series[start:end], noise)] for start, end in pairwise(edges)]


def _fit(part: Series, noise: float) -> NDArray[np.bool_]:
    """Which points are no outliers. At least half are not."""
    distances = abs(part - np.median(part))
    return np.asarray(distances <= max(_OUTLYING * noise, np.median(distances)))


def _scatter(parts: Sequence[Series]) -> tuple[float, int]:
    """The pooled standard deviation, and its degrees of freedom."""
    freedom = sum(len(part) - 1 for part in parts)
    return math.sqrt(sum(part.var() * len(part) for part in parts) / max(1, freedom)), freedom
