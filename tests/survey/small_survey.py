"""One small survey, so that the tests and the tutorial share their compiled kernels."""

import json
from pathlib import Path

import numpy as np
from helpers import BIN, python

from seisbench import Case
from seisbench.results.store import load_fields

SHAPE = (60, 40)
CASE = Case(problem="acoustic", shape=SHAPE, space_order=4, dtype="float64", autotune="off")
CASE = CASE.replace(dt=2, steps=200, task="rtm", shots=6)
WINDOWED = CASE.replace(shape=(120, 40), aperture=60, max_offset=120)
"""Its windows are a sixth of the model, and with their layers they overlap."""


def with_blob(vp, x, z, strength=0.05):
    """A round change of the speed, about a quarter of a wavelength across."""
    across, down = np.indices(SHAPE)
    return vp * (1 + strength * np.exp(-((across - x) ** 2 + (down - z) ** 2) / 4))


def survey(case, *flags, meddling="", **options):
    """The finished command, as a user starts it; `meddling` names a function of meddling.py."""
    meddler = Path(__file__).with_name("meddling.py")
    program = [meddler, meddling] if meddling else [BIN / "seisbench"]
    words = [*program, "survey", *case.to_arguments(), *flags, "--json"]
    return python(*words, timeout=120, **options)


def record_and_fields(case, *flags, **options):
    (record,) = json.loads(survey(case, *flags, **options).stdout)
    return record, load_fields("results", record["id"])


def distance(values, expected):
    return np.linalg.norm(values - expected) / np.linalg.norm(expected)
