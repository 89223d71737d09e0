"""The part of the model in which each shot of a survey runs, and a fair sample of the shots."""

import itertools
from typing import Any

import numpy as np

from seisbench.case import Case
from seisbench.earth.damping import Indices


def fair_sample(geometry: Any, count: int, case: Case) -> Indices:
    """The numbers of `count` shots, one from each of as many equal stretches of the survey.

    Without windows that is each stretch's middle shot. Windows are all of one size, so what sets
    their costs apart is their receivers: each shot then keeps the sample's count of those nearest
    to the whole survey's share.
    """
    total = len(geometry.sources)
    chosen = (2 * np.arange(count) + 1) * total // (2 * count)
    if case.aperture is None:
        return chosen
    receivers, owed = geometry.receiver_counts(), 0.0
    ends = np.arange(count + 1) * total // count
    for number, (start, stop) in enumerate(itertools.pairwise(ends)):
        stretch = np.arange(start, stop)
        owed += receivers[stretch].mean()
        order = np.lexsort((abs(stretch - chosen[number]), abs(receivers[stretch] - owed)))
        chosen[number] = stretch[order[0]]
        owed -= receivers[chosen[number]]
    return chosen
