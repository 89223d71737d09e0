"""Wavelets and traces on another time axis, against the functions that they sample."""

import numpy as np
import pytest

from seisbench import Case, SeisbenchError
from seisbench.earth.acquisition import ricker
from seisbench.earth.band_limited import resampling
from seisbench.earth.wavelet import Wavelet
from seisbench.planning.plan import plan_case

CASE = Case(problem="acoustic", shape=(40, 30), dt=2, tn=1200, dtype="float64")
MANUAL = np.array([(0, 0), (20, 0.5), (40, -1), (60, 0.5), (80, 0)])
both_schemes = pytest.mark.parametrize("scheme", ["devito", "physical"])


def planned(table, **keys):
    return plan_case(CASE.replace(**keys), wavelet=Wavelet.of("wavelet", table))


def times_of(plan):
    return plan.dt * (np.arange(plan.time.rows) - plan.time.lead)


def tabled(times, hertz=10):
    return np.c_[times, ricker(times, hertz)]


@pytest.mark.parametrize("ratio", [0.31, 2.0, 7.3])
def test_resampling_keeps_the_band_and_polynomials_and_has_its_transpose(ratio):
    count = int(999 / ratio) + 1
    old, new = np.arange(1000.0)[:, None], ratio * np.arange(count)[:, None]
    to_new, nyquist = resampling(0, ratio, count, 1000, (0, 999)), np.pi / max(ratio, 1)
    inner = slice(count // 4, -count // 4)
    kept = nyquist * np.linspace(0, 0.75, 16)
    assert abs(to_new(np.cos(kept * old)) - np.cos(kept * new))[inner].max() < 1e-4
    if ratio > 1:
        assert abs(to_new(np.cos(np.linspace(nyquist, np.pi, 16) * old)))[inner].max() < 1e-4
    assert to_new((old / 500 - 1) ** 5) == pytest.approx((new / 500 - 1) ** 5, abs=1e-9)
    assert np.allclose(to_new(np.eye(1000)).T, to_new.transposed()(np.eye(count)), 0, 1e-15)


@both_schemes
@pytest.mark.parametrize(
    "pulse", [MANUAL, tabled(np.arange(0, 201.0, 4))], ids=["manual", "ricker"]
)
def test_rows_of_zeros_far_from_a_pulse_change_nothing(scheme, pulse):
    alone = planned(pulse, scheme=scheme)
    for padded in np.r_[pulse, [(1000, 0)]], np.r_[[(-1e9, 0)], pulse, [(600, 1e-9), (9000, 0)]]:
        plan = planned(padded, scheme=scheme)
        assert plan.case == alone.case
        assert plan.wavelet == pytest.approx(alone.wavelet, abs=1e-9)
    twice = planned(np.r_[pulse, pulse + np.array([800, 0])], scheme=scheme).wavelet
    assert twice == pytest.approx(alone.wavelet + np.roll(alone.wavelet, 400), abs=1e-9)


def test_a_level_is_held_across_a_gap():
    plan = planned([(0, 0), (4, 0.5), (8, 1), (10, 0.9), (11, 1), (1000, 1)])
    assert plan.wavelet[(times_of(plan) > 100) & (times_of(plan) < 900)] == pytest.approx(1)


@both_schemes
@pytest.mark.parametrize("spacing", ["even", "uneven", "very fine"])
def test_a_tone_above_the_steps_nyquist_frequency_is_left_out(scheme, spacing):
    times = np.arange(-100, 300, 0.02 if spacing == "very fine" else 0.25)
    times += 0.02 * np.sin(times) * (spacing == "uneven")
    tone = np.sin(2 * np.pi * 0.490 * times) * np.hanning(len(times))
    plan = planned(np.c_[times, ricker(times, 10) + tone], scheme=scheme)
    assert plan.wavelet == pytest.approx(ricker(times_of(plan), 10), abs=1e-3)
    assert plan.case.f0 == 10


def test_a_coarse_table_is_interpolated_within_its_band():
    plan = planned(tabled(np.arange(-200, 400, 12.0)))
    assert plan.wavelet == pytest.approx(ricker(times_of(plan), 10), abs=1e-3)


def test_devitos_scheme_keeps_its_steps_and_its_spline_for_an_ordinary_table():
    table = tabled(np.arange(-50, 300, 0.5))
    plan = planned(table, scheme="devito")
    assert plan.steps == plan_case(CASE).steps
    assert plan.wavelet[:150] == pytest.approx(table[100::4, 1], abs=1e-12)


@pytest.mark.parametrize(("dt", "tn"), [(2, 1200), (0.7, 300)])
def test_a_wavelet_of_1_hz_gets_the_layer_of_a_ricker_of_1_hz(dt, tn):
    table = tabled(np.arange(-400, 2400, 4.0), hertz=1)
    plan = planned(table, dt=dt, tn=tn)
    assert plan.case.f0 == 1
    assert plan.setting == plan_case(CASE.replace(scheme="physical", dt=dt, tn=tn, f0=1)).setting
    assert planned(table, f0=3).case.f0 == 3
    assert planned(table, scheme="devito").case.f0 == 10


@pytest.mark.parametrize("problem", ["acoustic", "elastic"])
def test_the_traces_shape_depends_on_neither_the_scheme_nor_the_wavelet(problem):
    for length in {"tn": 301}, {"steps": 77}:
        case = CASE.replace(problem=problem, **length)
        plans = (
            plan_case(case.replace(scheme="physical")),
            planned(MANUAL, problem=problem, **length),
        )
        assert {plan.time.samples for plan in plans} == {plan_case(case).time.samples}
    at_4_ms = CASE.replace(problem=problem, sample_interval=4)
    assert {plan_case(at_4_ms.replace(dt=dt)).time.samples for dt in (None, 0.3, 2)} == {301}


@pytest.mark.parametrize(
    ("table", "keys", "words"),
    [
        (MANUAL, {"sample_interval": 4000}, "into no samples.*give it in ms"),
        (MANUAL, {"sample_interval": 1e-4}, "over 1,000,000 samples"),
        (MANUAL, {"sample_interval": 4, "variant": "reference"}, "drop --sample-interval"),
        (MANUAL - (40, 0), {"variant": "reference"}, "before time 0.*delay it"),
        (MANUAL * (1e6, 1) - (4e7, 0), {}, "over 1,000,000 steps before time 0"),
    ],
)
def test_a_time_axis_that_cannot_be_run_is_refused(table, keys, words):
    with pytest.raises(SeisbenchError, match=words):
        planned(table, **keys)


def test_samples_too_far_apart_for_the_wavelet_get_a_warning():
    for interval, is_coarse in (8, False), (20, True):
        warnings = plan_case(CASE.replace(sample_interval=interval)).warnings
        assert any("lower --sample-interval" in each for each in warnings) == is_coarse
