"""Refusing values that do not go together."""

import shlex

import numpy as np

from seisbench.case import DEFAULTS, Case, flag
from seisbench.errors import InputError, UnsupportedError
from seisbench.physics.equation import LinearisedEquation, WaveEquation, states
from seisbench.physics.registry import BUILT_IN
from seisbench.planning.layout import bytes_a_value
from seisbench.planning.variants import require_own_kernels

_SNAPSHOT_KEYS = ("snapshots", "snapshot_every", "compress", "scratch")
# Planning lays out every shot, and a wavelet from a file at every step.
LARGEST_COUNTS = {
    "shots": 10**6,
    "receivers": 10**8,
    "steps": 10**6,
    "repeats": 10**6,
    "ranks_per_shot": 10**6,
}


def check_supported(case: Case, equation: type[WaveEquation]) -> None:
    check_counts(case)
    _check_program(case)
    if case.time_order not in equation.time_orders:
        orders = " or ".join(map(str, equation.time_orders))
        raise UnsupportedError(
            f"{case.problem} has no time order {case.time_order}; use -to {orders}"
        )
    if "jacobian" in case.operator and not issubclass(equation, LinearisedEquation):
        raise UnsupportedError(
            f"{case.problem} has only the forward and adjoint operators; use one of them, or "
            f"derive {equation.__name__} from LinearisedEquation"
        )
    if case.receivers == "none" and "adjoint" in case.operator:
        raise UnsupportedError(f"{case.operator} is driven by receivers; drop --receivers none")
    if case.field and case.model:
        raise UnsupportedError("--field and --model each give the whole model; drop one")
    own_adjoint = states(equation, "adjoint_step")
    if case.operator == "jacobian_adjoint" and own_adjoint and not states(equation, "correlate"):
        raise InputError(
            f"{equation.__name__} has its own adjoint_step, so its gradient needs correlate too; "
            "define it, or drop adjoint_step to have both derived"
        )
    _check_boundaries(case, equation)
    _check_snapshots(case)
    _check_scales(case)


def check_counts(case: Case) -> None:
    for name, most in LARGEST_COUNTS.items():
        if isinstance(count := getattr(case, name), int) and count > most:
            remedy = "give fewer"
            if name == "shots":
                remedy = "run fewer, and project the cost of them all with --total-shots"
            raise InputError(f"{flag(name)} is {count:,}, and the limit is {most:,}", remedy)


def _check_program(case: Case) -> None:
    """Refuse what docs/programming/outside-programs.md has no words for."""
    if not case.program:
        if case.program_error is not None:
            raise InputError("--program-error is for --program", "give that too, or drop it")
        return
    try:
        shlex.split(case.program)[0]
    except (ValueError, IndexError):
        raise InputError("--program is no whole command", "quote it as a shell would") from None
    if case.problem not in BUILT_IN:
        raise UnsupportedError("no --program knows a plug-in's equation", "use a built-in problem")
    if case.operator != "forward" and not case.task:
        raise UnsupportedError(
            f"a --program is given no -op {case.operator}",
            "use -op forward, or for a gradient seisbench survey --task fwi",
        )
    if case.receivers == "none":
        raise UnsupportedError("a --program is checked by its traces", "drop --receivers none")
    for name in ("variant", "edit", "source_array", "save_fields"):
        if getattr(case, name) != DEFAULTS[name]:
            raise UnsupportedError(f"--program does not go with {flag(name)}", "drop one of them")


def refuse_program(case: Case) -> None:
    """For work on seisbench's own kernels, which must never pass for a program's."""
    if case.program:
        raise InputError(
            "this works on seisbench's own kernels, and would ignore --program",
            "drop it, or use the command seisbench run, survey or sweep",
        )


def _check_boundaries(case: Case, equation: type[WaveEquation]) -> None:
    has_free_surface = equation.has_free_surface and not is_outdated(equation, "has_free_surface")
    if case.free_surface and not has_free_surface:
        raise UnsupportedError(
            f"the step of {case.problem} has no free surface", "drop --free-surface"
        )
    if case.boundary == "cpml" and (reason := why_no_cpml(equation, case.time_order)):
        raise UnsupportedError(f"{case.problem} has no CPML: {reason}", "use --boundary sponge")
    if case.boundary == "cpml" and case.nbl == 1:
        raise UnsupportedError("a CPML of one point can be unstable", "give --nbl 10 or more")
    is_pressure = case.source_type in (None, "pressure") and not (case.moment or case.source_array)
    if case.free_surface and is_pressure and case.source and case.source[-1] == 0:
        raise InputError(
            "a source cannot lie on a free surface, where a pressure vanishes",
            "give --source a depth of more than 0",
        )


def why_no_cpml(equation: type[WaveEquation], time_order: int) -> str | None:
    stater = WaveEquation if is_outdated(equation, "why_no_cpml") else equation
    return stater.why_no_cpml(time_order)


def images_by_parts(case: Case, equation: WaveEquation) -> bool:
    """Whether snapshots hold u in place of u_tt, and the residual takes the two derivatives.

    In 16 bits, u_tt raises rounding's short, fast waves, which sparse snapshots then alias.
    """
    if (case.dtype, case.task) != ("mixed", "rtm") or not isinstance(equation, LinearisedEquation):
        return False
    has_all = equation.second_differences.keys() >= {*equation.memos()}
    return has_all and not is_outdated(type(equation), "second_differences")


def is_outdated(equation: type[WaveEquation], name: str, by: str = "step") -> bool:
    """A plug-in that rewrites its parent's method must itself say what that supports."""
    return not issubclass(_owner(equation, name), _owner(equation, by))


def _owner(equation: type[WaveEquation], name: str) -> type:
    return next(kind for kind in equation.__mro__ if name in vars(kind))


def check_axes(case: Case, ndim: int) -> None:
    for name in ("spacing", "model_spacing", "source", "topology"):
        count = len(getattr(case, name) or ())
        if count not in (0, ndim) and not (name.endswith("spacing") and count == 1):
            raise InputError(f"{flag(name)} has {count} values but the grid has {ndim} axes")
    for sizes in fixed_blocks(case):
        given = "--block-shape" if sizes in (case.block_shape or ()) else "a block in --schedule"
        if ndim == 2 and len(sizes) % 3 == 0:
            raise UnsupportedError(f"{given} takes two sizes a level on a 2-D grid, not three")
        levels = block_levels(sizes)
        if any(outer % inner for outer, inner in zip(levels[0], levels[-1], strict=True)):
            raise InputError(
                f"{given} gives the outer level first, then inner sizes that divide it, "
                "as in 64 64 8 8"
            )


def fixed_blocks(case: Case) -> list[tuple[int, ...]]:
    """Every block shape that `--block-shape` or `--schedule` gives."""
    by_stage = (value for value in (case.schedule or {}).values() if isinstance(value, tuple))
    return [*(case.block_shape or ()), *by_stage]


def block_levels(sizes: tuple[int, ...]) -> list[tuple[int, ...]]:
    """The outer level, and any inner one."""
    half = len(sizes) // 2
    return [sizes] if len(sizes) <= 3 else [sizes[:half], sizes[half:]]


def _check_scales(case: Case) -> None:
    """Kernels hold the squares of the step and of the spacing, and their inverses."""
    largest = float(np.finfo(case.real).max) ** (1 / 3)
    spacings = ((n, h) for n in ("spacing", "model_spacing") for h in getattr(case, n) or ())
    given = [("--dt", "ms", case.dt), *((flag(name), "metres", h) for name, h in spacings)]
    for option, unit, value in given:
        if value and not 1 / largest < value < largest:
            raise InputError(
                f"{option} {value:g} is too {'small' if value < 1 else 'large'} to compute with in "
                f"{case.dtype}",
                f"give it in {unit}",
            )


def _check_snapshots(case: Case) -> None:
    given = " and ".join(
        flag(name) for name in _SNAPSHOT_KEYS if getattr(case, name) != DEFAULTS[name]
    )
    if not given:
        return
    if case.operator != "jacobian_adjoint" and case.task not in ("rtm", "fwi"):
        what = "--task model" if case.task else f"-op {case.operator}"
        other = "--task rtm or fwi" if case.task else "-op jacobian_adjoint"
        raise UnsupportedError(f"{what} keeps no snapshots", f"drop {given}, or use {other}")
    require_own_kernels(case, "keep every step in memory", f"drop {given}")
    if case.compress and case.snapshots == "checkpoints":
        raise UnsupportedError(
            "checkpoints must be exact, as steps are recomputed from them",
            "drop --compress, or use --snapshots memory or disk",
        )
    if (case.compress or 0) > (width := 8 * bytes_a_value(case.dtype)):
        raise UnsupportedError(
            f"--compress {case.compress} is more than the {width} bits of a {case.dtype} value",
            "give fewer, such as 12",
        )


def exact_and_without_snapshots(case: Case) -> Case:
    """For the other operators of a check that holds a gradient to be exact."""
    if case.snapshot_every > 1 or case.compress:
        raise UnsupportedError("with --snapshot-every or --compress a gradient is not exact")
    return case.replace(**{name: DEFAULTS[name] for name in _SNAPSHOT_KEYS})
