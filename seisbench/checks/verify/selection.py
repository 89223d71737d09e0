"""Which checks a test holds. A typed flag replaces the test's own choice for that key."""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from seisbench.case import (
    DEFAULT_NBL,
    DEFAULTS,
    MPI_MODES,
    OPERATORS,
    Affects,
    Case,
    keys_affecting,
)
from seisbench.checks.verify.check import CHECKS, Check
from seisbench.errors import InputError, UnsupportedError
from seisbench.machine.cores import allowed_cores
from seisbench.physics.registry import BUILT_IN, find_equation
from seisbench.planning.decomposition import topologies
from seisbench.planning.dispersion import why_no_time_correction
from seisbench.planning.offers import is_offered, offers_on_device
from seisbench.planning.plan import plan_case
from seisbench.planning.support import fixed_blocks

# Uneven, so that no two axes, blocks or ranks are alike, and no row is whole vectors.
_SHAPES = {2: (35, 49), 3: (11, 13, 17)}
_TIMING_KEYS = keys_affecting(Affects.TIMING | Affects.RECORD)
_EXACT = ("analytic", "convergence")
_DEVITO, _PHYSICAL, _BOTH = ("devito",), ("physical",), ("devito", "physical")
_LINEAR = ("adjoint", "gradient")
# The operator under which a check is listed, for each operator that it says something about.
_LISTED_AS = {
    "adjoint": dict(zip(OPERATORS, ["adjoint"] * 2 + ["jacobian_adjoint"] * 2, strict=True)),
    "gradient": {name: name for name in ("jacobian", "jacobian_adjoint")},
    **{kind: {"forward": "forward"} for kind in (*_EXACT, "boundary")},
}

# Sizes that do not divide the grid, and two levels of them.
_BLOCKS = {2: ([7, 19], [15, 34, 5, 17]), 3: ([7, 5], [10, 9, 34, 5, 3, 17])}
_OPTS = ("advanced-fsg", "noop", "('advanced', {'cire-rotate': True})")
_MOST_TOPOLOGIES = 2


@dataclass(frozen=True)
class Selection:
    """What the user asked for."""

    flags: Mapping[str, Sequence[Any]]
    """Each typed key's values, as a case holds them."""
    checks: Sequence[str] = ()
    full: bool = False


@dataclass(frozen=True)
class _Part:
    """Some checks, for every problem."""

    checks: tuple[str, ...]
    scheme: tuple[str, ...] = _BOTH
    ndim: int = 2
    space_order: tuple[int, ...] = (4,)
    time_order: tuple[int, ...] = (2,)
    operator: tuple[str, ...] = ("forward",)
    dtype: tuple[str, ...] = ("float32",)
    boundaries: bool = False
    """Whether to use a free surface and a CPML, as far as the problem has them."""
    undispersed: bool = False
    """Whether to use fitted weights and time correction, as far as the problem has them."""
    varied: bool = False
    every_rank_count: bool = False


_QUICK = (
    _Part(("invariance",), _DEVITO, varied=True, every_rank_count=True),
    _Part(("invariance",), _PHYSICAL, every_rank_count=True),
    _Part(("invariance",), _DEVITO, ndim=3, space_order=(8,)),
    _Part(("reference", "analytic")),
    _Part(_LINEAR, operator=OPERATORS, dtype=("float64",)),
    _Part(("convergence",), _DEVITO, dtype=("float64",)),
    _Part(("boundary",), _PHYSICAL, space_order=(8,)),
)
# A dot test's products cancel too much for 16 bits, so each operator is compared with float64.
_MIXED = _Part(("invariance",), _PHYSICAL, operator=OPERATORS, dtype=("mixed",))
_FULL = (
    *(replace(part, scheme=_BOTH) for part in _QUICK),
    _Part(("invariance", *_LINEAR), operator=OPERATORS, dtype=("float64",), every_rank_count=True),
    _Part(("invariance", "reference"), operator=OPERATORS),
    _Part(("invariance", "analytic"), space_order=(2, 16)),
    _Part(("convergence",), space_order=(8,), dtype=("float64",)),
    _Part(("invariance",), ndim=3, space_order=(8,), varied=True, every_rank_count=True),
    _Part(("analytic",), ndim=3, space_order=(8,)),
    _Part(("reference",), ndim=3, dtype=("float64",)),
    _Part(_LINEAR, ndim=3, operator=OPERATORS, dtype=("float64",)),
    _Part(("boundary",), space_order=(8,), every_rank_count=True),
    _Part(("boundary",), ndim=3),
    _Part(("invariance",), ndim=3, operator=OPERATORS, boundaries=True, every_rank_count=True),
    _Part(("invariance",), varied=True, boundaries=True, every_rank_count=True),
    _Part(_LINEAR, _PHYSICAL, operator=OPERATORS, dtype=("float64",), undispersed=True),
    _Part(("invariance", "analytic", "boundary"), _PHYSICAL, space_order=(8,), undispersed=True),
    _MIXED,
    replace(_MIXED, operator=("forward",), boundaries=True, every_rank_count=True),
    _Part(CHECKS, time_order=(4,), operator=OPERATORS, dtype=("float64",)),
)


def checks_by_ranks(selection: Selection, rank_counts: Sequence[int]) -> dict[int, list[Check]]:
    """The first rank count gets every check; the others, those that look for MPI's faults."""
    quick = (*_QUICK, _MIXED) if "mixed" in selection.flags.get("dtype", ()) else _QUICK
    parts = _FULL if selection.full else quick
    parallel = [part for part in parts if part.every_rank_count]
    _refuse_the_impossible(_checks(selection, parts, rank_counts[0]), rank_counts)
    return {
        ranks: (place and _checks(selection, parallel, ranks)) or _checks(selection, parts, ranks)
        for place, ranks in enumerate(rank_counts)
    }


def _checks(selection: Selection, parts: Sequence[_Part], ranks: int) -> list[Check]:
    found: dict[str, Check] = {}
    for problem in selection.flags.get("problem", BUILT_IN):
        for kind in (kind for kind in CHECKS if kind in (selection.checks or CHECKS)):
            for part in (part for part in parts if kind in part.checks):
                for flags in _flags(selection, part, kind, problem, ranks):
                    check = Check(kind, flags, ranks)
                    key = {"opt": "advanced", "time_order": 2, **flags}
                    found.setdefault(kind + json.dumps(key, sort_keys=True), check)
    return list(found.values())


def _flags(
    selection: Selection, part: _Part, kind: str, problem: str, ranks: int
) -> Iterator[dict[str, Any]]:
    equation = find_equation(problem)
    axes: dict[str, Sequence[Any]] = {
        "scheme": part.scheme,
        "operator": part.operator,
        "space_order": [max(order, equation.least_space_order) for order in part.space_order],
        "dtype": part.dtype,
        **{key: values for key, values in selection.flags.items() if key not in _TIMING_KEYS},
        "problem": [problem],
    }
    if part.time_order != (DEFAULTS["time_order"],):
        axes.setdefault("time_order", [n for n in part.time_order if n in equation.time_orders])
    if part.boundaries:
        axes.setdefault("free_surface", [equation.has_free_surface])
        axes.setdefault("boundary", ["sponge" if equation.why_no_cpml(2) else "cpml"])
        if problem == "elastic_tti" and "field" not in axes:
            axes.setdefault("model", ["layered"])  # a free surface takes no tilt
    if part.undispersed and "physical" in axes["scheme"]:
        plain = Case(problem=problem, time_order=max(axes.get("time_order", [2])))
        axes.setdefault("weights", ["fitted"])
        axes.setdefault("time_correction", [not why_no_time_correction(plain, equation)])
    if "fitted" in axes.get("weights", ()) or any(axes.get("time_correction", ())):
        axes["scheme"] = selection.flags.get("scheme", _PHYSICAL)
    needs_devito = kind == "reference" or "reference" in axes.get("variant", ())
    if needs_devito and "devito" in selection.flags.get("scheme", _BOTH):
        axes["scheme"] = _DEVITO
    if kind != "invariance":
        axes.pop("autotune", None)
    if kind in ("gradient", "convergence", "boundary"):
        axes["dtype"] = ["float64"]  # coarser rounding would hide the trend
    if kind == "adjoint":
        axes["dtype"] = ["float64" if dtype == "mixed" else dtype for dtype in axes["dtype"]]
    if kind in _LISTED_AS:
        axes["operator"] = list(filter(None, map(_LISTED_AS[kind].get, axes["operator"])))

    # With one of these typed, a quick test checks that configuration and adds none of its own.
    is_configured = any(key in selection.flags for key in keys_affecting(Affects.LOOPS))
    for values in itertools.product(*axes.values()):
        mapping = Case.from_mapping(dict(zip(axes, values, strict=True))).to_mapping()
        flags = {key: mapping[key] for key in axes}
        flags["space_order"] = max(flags["space_order"], equation.least_space_order)
        ndim = _ndim(flags) or part.ndim
        changes: list[dict[str, Any]] = [{}]
        if kind == "invariance" and part.varied and (selection.full or not is_configured):
            cores = len(allowed_cores()) // ranks
            changes += _variations(flags, ndim, ranks, cores, selection.full and part.ndim == 2)
        for change in changes:
            yield _with_shape({**flags, **change}, ndim, ranks)


def _ndim(flags: Mapping[str, Any]) -> int | None:
    """The number of axes, if the typed flags imply one."""
    if "field" in flags:
        keys = {key: flags[key] for key in ("problem", "scheme", "field", "shape") if key in flags}
        return plan_case(Case.from_mapping(keys)).setting.ndim
    counts = [len(flags.get(key, ())) for key in ("shape", "source", "topology", "spacing")]
    counts += [3 for sizes in fixed_blocks(Case.from_mapping(flags)) if len(sizes) % 3 == 0]
    counts += [{3: 2, 6: 3}.get(len(flags.get("moment", ())), 0)]
    counts += [3 * ("vy" in flags.get("record", ()) or flags.get("source_type") == "force-y")]
    return next((count for count in counts if count > 1), None)


def _with_shape(flags: dict[str, Any], ndim: int, ranks: int) -> dict[str, Any]:
    """A small grid, grown until no rank's part is thinner than a halo."""
    if "shape" in flags or "field" in flags:
        return flags
    padding = (1 if flags.get("free_surface") else 2) * flags.get("nbl", DEFAULT_NBL)
    parts = flags.get("topology") or topologies(ranks, ndim)[0]
    least = [count * flags["space_order"] + 1 - padding for count in parts]
    return {**flags, "shape": list(map(max, _SHAPES[ndim], least))}


def _refuse_the_impossible(checks: Sequence[Check], rank_counts: Sequence[int]) -> None:
    """Bad input is an error; a combination that some checks cannot take only skips those."""
    if not checks:
        raise InputError("none of these checks is about this operator; drop --check or -op")
    refusals = []
    for check, ranks in itertools.product(checks, rank_counts):
        try:
            plan_case(check.case, ranks)
        except UnsupportedError as error:
            refusals.append(error)
    if len(refusals) == len(checks) * len(rank_counts):
        raise refusals[0]


def _variations(
    flags: Mapping[str, Any], ndim: int, ranks: int, cores: int, full: bool
) -> list[dict[str, Any]]:
    """Changes to one key at a time that must leave the answer alone.

    What `flags` sets is left out, and so is what no back end takes.
    """
    blocks = _BLOCKS[ndim]
    values: dict[str, list[Any]] = {
        "threads": sorted({3, max(cores, 2)} if full else {max(cores, 3)}),
        "block_shape": [[sizes] for sizes in (blocks if full else blocks[:1])],
        "schedule": [{"time_tile": steps} for steps in ((3, 8) if full else (3,))],
    }
    if ranks > 1:
        # Topologies that split the depth come first, as the default splits that axis last.
        others = sorted(topologies(ranks, ndim)[1:])
        values["topology"] = [list(t) for t in others[: _MOST_TOPOLOGIES if full else 1]]
        values["mpi_mode"] = list(MPI_MODES[1:] if full else MPI_MODES[-1:])
    case = Case.from_mapping(flags)
    if ndim == 2 and (full or ranks == 1) and offers_on_device(case)[0].uses_host_compiler:
        values["opt"] = list(_OPTS if full and ranks == 1 else _OPTS[:1])
    if full:
        values.update(autotune=["basic"], padding=[1])
    changes = ({key: value} for key, each in values.items() if key not in flags for value in each)
    return [change for change in changes if is_offered(case.replace(**change))]
