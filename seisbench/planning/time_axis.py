"""How many steps a run takes, when each one is, and how traces follow from what they record."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from seisbench.case import DEFAULT_F0, Case
from seisbench.earth import time_dispersion
from seisbench.earth.acquisition import ricker
from seisbench.earth.band_limited import (
    SAME_INTERVAL,
    SHIFTING_RADIUS,
    Chain,
    Cut,
    TimeMap,
    resampling,
)
from seisbench.earth.model import Array
from seisbench.earth.wavelet import SILENT, Wavelet
from seisbench.errors import InputError
from seisbench.physics.equation import Tap, WaveEquation
from seisbench.planning.support import LARGEST_COUNTS, images_by_parts
from seisbench.planning.variants import require_own_kernels

_ARRAYS_FOR_A_WAVELET, _WEIGHTS_A_SAMPLE, _WEIGHTS_OF_A_CORRECTION = 5, 90, 250
_SPARE_SAMPLES = 3  # with fewer, the end of a filtered trace is interpolated badly
_RICKERS_LEAD = 0.228  # periods before time 0, where it passes `SILENT`
_PERIODS_BEYOND = 1 / 8  # past the last sample, so that its derivatives can read ahead
_MATTERS = 2e-3  # of the peak: twice what Devito cuts off its Ricker


@dataclass(frozen=True)
class TimeAxis:
    """Kernels use tables at the step, and users see traces that start at time 0.

    Step k reads the receivers into row `first + k`, and adds that row of the source.
    """

    steps: int
    """All that are taken, with the lead-in and those that the last sample needs."""
    first: int
    step: float
    interval: float
    """Between the Ricker wavelet's rows, in ms. Two of Devito's examples step by less."""
    samples: int
    sample_interval: float
    recorded: range
    """The samples of a trace that the steps give. In Devito's scheme the ends may stay zero."""
    lead: int = 0
    """The row that is at time 0."""
    least_lead: int = 0
    """How many rows before time 0 the run has with any wavelet."""
    source_delay: float = 0.0
    """By how many steps the source acts after its row's time."""
    silent_rows: int = 0
    """How many of the source's first rows are zero, whatever the wavelet."""
    lags: Mapping[str, float] = field(default_factory=dict)
    """By how many steps each kind of trace is read before its row's time."""
    corrected_in: str = ""
    """The type in which the step's dispersion is taken out of the traces, if it is."""
    beyond: int = 0
    """The last steps, which only that correction reads."""

    @property
    def rows(self) -> int:
        return self.first + self.steps + 1

    @property
    def is_resampled(self) -> bool:
        """Whether any trace is more than a slice of its table."""
        return self.sample_interval != self.step or any([*self.lags.values(), self.corrected_in])

    @property
    def wavelet_bytes(self) -> int:
        """At the peak, while it is computed, with the weights of resampling. Each rank has both."""
        values = _ARRAYS_FOR_A_WAVELET * self.rows
        if self.sample_interval != self.step:
            values += _WEIGHTS_A_SAMPLE * max(self.rows, self.samples)
        if self.corrected_in:
            values += _WEIGHTS_OF_A_CORRECTION * self.rows
        return 8 * values

    def to_traces(self, kind: str, coarsest: float = 1.0) -> TimeMap:
        """From a kind's table to its traces. Its transpose takes data back to the table.

        They keep only the frequencies that samples can hold which lie `coarsest` steps apart.
        """
        if kind == "srca":
            return self.to_source().transposed()
        start = self.lead + self.lags.get(kind, 0.0)
        if not self.corrected_in or kind == "src":
            return self._to_samples(self.rows, start, coarsest)
        # With rows for all that rings before the run starts, its lead-in has no say in the map.
        origin, rows = (each + time_dispersion.RINGING for each in (self.lead, self.rows))
        correction = time_dispersion.from_the_steps(
            self.rows, start, origin, rows, self.corrected_in
        )
        return Chain(correction, self._to_samples(rows, origin, coarsest))

    def _to_samples(self, rows: int, start: float, coarsest: float) -> TimeMap:
        ratio, end = self.sample_interval / self.step, rows - 2 - self.beyond
        # The wavefields are at rest before the first row, and no step writes the last.
        known = (-math.inf, end)
        if (apart := int(coarsest / _SPARE_SAMPLES)) <= max(ratio, 1):
            return resampling(start, ratio, self.samples, rows, known, coarsest=coarsest)
        # A long filter is cheaper by way of fewer samples.
        last, first = divmod(end, apart)
        coarse = resampling(first, apart, last + 1, rows, known, coarsest=coarsest)
        start, ratio = (start - first) / apart, ratio / apart
        return Chain(coarse, resampling(start, ratio, self.samples, last + 1, (-math.inf, last)))

    def to_source(self) -> TimeMap:
        """From one value a trace sample to the source's table. A longer lead-in only adds zeros."""
        ratio = self.step / self.sample_interval
        start = (self.source_delay - self.lead) * ratio
        return resampling(start, ratio, self.rows, self.samples, skipped=self._skipped)

    def to_injected(self, wavelet: Array | None = None) -> TimeMap:
        """From a true source's table to what the steps must inject, which time correction changes.

        It keeps to the rows that `to_source` fills, unless `wavelet` begins earlier.
        """
        if not self.corrected_in:
            return Cut(0, self.rows, self.rows)
        is_early = wavelet is not None and wavelet[: self._skipped].any()
        silent = self.first + self.silent_rows if is_early else self._skipped
        return time_dispersion.for_the_steps(
            self.rows, self.lead - self.source_delay, silent, self.corrected_in
        )

    @property
    def _skipped(self) -> int:
        return self.lead - self.least_lead + self.first + self.silent_rows

    def ricker(self, f0_hz: float) -> Array:
        rows = np.arange(self.rows, dtype=np.float64) + (self.source_delay - self.lead)
        return self._silenced(ricker(self.interval * rows, f0_hz))

    def table_of(self, wavelet: Wavelet, band_limited: bool) -> Array:
        """The wavelet's value for each row."""
        if wavelet.times is None:
            values = wavelet.sampled(self.samples, self.sample_interval)
            return self.to_source()(values[:, None])[:, 0]
        start = (self.source_delay - self.lead) * self.step
        return self._silenced(wavelet.sampled(self.rows, self.step, start, band_limited))

    def _silenced(self, table: Array) -> Array:
        return np.where(np.arange(self.rows) < self.silent_rows, 0.0, table)


def time_axis(
    case: Case, equation: WaveEquation, interval: float, wavelet: Wavelet | None
) -> TimeAxis:
    """The equation's setting has the step, and `interval` is the Ricker wavelet's."""
    step, first = equation.setting.dt, int(equation.second_order)
    steps = case.steps or _steps_until(case, interval, first)
    samples = first + steps + 1
    axis = TimeAxis(steps, first, step, interval, samples, step, range(first, samples - 1))
    if equation.setting.is_physical:
        axis = _with_true_times(axis, equation)
    if case.sample_interval:
        axis = _with_interval(axis, case, case.sample_interval)
    if equation.setting.is_physical or axis.is_resampled:
        axis = _recorded_to_the_end(axis)
    if images_by_parts(case, equation):
        beyond = math.ceil(_PERIODS_BEYOND * 1e3 / (case.f0 or DEFAULT_F0) / step)
        axis = dataclasses.replace(axis, steps=axis.steps + beyond)
    lead = _lead(axis, case, wavelet, equation.setting.is_physical)
    if case.time_correction:
        beyond = time_dispersion.steps_beyond(axis.steps)
        axis = dataclasses.replace(
            axis, steps=axis.steps + beyond, corrected_in=case.real, beyond=beyond
        )
    if axis.is_resampled:
        require_own_kernels(case, "record at their step", "drop --sample-interval")
    if lead:
        lack = f"start at time 0, and the wavelet begins {lead * step:.4g} ms before time 0"
        require_own_kernels(case, lack, "delay it by that much")
    recorded = range(0 if lead else axis.recorded.start, axis.recorded.stop)
    return dataclasses.replace(axis, steps=axis.steps + lead, lead=lead, recorded=recorded)


def _steps_until(case: Case, interval: float, first: int) -> int:
    if case.tn / interval > (most := LARGEST_COUNTS["steps"]):
        raise InputError(f"--tn {case.tn:g} needs over {most:,} steps; shorten it")
    # In the run's precision, so that a near tie falls as it does in Devito.
    real = np.dtype(case.real).type
    steps: int = math.ceil((real(case.tn) + real(interval)) / real(interval)) - 1 - first
    if steps < 1:
        raise InputError(
            f"--tn {case.tn:g} ends before the first step of {interval:.4g} ms; lengthen it"
        )
    return steps


def _with_true_times(axis: TimeAxis, equation: WaveEquation) -> TimeAxis:
    """A system of first order takes its source midway between two steps.

    It is added after the step, so in a field that lags it acts as part of the next one, unless it
    is early. Under reciprocity the times are those of the direct run.
    """
    equation = type(equation)(dataclasses.replace(equation.setting, spread=None))

    def lag(taps: list[Tap]) -> float:
        fields = {equation.lag(t.field): t.field for t in taps if t.field in equation.fields()}
        if len(fields) > 1:
            raise InputError(
                f"one trace taps {' and '.join(fields.values())}, whose lags differ",
                "give each `lag` a kind of trace of its own",
            )
        return next(iter(fields), 0.0)

    lags = {kind: lag(taps) for kind, taps in equation.receivers().items()}
    if equation.second_order:
        return dataclasses.replace(axis, lags=lags, least_lead=axis.first)
    is_early = any(tap.is_early for tap in equation.source())
    return dataclasses.replace(
        axis,
        lags=lags,
        source_delay=0.5 + lag(equation.source()) - is_early,
        least_lead=SHIFTING_RADIUS,
        silent_rows=int(is_early),  # The source that is reciprocal to a force's stress leads it.
    )


def _with_interval(axis: TimeAxis, case: Case, interval: float) -> TimeAxis:
    """With `--tn`, the count of samples does not depend on the step."""
    duration = (axis.samples - 1) * axis.step if case.steps else case.tn * axis.step / axis.interval
    intervals, most = duration / interval, LARGEST_COUNTS["steps"]
    if not 1 - SAME_INTERVAL <= intervals <= most:
        raise InputError(
            f"--sample-interval {interval:g} divides the run's {duration:.5g} ms into "
            + (f"over {most:,} samples" if intervals > 1 else "no samples"),
            "give it in ms, such as 4",
        )
    whole = round(intervals)
    if abs(intervals - whole) > SAME_INTERVAL * whole / 4:
        whole = math.floor(intervals) if case.steps else math.ceil(intervals)
    if abs(interval / axis.step - 1) < SAME_INTERVAL:
        interval = axis.step
        if not axis.lags:  # Devito's own axis
            return axis
    return dataclasses.replace(axis, samples=whole + 1, sample_interval=interval)


def _recorded_to_the_end(axis: TimeAxis) -> TimeAxis:
    last_row = math.ceil((axis.samples - 1) * (axis.sample_interval / axis.step))
    if axis.is_resampled:
        last_row += SHIFTING_RADIUS
    steps = last_row + 1 - axis.first
    return dataclasses.replace(axis, steps=max(axis.steps, steps), recorded=range(axis.samples))


def _lead(axis: TimeAxis, case: Case, wavelet: Wavelet | None, is_physical: bool) -> int:
    """How many steps the run takes before time 0."""
    early = 0.0
    if wavelet is None and is_physical:
        early = _RICKERS_LEAD * 1e3 / (case.f0 or DEFAULT_F0) / axis.interval
    elif wavelet and wavelet.times is not None:
        early = -wavelet.curve.span[0] / axis.step
    if early > (most := LARGEST_COUNTS["steps"]):
        raise InputError(
            f"the wavelet begins over {most:,} steps before time 0",
            "give its times in ms" if wavelet else "raise --f0, which is in Hz",
        )
    if wavelet and wavelet.times is not None:
        before = wavelet.before_time_0(axis.step, is_physical)
        heard = np.flatnonzero(before > SILENT)
        matters = before.max(initial=0) > (SILENT if is_physical else _MATTERS)
        early = len(before) - heard[0] + axis.source_delay if matters else 0
    return max(math.ceil(early) + axis.first if early > 0 else 0, axis.least_lead)
