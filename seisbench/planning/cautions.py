"""What would run, but is unlikely to be what its user wants: warnings, and a few refusals."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from seisbench.case import flag
from seisbench.case.values import mute_points
from seisbench.earth.acquisition import extent_of, inside
from seisbench.earth.band_limited import FLAT_BAND
from seisbench.earth.model import Array
from seisbench.earth.water import water_column
from seisbench.errors import InputError, UnsupportedError
from seisbench.physics.equation import WaveEquation
from seisbench.physics.stencils import WAVENUMBERS
from seisbench.physics.taps import vanishes
from seisbench.planning.checkpoints import Checkpointing
from seisbench.planning.dispersion import EDGE_OF_THE_BAND
from seisbench.planning.simulation import Simulation
from seisbench.text import counted

_WORST_SPEED_ERROR = 0.05
_ABSURD_RECOMPUTATION = 10
_RICKERS_EDGE = 2.764  # of its band, in peak frequencies
# The largest cards run about 270,000 threads at once and have 50 MB of cache or more.
_POINTS_TO_FILL_A_GPU = 160**3
_OFF_THE_SURFACE = "give a depth of more than 0, or drop --free-surface"


def cautions(simulation: Simulation) -> Iterator[str]:
    case = simulation.case
    _check_mute_and_mask(simulation)
    if not case.task:
        check_sources(simulation, np.array([case.source]), "--source")
    yield from _dispersion(simulation)
    yield from _coarse_samples(simulation)
    yield from _mute_in_seconds(simulation)
    if not case.task and simulation.receiver_count and isinstance(case.receivers, str):
        receivers = [simulation.receiver_positions()]
        yield from receiver_cautions(simulation.equation, receivers, case.receivers)
    if case.boundary == "cpml" and not case.nbl:
        yield "a CPML of 0 points absorbs nothing; give --nbl 10 or more"
    if case.scratch and case.snapshots != "disk":
        yield "--scratch was not used; to keep snapshots there, give --snapshots disk"


def underused(simulation: Simulation, ranks: int, groups: int) -> Iterator[str]:
    each, shots = simulation.points // ranks, simulation.shots
    if simulation.case.device != "cpu" and each < _POINTS_TO_FILL_A_GPU:
        grid = "-d 256 256 256" if simulation.setting.ndim == 3 else "-d 4096 4096"
        enough = grid if simulation.case.model else counted(_POINTS_TO_FILL_A_GPU, "point")
        yield (
            f"{counted(each, 'point')} a rank are too few to fill a GPU, so this understates its "
            f"speed; give each rank {enough} or more"
        )
    if shots < groups:
        yield (
            f"{counted(shots, 'shot')} would leave {groups - shots} of {groups} groups idle; "
            "raise --shots or --ranks-per-shot"
        )


def recomputation(device: str | None, division: Checkpointing | None) -> Iterator[str]:
    if division and (factor := division.recompute_factor) > _ABSURD_RECOMPUTATION:
        more = "nodes" if device == "cpu" else "GPUs"
        yield (
            f"the recomputation factor is {factor:,.0f}, as there is room for only "
            f"{counted(division.checkpoints, 'checkpoint')}; raise --memory, or use more {more}"
        )


def _check_mute_and_mask(simulation: Simulation) -> None:
    case, time, model = simulation.case, simulation.time, simulation.model
    for name in ("mute", "mask_water"):
        if getattr(case, name) and case.task == "model":
            raise UnsupportedError(f"{flag(name)} is for rtm and fwi", "drop it, or use one")
    if case.mute_taper and not case.mute:
        raise InputError("--mute-taper is the taper of --mute", "give that too, or drop it")
    end = (time.samples - 1) * time.sample_interval
    if case.mute and min(ms for _, ms in mute_points(case.mute)) >= end:
        raise InputError(
            f"--mute {case.mute} lasts until the run has ended, at {end:.5g} ms",
            "give each point as METRES:MS, or run for longer",
        )
    lines = ((range(x, x + 1), *map(range, model.shape[1:-1])) for x in range(model.shape[0]))
    if case.mask_water and not any(water_column(model, (*at, range(1))).any() for at in lines):
        raise InputError(
            "--mask-water finds no water at the top of the model",
            "drop it, or give the water a vs of 0 and a vp of at most 1.55 km/s",
        )


def _mute_in_seconds(simulation: Simulation) -> Iterator[str]:
    line, quarter_period = simulation.case.mute, 0.25 / simulation.setting.f0
    if line and 0 < (last := max(ms for _, ms in mute_points(line))) < quarter_period:
        yield f"--mute ends at {last:g} ms, so it leaves the direct wave in; its times are in ms"


def _dispersion(simulation: Simulation) -> Iterator[str]:
    stencils, frequency = simulation.setting.stencils, _peak_frequency_khz(simulation)
    wavelength = simulation.extremes.slowest / frequency if frequency else math.inf
    # With fewer, a wave along an axis is too slow by over that share.
    needed = 2 * np.pi / WAVENUMBERS[stencils.speeds() >= 1 - _WORST_SPEED_ERROR][-1]
    order = f"order {stencils.order}" + (" with its fitted weights" if stencils.points else "")
    if (points := wavelength / max(simulation.setting.spacing)) < needed:
        finer = f"-s {wavelength / needed:.2g} or less"
        if simulation.files and not simulation.case.model_spacing:
            finer += " with the model's own as --model-spacing"
        yield (
            f"the slowest wave has {points:.2g} points a wavelength at {1e3 * frequency:.3g} Hz, "
            f"and {order} needs {needed:.2g}, so the grid distorts it; for true traces give "
            f"{finer}, a higher -so or a lower frequency"
        )


def _coarse_samples(simulation: Simulation) -> Iterator[str]:
    interval = simulation.time.sample_interval
    if interval <= simulation.dt:
        return
    if 2 * (highest := _highest_frequency_khz(simulation)) * interval > FLAT_BAND:
        yield (
            f"samples {interval:g} ms apart weaken all above {500 * FLAT_BAND / interval:.3g} Hz, "
            f"and the wavelet reaches {1e3 * highest:.3g} Hz; lower --sample-interval"
        )


def check_snapshot_interval(simulation: Simulation) -> None:
    """An image sums the product of two waves, which needs two snapshots in the shortest period."""
    every = simulation.case.snapshot_every
    if every == 1:
        return
    if every >= max(simulation.steps, 2):
        raise UnsupportedError(
            f"--snapshot-every {every} leaves one snapshot of a run of "
            f"{counted(simulation.steps, 'step')}",
            "lower it, or run for longer",
        )
    highest = _highest_frequency_khz(simulation)
    if 2 * highest * every * simulation.dt > 1:
        raise UnsupportedError(
            f"snapshots {every * simulation.dt:.3g} ms apart undersample a wavelet that reaches "
            f"{1e3 * highest:.3g} Hz, so the gradient would be aliased",
            f"give --snapshot-every {max(1, int(1 / (2 * highest * simulation.dt)))} or less",
        )


def _highest_frequency_khz(simulation: Simulation) -> float:
    if simulation.given_wavelet is None:
        return _RICKERS_EDGE * _peak_frequency_khz(simulation)
    spectrum = abs(np.fft.rfft(simulation.given_wavelet))
    band = np.flatnonzero(spectrum > EDGE_OF_THE_BAND * spectrum.max())
    return int(band.max(initial=0)) / (len(simulation.given_wavelet) * simulation.dt)


def _peak_frequency_khz(simulation: Simulation) -> float:
    if simulation.given_wavelet is None:  # two of Devito's examples play their Ricker too fast
        return simulation.setting.f0 * simulation.time.interval / simulation.dt
    spectrum = abs(np.fft.rfft(simulation.given_wavelet))
    return int(spectrum.argmax()) / (len(simulation.given_wavelet) * simulation.dt)


def check_sources(simulation: Simulation, sources: Array, origin: str) -> None:
    """Refuse sources that reach out of the model, or that a free surface would silence."""
    equation, setting, array = simulation.equation, simulation.setting, simulation.source_array
    if simulation.case.source_array:
        extent = extent_of(simulation.model.shape, setting.spacing)
        for offset in array.extent:
            inside(sources + offset, extent, f"{origin}, with the offsets of --source-array")
    silent = np.flatnonzero(sources[:, -1] + array.extent[0, -1] <= 0)
    if not (setting.free_surface and len(silent)):
        return
    is_pressure = setting.mechanism == "pressure" and not setting.is_reciprocal
    for firing in simulation.firings:
        taps = filter(firing.fires, equation.source())
        if is_pressure or all(vanishes(equation, tap) for tap in taps):
            what = firing.kinds[0] if setting.is_reciprocal else f"such a {setting.mechanism}"
            end = "node" if setting.is_reciprocal else "shot"
            raise InputError(
                f"{origin}: {end} {silent[0] + 1} lies on the free surface, where "
                f"{'a pressure' if is_pressure else what} vanishes",
                _OFF_THE_SURFACE,
            )


def receiver_cautions(equation: WaveEquation, spreads: Iterable[Array], origin: str) -> list[str]:
    """`spreads` has each shot's receivers. Raises InputError if none of them can record."""
    if not equation.setting.free_surface:
        return []
    deaf, count = np.sum([(np.sum(each[:, -1] == 0), len(each)) for each in spreads], axis=0)
    kinds = equation.receivers()
    vanishing = [k for k, taps in kinds.items() if all(vanishes(equation, t) for t in taps)]
    if not (deaf and vanishing):
        return []
    verb = "is" if len(vanishing) == 1 else "are"
    cause = f"the free surface, where {' and '.join(vanishing)} {verb} always zero"
    end = "source" if equation.setting.is_reciprocal else "receiver"
    if deaf == count and len(vanishing) == len(kinds):
        raise InputError(f"{origin}: every {end} lies on {cause}", _OFF_THE_SURFACE)
    return [f"{origin} has {deaf:,} of {count:,} {end}s on {cause}; {_OFF_THE_SURFACE}"]
