"""A shot at the centre of a uniform medium that ends before any echo is back."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from seisbench.case import Case
from seisbench.checks.verify.difference import from_exact, receiver_place
from seisbench.checks.verify.green import Green, Spectrum
from seisbench.checks.verify.solver import Solver, uneven_spacing
from seisbench.earth.acquisition import ricker
from seisbench.earth.model import Array, Box, Fields
from seisbench.earth.presets import LayeredModel, known_fields
from seisbench.errors import InputError, UnsupportedError
from seisbench.physics.equation import states
from seisbench.physics.registry import BUILT_IN, find_equation, own_rules
from seisbench.planning.plan import Plan
from seisbench.workloads.workload import Inputs

# Q is low, so that a wave loses a good part of itself in two wavelengths.
MEDIUM = {
    "vp": 2.0,
    "vs": 1.2,
    "rho": 1.8,
    "qp": 15.0,
    "qs": 10.0,
    "epsilon": 0.0,
    "delta": 0.0,
    "gamma": 0.0,
    "theta": 0.6,
    "phi": 0.4,
}

USUAL_SHOT = dict.fromkeys(("source_type", "moment", "source_array", "record"))
"""The exact solutions are those of a problem's own source and receivers."""

# Lengths are in wavelengths and times in periods, both at the peak frequency.
_HALF_WIDTH = 3.5
_DELAY = 1.4  # the wavelet starts from 1e-7 of its peak
_PULSE = 1.0
_NEAREST, _FURTHEST, _FURTHEST_FROM_FORCE = 1.2, 2.0, 1.5
_FORCE_WIDTH = math.sqrt(2) / (2 * math.pi)  # gives the spectrum of the wavelet
_DIRECTIONS = np.array([(0, 0, 1), (4, 2, 5), (-5, 1, 2), (-3, -4, -4), (2, -3, -5)])
_OFF_NODE = np.array([0.31, 0.5, 0.77])  # spacings
_NBL = 5
_ITS_OWN = "its own"
_PADDING, _WRAP_ROUND = 4, 1e-6
_HIGHEST = 6  # times the peak frequency, where the spectrum is down to 1e-13

_SINC_ERROR = 1.2e-3
"""The most that the windowed sinc errs by along one axis, for waves of four points or more."""
DISPERSION_MARGIN = 2


class Misfit(NamedTuple):
    error: float
    """The relative error in the L2 norm."""
    tolerance: float
    """What dispersion, interpolation and rounding can explain."""
    where: str


def solved_as(problem: str) -> str:
    """The built-in problem whose exact solutions hold for this one, unless it has its own."""
    equation = find_equation(problem)
    if problem in BUILT_IN:
        return problem
    if states(equation, "greens_function"):
        return _ITS_OWN
    if equation.same_as not in BUILT_IN:
        raise UnsupportedError(
            "no exact solution is known; a plug-in can define `greens_function`, or name a "
            "built-in problem in `same_as`"
        )
    return equation.same_as


def in_uniform(case: Case, medium: Mapping[str, float], solver: Solver) -> Plan:
    assert case.shape
    needs, rules = find_equation(case.problem).needs, own_rules(case.problem)
    given = {name: medium[name] for name in known_fields(("vp", *needs)) & medium.keys()}
    return solver.plan(case, LayeredModel(case.shape, needs, [given], rules))


def recorded(plan: Plan, traces: Fields) -> Fields:
    """Devito's scheme never records the last sample."""
    return {name: values[: plan.time.recorded.stop] for name, values in traces.items()}


def drowned_traces(plan: Plan) -> list[str]:
    """A difference on so fine a grid makes the rounding of 16-bit stores ten times as loud."""
    kinds = plan.equation.receivers() if plan.case.dtype == "mixed" else {}
    return [name for name, taps in kinds.items() if any(tap.behind is not None for tap in taps)]


class UniformShot:
    """It has `points` a wavelength and `steps` a period of the P wave, or of a force's S wave."""

    def __init__(
        self,
        case: Case,
        ndim: int,
        points: float,
        steps: int,
        force: bool = False,
        finer: int = 1,
        on_nodes: bool = False,
    ) -> None:
        """`finer` divides the spacing, while the wavelength stays the same.

        In the physical scheme, source and receivers lie between the nodes unless `on_nodes`.
        """
        self.case, self.force = case, force
        self._is_physical = case.scheme == "physical"
        self._on_nodes = on_nodes or not self._is_physical
        self.wavelength = points * max(uneven_spacing(ndim))
        self.spacing = np.array(uneven_spacing(ndim)) / finer
        self.speed = MEDIUM["vs" if force else "vp"]
        self.period = self.wavelength / self.speed
        self.dt = float(np.float32(self.period / steps))
        self._centre = np.ceil(_HALF_WIDTH * self.wavelength / self.spacing).astype(int)
        self._source = self._centre + (not self._on_nodes) * _OFF_NODE[:ndim]

    def record(
        self, solver: Solver, offsets: Array, medium: Mapping[str, float] = MEDIUM
    ) -> tuple[Plan, Fields]:
        """The traces at these offsets from the source, until the pulse has passed the last."""
        periods = np.linalg.norm(offsets, axis=1).max() / self.wavelength + _PULSE
        steps = math.ceil((periods + (0 if self.force else _DELAY)) * self.period / self.dt)
        plan = self.plan(solver, offsets, medium, steps)
        times = self.dt * np.arange(plan.time.samples) - (_DELAY - 1) * self.period
        wavelet = ricker(times, 1000 / self.period) * (not self.force)
        inputs = Inputs(wavelet=wavelet, initial=self._kick if self.force else None)
        return plan, recorded(plan, solver.solve(plan, inputs).traces)

    def plan(self, solver: Solver, offsets: Array, medium: Mapping[str, float], steps: int) -> Plan:
        source = self._source * self.spacing
        case = self.case.replace(
            shape=(2 * self._centre + 1).tolist(),
            spacing=self.spacing.tolist(),
            nbl=_NBL,
            top_nbl=None,
            bottom_nbl=None,
            free_surface=False,
            model="constant",
            field=None,
            fit_wavelength=None,
            wavelet=None,
            sample_interval=None,
            **USUAL_SHOT,
            source=source.tolist(),
            receivers=solver.receiver_file(source + offsets),
            f0=1000 / self.period,
            dt=self.dt,
            steps=steps,
        )
        return in_uniform(case, medium, solver)

    def misfits(self, solver: Solver, medium: Mapping[str, float] = MEDIUM) -> list[Misfit]:
        """How far each trace lies from the exact one."""
        offsets = self._receivers()
        plan, traces = self.record(solver, offsets, medium)
        floor = from_exact(self.case.dtype, plan.steps)
        if not self._on_nodes:  # along each axis, at the source and at the receiver
            floor += 2 * len(self.spacing) * _SINC_ERROR
        misfits = []
        for name, exact, dispersion in self._exact(plan, offsets, medium):
            if name in drowned_traces(plan):
                continue
            errors = np.linalg.norm(traces[name] - exact, axis=0) / np.linalg.norm(exact, axis=0)
            allowed = DISPERSION_MARGIN * dispersion + floor
            for number, error in enumerate(np.where(np.isnan(errors), math.inf, errors).tolist()):
                where = receiver_place(plan, name, number)
                misfits.append(Misfit(error, float(allowed[number]), where))
        return misfits

    def speed_error(self, order: int, frequency: Array) -> Array:
        """The leading terms of a plane wave's relative error in speed, in space and in time.

        `frequency` is in multiples of the peak frequency.
        """
        kh = 2 * np.pi * frequency * self.spacing.max() / self.wavelength
        omega_dt = 2 * np.pi * frequency * self.dt / self.period
        in_space: Array = math.factorial(order // 2) ** 2 / math.factorial(order + 2) * kh**order
        return in_space + omega_dt**2 / 24

    def _receivers(self) -> Array:
        """Offsets, each of its own length and in its own direction."""
        directions = _DIRECTIONS if len(self.spacing) == 3 else _DIRECTIONS[:, ::2]
        furthest = _FURTHEST_FROM_FORCE if self.force else _FURTHEST
        distances = np.linspace(furthest, _NEAREST, len(directions)) * self.wavelength
        offsets = directions * (distances / np.linalg.norm(directions, axis=1))[:, None]
        return np.asarray(
            np.round(offsets / self.spacing) * self.spacing if self._on_nodes else offsets
        )

    def _kick(self, name: str, box: Box) -> Array:
        """The downward velocity that a unit impulse leaves; it lies half a point deeper."""
        ndim = len(box)
        if not name.endswith(f"v_{'xyz'[ndim - 1]}"):
            return np.zeros(1)
        centre = self._source + _NBL - np.eye(ndim)[-1] / 2
        axes = zip(np.ix_(*box), centre, self.spacing, strict=True)
        width = _FORCE_WIDTH * self.wavelength
        squared = sum(((index - middle) * step / width) ** 2 for index, middle, step in axes)
        return np.asarray(
            np.exp(-squared / 2) / (2 * np.pi * width**2) ** (ndim / 2) / MEDIUM["rho"]
        )

    def _exact(
        self, plan: Plan, offsets: Array, medium: Mapping[str, float]
    ) -> Iterator[tuple[str, Array, Array]]:
        """Each kind of trace, with the error that dispersion should give each receiver."""
        samples = plan.time.recorded.stop
        length = _PADDING * samples
        # A complex frequency damps what would wrap round, and keeps clear of the pole at 0.
        decay = -math.log(_WRAP_ROUND) / (length * self.dt)
        frequencies = np.fft.rfftfreq(length, self.dt)
        omega = 2 * np.pi * frequencies[frequencies * self.period < _HIGHEST, None] - 1j * decay
        problem, scheme = solved_as(self.case.problem), plan.setting.scheme
        green = Green(problem, medium, 1 / self.period, offsets, omega, scheme)
        if self.force:  # it strikes at the first step, which may come before time 0
            source = np.exp(1j * omega * plan.time.lead * self.dt)
            impulse = green.of_force(_FORCE_WIDTH * self.wavelength)
        else:
            source = self._wavelet_spectrum(omega)
            impulse = _own_response(plan, offsets, omega) or green.of_source()
        spectra = {name: source * values for name, values in impulse.items()}
        if not self._is_physical:
            spectra = self._with_devitos_quirks(spectra, omega, plan.equation.second_order)
        undo = np.exp(decay * self.dt * np.arange(samples))[:, None] / self.dt
        phase = self._phase_errors(omega.real * self.period / (2 * np.pi), offsets)
        for name, spectrum in spectra.items():
            typical = np.linalg.norm(spectrum * phase, axis=0) / np.linalg.norm(spectrum, axis=0)
            yield name, np.fft.irfft(spectrum, length, axis=0)[:samples] * undo, typical

    def _with_devitos_quirks(
        self, spectra: dict[str, Spectrum], omega: Spectrum, second_order: bool
    ) -> dict[str, Spectrum]:
        """A source is added to one cell, and a first-order system takes it between two steps.

        Velocities are half a step behind.
        """
        half_step = np.exp(-0.5j * omega * self.dt)
        source = 1 if self.force else self.spacing.prod() * (1 if second_order else half_step)
        return {
            name: source * values * (half_step if name == "rec2" else 1)
            for name, values in spectra.items()
        }

    def _wavelet_spectrum(self, omega: Spectrum) -> Spectrum:
        ratio = omega * self.period / (2 * np.pi)
        shape = 2 / math.sqrt(math.pi) * self.period * ratio**2 * np.exp(-(ratio**2))
        return np.asarray(shape * np.exp(-1j * omega * _DELAY * self.period))

    def _phase_errors(self, frequency: Array, offsets: Array) -> Array:
        """The errors in radians, shaped (frequency, receiver)."""
        error = self.speed_error(self.case.space_order, frequency)
        if solved_as(self.case.problem) == "viscoelastic" and not self._is_physical:
            # Its memory variables are half a step out, and its Q at f0 is about π times the least.
            error = error + frequency * self.dt / self.period / (2 * MEDIUM["qs"])
        radians = 2 * np.pi * frequency * np.linalg.norm(offsets, axis=1) / self.wavelength
        return np.asarray(radians * error)


def _own_response(plan: Plan, offsets: Array, omega: Spectrum) -> dict[str, Spectrum]:
    if solved_as(plan.case.problem) != _ITS_OWN:
        return {}
    point = plan.model.read((range(1),) * plan.setting.ndim)
    medium = {name: values.item() for name, values in point.items()}
    response = plan.equation.greens_function(medium, offsets, omega)
    kinds, shape = plan.equation.receivers(), (len(omega), len(offsets))
    if not response or any(k not in kinds or np.shape(v) != shape for k, v in response.items()):
        raise InputError(
            f"greens_function must give {' or '.join(kinds)}, shaped (frequency, receiver)"
        )
    return response
