"""Refusing values that do not go together."""

import math

from seisbench.case import Case, flag
from seisbench.errors import InputError, UnsupportedError
from seisbench.physics.equation import LinearisedEquation, WaveEquation
from seisbench.planning.reference_memory import REFERENCE_PROBLEMS
from seisbench.planning.tiles import MOST_THREADS
from seisbench.values import split_opt

_REFERENCE_LINEARISED = ("acoustic", "acoustic_sa", "tti")
_OF_STATEMENTS = ("cse-algo", "cse-min-cost", "deriv-collect", "fact-schedule")
_OF_LOOPS = ("cire-maxpar", "cire-mingain", "cire-schedule", "expand", "index-mode", "linearize")
_DEVICE_OPTIONS = {"tuned": _OF_STATEMENTS, "reference": (*_OF_STATEMENTS, *_OF_LOOPS)}


def check_supported(case: Case, equation: type[WaveEquation]) -> None:
    if case.time_order not in equation.time_orders:
        orders = " or ".join(map(str, equation.time_orders))
        raise UnsupportedError(
            f"{case.problem} has no time order {case.time_order}; use -to {orders}"
        )
    if case.operator != "forward" and not issubclass(equation, LinearisedEquation):
        raise UnsupportedError(
            f"{case.problem} implements only the forward operator; use -op forward, or derive "
            f"{equation.__name__} from LinearisedEquation"
        )
    if case.receivers == "none" and "adjoint" in case.operator:
        raise UnsupportedError(f"{case.operator} is driven by receivers; drop --receivers none")
    if case.field and case.model:
        raise UnsupportedError("--field and --model each give the whole model; drop one")
    if case.device in ("gpu", "emulated"):
        _check_device(case)
    if case.variant == "reference":
        _check_reference(case)


def _check_device(case: Case) -> None:
    if case.mpi_mode not in (None, "basic"):
        raise UnsupportedError(
            f"Devito has no halo mode {case.mpi_mode} for a device; use --mpi-mode basic"
        )
    usable = _DEVICE_OPTIONS[case.variant]
    for option in split_opt(case.opt or "advanced")[1]:
        if option not in usable:
            raise UnsupportedError(
                f"--opt {option!r:.60} is not for the {case.variant} variant on a device; drop it, "
                f"set the tile with -bs, or choose from {', '.join(usable)}"
            )
    for sizes in case.block_shape or ():
        if len(sizes) > 3 or math.prod(sizes) > MOST_THREADS:
            raise UnsupportedError(
                f"on a device --block-shape is one thread block, of at most {MOST_THREADS} points; "
                "try 2 4 32, or 4 64 on a 2-D grid"
            )


def _check_reference(case: Case) -> None:
    if case.problem not in REFERENCE_PROBLEMS:
        raise UnsupportedError(f"Devito has no solver for {case.problem}; use --variant tuned")
    if case.operator != "forward" and case.problem not in _REFERENCE_LINEARISED:
        raise UnsupportedError(
            f"Devito's {case.problem} solver has only the forward operator; use --variant tuned"
        )
    if case.problem == "acoustic_sa" and case.nbl == 0:
        raise UnsupportedError("Devito's acoustic_sa solver needs an absorbing layer; raise --nbl")


def check_axes(case: Case, ndim: int) -> None:
    for name in ("spacing", "source", "topology"):
        count = len(getattr(case, name) or ())
        if count not in (0, ndim) and (name, count) != ("spacing", 1):
            raise InputError(f"{flag(name)} has {count} values but the grid has {ndim} axes")
    for sizes in case.block_shape or ():
        if ndim == 2 and len(sizes) % 3 == 0:
            raise UnsupportedError("--block-shape takes two sizes a level on a 2-D grid, not three")
        levels = block_levels(sizes)
        if any(outer % inner for outer, inner in zip(levels[0], levels[-1], strict=True)):
            raise InputError(
                "--block-shape gives the outer level first, then inner sizes that divide it, "
                "as in 64 64 8 8"
            )


def block_levels(sizes: tuple[int, ...]) -> list[tuple[int, ...]]:
    """The outer level, and any inner one."""
    half = len(sizes) // 2
    return [sizes] if len(sizes) <= 3 else [sizes[:half], sizes[half:]]
