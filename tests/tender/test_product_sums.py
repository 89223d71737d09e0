import json

import numpy as np
import pytest
from helpers import ROOT

from seisbench.analysis.answers import Answer

RANDOM = np.random.default_rng(0)


def gained_error(found, expected, answer):
    gain = np.reshape(answer.gain, (-1, *[1] * (expected.ndim - 1 - answer.axis)))
    return np.linalg.norm(gain * (found - expected)) / np.linalg.norm(gain * expected)


@pytest.mark.parametrize(
    ("name", "shape"), [("fields/image", (150, 130, 120)), ("traces/p", (3, 400, 50))]
)
def test_the_error_is_the_l2_error_under_the_gain(name, shape):
    """The estimate's standard deviation is 3%."""
    expected = RANDOM.normal(size=shape) * np.exp(-np.arange(shape[-1]) / 50)
    answer = Answer.of(name, expected)
    assert answer.error_of(expected) < 1e-6
    for found in (expected + 1e-3 * RANDOM.normal(size=shape), 1.01 * expected, expected + 1e-3):
        truth = gained_error(found, expected, answer)
        assert answer.error_of(found) == pytest.approx(truth, rel=0.12)


def test_faint_late_samples_count():
    gather = RANDOM.normal(size=(1000, 40)) * np.where(np.arange(1000) < 200, 1, 0.01)[:, None]
    cut = gather * (np.arange(1000) < 500)[:, None]
    assert np.linalg.norm(gather - cut) < 0.02 * np.linalg.norm(gather)
    assert Answer.of("traces/rec", gather).error_of(cut) > 0.2


def test_zeros_are_no_answer():
    assert Answer.of("fields/image", np.zeros((5, 5))) is None


def test_the_sums_of_a_stored_answer_never_change():
    """Tenders hold them."""
    stored = json.loads((ROOT / "tests/tender/answer-1.json").read_text())
    assert Answer(**stored).error_of(np.sin(np.arange(600.0)).reshape(5, 12, 10)) < 1e-6
