"""Whether an answer can be right, and how far two answers are apart."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.certificate.truth import Truth
from seisbench.compiler.arrays import ArrayRole
from seisbench.earth.damping import Indices
from seisbench.earth.model import Array
from seisbench.measure.samples import Samples
from seisbench.physics.equation import Tap
from seisbench.planning.firing import Firing
from seisbench.planning.plan import Plan
from seisbench.record import Gradient
from seisbench.workloads.solver.medium import Medium
from seisbench.workloads.workload import OUTPUT_ROLES, Inputs

ALLOWANCE = 100.0
"""A margin for contrasts of impedance, across which amplitude changes though energy does not."""

_PLACES_LOOKED_AT = 16

Norms = Mapping[str, float]

ROUNDING = {"float32": 1e-4, "float64": 1e-10, "mixed": 4e-3}
"""How far the norms of one computation may move when only the order of its sums changes.

In mixed, that is four units of float16. It holds for the same kernel, or for a few steps.
"""

CHECKS = ("all values finite", "a field is not zero", "no growth beyond the source")
QUIET = 1e-3
"""A trace or a field under this share of the largest is judged by that share, not by itself."""
_LOSSY = 0.01
_STRONG = 0.01  # of the feed; a wave that has gone leaves about a tenth of this
_UNITS_A_STEP = 16
_FEWEST_STEPS = 16  # setting up, sources and receivers round too
_COLUMNS_AT_ONCE = 4096


@dataclass(frozen=True)
class Feed:
    """The most that a stable run's wavefield can hold, given what is fed into it.

    No mode of a stable scheme grows, so a wavefield is at most the sum of all that was added to it.
    A scheme of second order in time adds to the rate of change, so its input is integrated first.
    """

    norm: float
    """The norm of all that the run's sources add."""
    fields: tuple[str, ...]
    """The fields that they feed, as the run's norms name them. Others may have other units."""

    def excess(self, norms: Mapping[str, float]) -> tuple[str, float] | None:
        """The largest field and its norm, if all the fed fields have outgrown their source."""
        fed = [(name, norms[name]) for name in self.fields if name in norms]
        if fed and self.norm and all(norm > ALLOWANCE * self.norm for _, norm in fed):
            return max(fed, key=lambda pair: pair[1])
        return None

    def still_strong(self, norms: Mapping[str, float]) -> list[str]:
        """The fed fields that are far above what the rounding of 16 bits leaves behind."""
        return [name for name in self.fields if norms.get(name, 0.0) > _STRONG * self.norm]

    def share_left(self, norms: Mapping[str, float]) -> float:
        """How much of the feed is still in the grid."""
        left = max((norms[name] for name in self.fields if name in norms), default=0.0)
        return left / self.norm if left and self.norm else 1.0


def feed_of(plan: Plan, inputs: Inputs, firing: Firing | None = None) -> Feed:
    equation, operator = plan.equation, plan.case.operator
    firing = firing or inputs.firing(plan)
    if operator == "adjoint":
        _, fed = equation.adjoint_taps
        taps = getattr(equation, fed)()
        given = inputs.sent_back(plan, taps)
        data = {n: plan.time.to_traces(n).transposed()(each)[::-1] for n, each in given.items()}
    else:
        taps, data = {"src": list(filter(firing.fires, equation.source()))}, {"src": firing.table}
    truth, total = Truth(plan, Medium(equation, plan.model, inputs.shift), None, firing), 0.0
    taps = {name: [t for t in each if t.field in equation.fields()] for name, each in taps.items()}
    for name, values in data.items():
        cells = truth.cells(name)
        # A fed strain acts at every later step, and a step's wave crosses at most one cell.
        lasts = name == "src" and not {tap.field for tap in taps[name]} & {*equation.fed_fields()}
        amounts = _amounts(values, equation.second_order or lasts)
        amounts = np.broadcast_to(amounts * (min(plan.setting.spacing) if lasts else 1), len(cells))
        places = np.ravel_multi_index(tuple(cells.T), plan.setting.shape, mode="clip")
        by_cell = np.bincount(np.unique(places, return_inverse=True)[1], amounts)
        spread = plan.setting.source_strength if name == "src" else 1.0
        total += spread * _strength(taps[name], truth, cells) * float(np.linalg.norm(by_cell))
    fields = dict.fromkeys(tap.field for each in taps.values() for tap in each)
    if operator != "adjoint":
        fields = dict.fromkeys(equation.fed_fields())
    if operator == "jacobian_adjoint":
        return Feed(total, tuple(fields))
    role = OUTPUT_ROLES[operator][0]
    return Feed(total, tuple(equation.label(role, name) for name in fields))


def _amounts(traces: Array, second_order: bool) -> Array:
    """What each column adds over the run."""
    parts = []
    for start in range(0, traces.shape[1], _COLUMNS_AT_ONCE):
        some = traces[:, start : start + _COLUMNS_AT_ONCE]
        parts.append(abs(some[1:].cumsum(0, float) if second_order else some).sum(0, float))
    return np.concatenate(parts)


def _strength(taps: Sequence[Tap], truth: Truth, cells: Indices) -> float:
    """The most that the taps multiply a sample by, at a few of their places."""
    setting, strongest = truth.plan.setting, 0.0
    difference = 2 * sum(map(abs, setting.stencils.staggered)) / min(setting.spacing)
    named = any(isinstance(tap.scale, str) for tap in taps)
    for cell in cells[:: -(-len(cells) // (_PLACES_LOOKED_AT if named else 1))]:
        box = tuple(range(index, index + 2) for index in cell)
        coefficients = truth.grids(ArrayRole.COEFFICIENT, box) if named else {}
        scales = (coefficients[t.scale] if isinstance(t.scale, str) else t.scale for t in taps)
        gains = (1.0 if tap.behind is None else difference for tap in taps)
        pairs = zip(scales, gains, strict=True)
        strongest = max(strongest, sum(float(np.abs(scale).max()) * gain for scale, gain in pairs))
    return strongest


def judge(samples: Samples, plan: Plan, feed: Feed) -> str:
    """Why a run is invalid, by the norms of each repeat; empty if it is not."""
    fields = samples.field_norms
    repeats = [{**a, **b} for a, b in zip(fields, samples.trace_norms, strict=True)]
    broken = [name for norms in repeats for name in norms if not math.isfinite(norms[name])]
    if broken and plan.case.dtype == "mixed":
        return (
            f"{broken[0]} is not finite, so the run is unstable or has overflowed its 16 bits; "
            f"try --dtype float32, and if that grows too, {plan.growth_remedy}"
        )
    if broken:
        return f"{broken[0]} is not finite, so the run is unstable; {plan.growth_remedy}"
    if not any(fields[0].values()):
        return "every field is zero; check the source, or run for longer"
    if excess := feed.excess(samples.forward_norms or fields[-1]):
        return (
            f"the norm of {excess[0]} grew to {excess[1]:.1e} from a source that can feed only "
            f"{feed.norm:.1e}, so the run is unstable; {plan.growth_remedy}"
        )
    for later in repeats[1:]:
        name, change = furthest_norm(later, repeats[0])
        if change > ROUNDING[plan.case.dtype]:
            return f"{name} changed by {change:.1e} between repeats; run seisbench test here"
    return ""


def compression_fault(gradient: Gradient | None) -> str:
    """Why compressed snapshots are too coarse for their gradient; empty if they are not."""
    snapshots = gradient.snapshots if gradient else None
    if snapshots and (error := snapshots.compression_error or 0) > _LOSSY:
        return (
            f"compression changed the snapshots by {error:.1%}, which is over {_LOSSY:.0%}; "
            f"raise --compress above {snapshots.bits}"
        )
    return ""


def rounding(dtype: str, steps: int) -> float:
    """What the same arithmetic in another order can change."""
    return _UNITS_A_STEP * float(np.finfo(dtype).eps) * max(steps, _FEWEST_STEPS)


def furthest_norm(norms: Norms, expected: Norms) -> tuple[str, float]:
    """The name and relative change of the norm that moved most."""
    changes = {
        name: abs(norms[name] - norm) / max(norm, norms[name]) if norms[name] != norm else 0.0
        for name, norm in expected.items()
    }
    finite = {name: math.inf if math.isnan(change) else change for name, change in changes.items()}
    return max(finite.items(), key=lambda item: item[1])


def trace_errors(traces: NDArray[Any], expected: NDArray[Any]) -> NDArray[np.float64]:
    """Each trace's L2 error, over the larger of its norm and a thousandth of the largest's."""
    errors, norms = np.zeros((2, expected.shape[1]))
    with np.errstate(all="ignore"):
        for start in range(0, expected.shape[1], _COLUMNS_AT_ONCE):
            some = slice(start, start + _COLUMNS_AT_ONCE)
            wanted = expected[:, some].astype(float)
            errors[some] = np.linalg.norm(traces[:, some] - wanted, axis=0)
            norms[some] = np.linalg.norm(wanted, axis=0)
        scales = np.maximum(norms, QUIET * norms.max(initial=0))
        relative = np.where(errors == 0, 0.0, errors / scales)
    return np.where(np.isnan(relative), np.inf, relative)


def worst_trace(
    traces: Mapping[str, NDArray[Any]], expected: Mapping[str, NDArray[Any]]
) -> float | None:
    errors = (trace_errors(traces[name], values) for name, values in expected.items())
    return max((float(each.max()) for each in errors if len(each)), default=None)
