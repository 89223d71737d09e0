"""What each run of a shot injects and records, and which sources and receivers a problem has."""

from dataclasses import dataclass

from seisbench.case import Case, flag
from seisbench.earth.model import Array
from seisbench.earth.source_array import SourceArray
from seisbench.errors import InputError, UnsupportedError
from seisbench.physics.equation import Setting, Tap, WaveEquation
from seisbench.physics.registry import BUILT_IN
from seisbench.planning.support import is_outdated
from seisbench.planning.time_axis import TimeAxis
from seisbench.planning.variants import require_own_kernels
from seisbench.text import counted

_MOMENTS = {2: ("xx", "zz", "xz"), 3: ("xx", "yy", "zz", "xy", "xz", "yz")}
_PROBLEMS_WITH = {"force": "viscoacoustic or an elastic problem", "moment": "an elastic problem"}
_MODEL_DIRECTLY = "model from the true sources, without --spread nodes"


@dataclass(frozen=True)
class Firing:
    """One run of a shot. A node takes one for each kind of trace, and any other shot just one."""

    kinds: tuple[str, ...]
    """The kinds of trace that it gives, by the names under which they are stored."""
    wavelet: Array
    """The true source's, with one value for each row of its table."""
    table: Array
    """What the steps inject, shaped (row, element of the source)."""

    def fires(self, tap: Tap) -> bool:
        return tap.dual_of is None or tap.dual_of in self.kinds


def firings_of(
    equation: WaveEquation, array: SourceArray, time: TimeAxis, wavelet: Array
) -> list[Firing]:
    kinds, table = tuple(equation.receivers()), array.fired(wavelet, equation.setting.dt)
    table = time.to_injected(wavelet)(table)
    if not equation.setting.is_reciprocal:
        return [Firing(kinds, wavelet, table)]
    return [Firing((k,), wavelet, equation.dual_wavelet(k, table[:, 0])[:, None]) for k in kinds]


def check_firing(case: Case, equation: WaveEquation) -> None:
    """Refuse a source or a kind of trace that this equation cannot give."""
    _check_source(case, equation)
    _check_axes(case, equation.setting.ndim)
    if case.record and (own := tuple(equation.receivers())) != case.record:
        lacking = [name for name in case.record if name not in own] or case.record
        remedy = f"record only p, or use {_PROBLEMS_WITH['force']}"
        if "p" not in own:
            remedy = "drop --record, or have its `receivers` follow `setting.record`"
        raise UnsupportedError(
            f"{case.problem} records {' and '.join(own)}, and not {' or '.join(lacking)}", remedy
        )


def _check_source(case: Case, equation: WaveEquation) -> None:
    if case.source_type and case.moment:
        raise InputError("--source-type and --moment each say what the source is", "drop one")
    mechanism, kind = equation.setting.mechanism, type(equation)
    stater = WaveEquation if is_outdated(kind, "mechanisms", by="source") else kind
    if mechanism not in stater.mechanisms:
        raise UnsupportedError(
            f"the source of {case.problem} cannot be a {mechanism}",
            f"use {_PROBLEMS_WITH.get(mechanism, 'another source')}",
        )
    given = [name for name in ("moment", "source_array", "record") if getattr(case, name)]
    if mechanism == "force":
        given.append("source_type")
    if given:
        lack = "have only their own source and receivers"
        require_own_kernels(case, lack, f"drop {flag(given[0])}")


def _check_axes(case: Case, ndim: int) -> None:
    if case.moment and len(case.moment) != len(order := _MOMENTS[ndim]):
        raise InputError(
            f"--moment has {counted(len(case.moment), 'value')} but the grid is {ndim}-D",
            f"give {' '.join(order)}",
        )
    for name in (case.source_type, *(case.record or ())):
        if ndim == 2 and name in ("force-y", "vy"):
            raise InputError(
                f"a 2-D grid has the axes x and z, so there is no {name}",
                f"for the vertical, give {name[:-1]}z",
            )


def check_reciprocity(case: Case, setting: Setting) -> None:
    """Refuse nodes whose gathers would not be the true sources'. It needs the model's setting."""
    if not setting.is_reciprocal:
        return
    if case.problem not in BUILT_IN:
        raise UnsupportedError("a plug-in's equation need not be reciprocal", _MODEL_DIRECTLY)
    if not setting.is_physical:
        raise UnsupportedError("nodes are run only in the physical scheme", "drop --scheme devito")
    if case.source_array:
        raise UnsupportedError(
            "a node hears each source at one point, so it takes no --source-array",
            f"give the array's signature as --wavelet, or {_MODEL_DIRECTLY}",
        )
    has_shear = any((case.moment or ())[setting.ndim :])
    if has_shear and setting.wets_a_solid and setting.space_order > 2:
        raise UnsupportedError(
            "shear stencils shorten near water, so no receiver is reciprocal to a shear moment",
            f"use -so 2, or {_MODEL_DIRECTLY}",
        )
