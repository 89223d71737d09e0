"""The two cures for a grid's dispersion: which weights to fit, and where time can be corrected."""

import dataclasses
import math
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from seisbench.case import DEFAULT_F0, Case
from seisbench.earth.model import Array
from seisbench.earth.time_dispersion import HIGHEST
from seisbench.earth.wavelet import Wavelet
from seisbench.errors import InputError, UnsupportedError
from seisbench.physics.equation import WaveEquation
from seisbench.physics.registry import BUILT_IN
from seisbench.physics.stencils import FEWEST_POINTS, Stencils
from seisbench.planning.scheme import Extremes
from seisbench.planning.support import is_outdated
from seisbench.planning.variants import require_own_kernels

EDGE_OF_THE_BAND = 0.01
"""A wavelet's band ends where its spectrum has fallen to this share of its peak."""

_BINS, _FAINTEST = 200, 1e-8  # The faintest is a share of the power.
_RICKERS_END = 3.6  # in peak frequencies
_SPEEDS_AN_OCTAVE, _SPEEDS = 12, 8
_CANDIDATES = 2 ** (np.arange(-30, 19) / 24)  # times the slowest wave's mean length
_PATH = 30  # periods; on a longer one, the fit would give up more of the band's top


class Band(NamedTuple):
    """A wavelet's power, as shares of the whole, at frequencies in kHz."""

    frequencies: Array
    power: Array

    @classmethod
    def of(cls, case: Case, wavelet: Wavelet | None, step: float) -> Self:
        """Values without times are an operator's input, which must not change the operator.

        So with `--f0` they count as that Ricker wavelet.
        """
        is_input = wavelet and wavelet.times is None and case.f0
        own = wavelet and not is_input and wavelet.spectrum(step, case.sample_interval or step)
        if not own:
            in_peaks = np.linspace(0, _RICKERS_END, _BINS + 1)[1:]
            own = in_peaks * (case.f0 or DEFAULT_F0) / 1e3, in_peaks**4 * np.exp(-2 * in_peaks**2)
        frequencies, power = own
        count = max(int(np.sum(power[::-1].cumsum() > _FAINTEST * power.sum())), 2)
        starts = np.arange(0, count, math.ceil(count / _BINS))
        sums, shares = (np.add.reduceat(each[:count], starts) for each in (frequencies, power))
        return cls(sums / np.diff(starts, append=count), shares / shares.sum())

    @property
    def mean(self) -> float:
        return max(float(self.frequencies @ self.power), float(self.frequencies[1]))

    @property
    def highest(self) -> float:
        return float(self.frequencies[self.power > EDGE_OF_THE_BAND**2 * self.power.max()][-1])

    def error(self, stencils: Stencils, spacing: float, speeds: Array, ms: float) -> float:
        """The grid's L2 error in plane waves of these speeds, after so long along an axis."""
        omega = 2 * np.pi * self.frequencies
        wavenumbers = np.outer(spacing / speeds, omega).clip(1e-9)
        ratios = stencils.speeds(wavenumbers.ravel()).reshape(wavenumbers.shape)
        phases = omega * ms * (ratios - 1)
        # Far out of phase, the square of the difference is twice the power on average.
        squares = np.where(wavenumbers < np.pi, -2 * np.expm1(-(phases**2) / 2), 1)
        return math.sqrt(np.mean(squares @ self.power))

    def step_for(self, error: float, ms: float) -> float:
        """The step that leaves this L2 error after so long, by a phase of ω³ dt² t / 24."""
        cubes = math.sqrt((2 * np.pi * self.frequencies) ** 6 @ self.power)
        return math.sqrt(24 * error / (cubes * ms))


def band_of(
    case: Case, equation: WaveEquation, extremes: Extremes, table: Wavelet | None
) -> Band | None:
    """None if nothing depends on it. The step is not yet known, so Taylor's stands in."""
    if case.weights != "fitted" and not case.time_correction:
        return None
    taylors = type(equation)(dataclasses.replace(equation.setting, fit_wavelength=None))
    step, _ = taylors.step_and_interval(extremes.peak)
    is_by_step = table and table.times is None and not case.sample_interval
    return Band.of(case, table, (is_by_step and case.dt) or step)


def check_cures(case: Case, kind: type[WaveEquation]) -> None:
    if case.fit_wavelength and case.weights != "fitted":
        raise InputError("--fit-wavelength holds fitted weights", "give --weights fitted too")
    asked = ["--weights fitted"] * (case.weights == "fitted")
    if case.time_correction:
        asked.append("--time-correction")
    if asked and case.scheme != "physical":
        require_own_kernels(case, f"take no {asked[0]}", "drop it")
        raise UnsupportedError(
            f"{asked[0]} is for the physical scheme", "drop it, or drop --scheme devito"
        )
    if case.time_correction and (why := why_no_time_correction(case, kind)):
        raise why


def why_no_time_correction(case: Case, kind: type[WaveEquation]) -> UnsupportedError | None:
    if case.time_order != 2:
        return UnsupportedError(
            f"--time-correction is for -to 2, and would add an error at -to {case.time_order}",
            "drop one of them; the correction is the cheaper",
        )
    if not kind.is_leapfrog or is_outdated(kind, "is_leapfrog"):
        return UnsupportedError(
            f"--time-correction holds only for a linear leapfrog step, and {kind.__name__} does "
            "not say that it has one",
            "drop it, or if that is so, set is_leapfrog = True beside its `step`",
        )
    return None


def corrected_step(case: Case, band: Band, step: float) -> float:
    """The step, or if it was not asked for, a shorter one at which no frequency is cut off."""
    longest = HIGHEST / (2 * math.pi * band.highest)
    if step <= longest:
        return step
    if case.dt:
        raise UnsupportedError(
            f"--dt {case.dt:g} is too long for --time-correction, which would cut off a wavelet "
            f"that reaches {1e3 * band.highest:.3g} Hz",
            f"give {0.99 * longest:.3g} or less, or leave --dt out",
        )
    return float(np.dtype(case.real).type(f"{0.99 * longest:.3g}"))


def typical_speeds(extremes: Extremes) -> Array:
    """In a steady gradient, a wave spends the same time in each octave of speed.

    They are rounded, so that a small change of the model leaves a fit as it is.
    """
    notes = np.round(_SPEEDS_AN_OCTAVE * np.log2([extremes.slowest, extremes.ranges["vp"][1]]))
    return np.exp2(np.linspace(notes[0], notes[1], _SPEEDS) / _SPEEDS_AN_OCTAVE)


def best_fit(band: Band, extremes: Extremes, spacing: float, order: int) -> float:
    """The `fit_wavelength` that gives this band the least error, over the model's speeds."""
    speeds = typical_speeds(extremes)
    lengths = np.maximum(_CANDIDATES * speeds[0] / band.mean, FEWEST_POINTS * spacing)

    def error(length: float) -> float:
        return band.error(Stencils(order, length / spacing), spacing, speeds, _PATH / band.mean)

    return min(sorted({float(f"{length:.3g}") for length in lengths}), key=error)


def steps_of(case: Case, equation: WaveEquation, peak: Mapping[str, float]) -> tuple[float, float]:
    """The equation's `step_and_interval`, less if a plug-in's rule ignores fitted weights."""
    setting, (step, interval) = equation.setting, equation.step_and_interval(peak)
    if case.problem in BUILT_IN or not setting.fit_wavelength:
        return step, interval
    taylors = dataclasses.replace(setting, fit_wavelength=None)
    if type(equation)(taylors).step_and_interval(peak) != (step, interval):
        return step, interval
    before, after = (
        (each.fastest, *abs(np.array([each.staggered, each.centred])).sum(axis=1))
        for each in (taylors.stencils, setting.stencils)
    )
    share = float(np.divide(before, after).min(initial=1))
    return setting.round_step(share * step), setting.round_step(share * interval)
