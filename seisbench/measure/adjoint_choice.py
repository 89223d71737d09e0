"""What a plug-in has of an adjoint that was not derived from its step is dot-tested, or not used.

All of this runs in one process alone.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np

from seisbench.case import Affects, Case, keys_affecting
from seisbench.compiler.arrays import Region
from seisbench.earth.model import ArrayModel, Fields
from seisbench.earth.noise import noise
from seisbench.earth.presets import RANDOM_RANGES, known_fields
from seisbench.errors import InputError
from seisbench.machine.world import World
from seisbench.measure import seeded
from seisbench.measure.seeded import TRANSPOSE_OF, DotTest, dot_test, random_inputs
from seisbench.physics.equation import WaveEquation
from seisbench.physics.registry import BUILT_IN
from seisbench.planning.axes import kernel_axes
from seisbench.planning.plan import Plan, plan_case
from seisbench.workloads.build import Answer, open_workload
from seisbench.workloads.workload import Inputs

DOT_TESTED = "dot test of the adjoint"

_SHAPES = {2: (15, 19), 3: (7, 8, 9)}
_MOST_NBL = 5
_STEPS_A_POINT = 3  # of the longest axis, so that the waves meet every boundary and come back
_POINTS_A_WAVELENGTH = 10
_PAST_A_REGIONS_EDGE = 4
_NO_SAY_IN_A_TRANSPOSE = ("task", "snapshot_every")
# It runs where the case does, so it needs no compiler or device that the case can do without.
_WHERE = ("device", "backend", "compiler", "cflags")


@dataclass(frozen=True)
class Miniature:
    """All of a plan that has a say in its transpose, on a tiny grid where a test takes no time."""

    case: Case
    ranges: tuple[tuple[str, float, float], ...]
    """The least and the greatest value of each model field."""
    has_fluid: bool
    solid_surface: bool

    @classmethod
    def of(cls, plan: Plan) -> Self:
        setting = plan.setting
        keys = {*keys_affecting(Affects.GRAPH), *_WHERE}.difference(_NO_SAY_IN_A_TRANSPOSE)
        wavelength = _POINTS_A_WAVELENGTH * max(setting.spacing)
        case = Case(**{key: getattr(plan.case, key) for key in keys}).replace(
            shape=_SHAPES[setting.ndim],
            nbl=min(setting.nbl, _MOST_NBL),
            f0=1e3 * RANDOM_RANGES["vp"][0] / wavelength,
            threads=1,
            dtype=plan.case.real,  # The rounding of 16 bits would hide a wrong term.
        )
        found = plan.extremes.ranges
        # A plug-in's own field may switch a term on, and so may a fluid.
        ranges = found | {name: RANDOM_RANGES[name] for name in known_fields(found)}
        least_vs, most_vs = found.get("vs", (1.0, 1.0))
        if not most_vs:
            ranges["vs"] = (0.0, 0.0)
        spans = tuple((name, *span) for name, span in ranges.items())
        return cls(case, spans, not least_vs, setting.solid_surface)

    def holding(self, regions: Iterable[Region], whole: tuple[int, ...]) -> Self:
        """Grown, up to the shape `whole`, until it has a part of each region of a step."""
        shape = list(self.case.shape or ())
        for region in regions:
            for axis, of_kernel in enumerate(kernel_axes(len(shape))):
                start, stop = region[of_kernel]
                if (edge := max(start or 0, -(stop or 0))) >= shape[axis]:
                    shape[axis] = max(shape[axis], min(edge + _PAST_A_REGIONS_EDGE, whole[axis]))
        return replace(self, case=self.case.replace(shape=shape))

    def plan(self, operator: str, scratch: Path) -> Plan:
        """The plan reads its receivers from the folder `scratch`."""
        case = self.case
        assert case.shape and case.spacing
        source, receivers = seeded.between_nodes(case.shape, case.spacing)
        np.save(path := scratch / "receivers.npy", receivers)
        steps = _STEPS_A_POINT * (max(case.shape) + 2 * (case.nbl or 0))
        case = case.replace(operator=operator, source=source, receivers=str(path), steps=steps)
        case = case.replace(source_array=None)  # It may not fit in so small a model.
        return plan_case(case, model=ArrayModel(case.shape or (), self._fields()))

    def _fields(self) -> Fields:
        box = tuple(map(range, self.case.shape or ()))
        fields = {name: low + (high - low) * noise(name, box) for name, low, high in self.ranges}
        if self.has_fluid:
            shore = len(box[0]) // 2 if self.solid_surface else None
            fields["vs"][:shore, ..., : len(box[-1]) // 3] = 0
        return fields


def with_true_adjoint(plan: Plan) -> tuple[Plan, tuple[str, ...]]:
    """The plan, and what was checked. Raises InputError if its adjoint is no transpose."""
    if must_derive(plan):
        kind = type(plan.equation).__name__
        warning = (
            f"the adjoint that {kind} inherits is for another step, so a derived one is used, "
            f"which may be slower; for speed, write an adjoint_step in {kind}"
        )
        plan = replace(deriving(plan), warnings=(*plan.warnings, warning))
    if not _has_a_written_part(plan):
        return plan, ()
    if not (test := _tested(plan)).passed:
        raise _refusal(plan, test)
    return plan, (DOT_TESTED,)


def must_derive(plan: Plan) -> bool:
    """Whether the plug-in inherits a written adjoint that is not the transpose of its own step."""
    is_written = _has_a_written_part(plan) and plan.equation.uses_written_adjoint
    if not is_written or _own_adjoint_members(type(plan.equation)):
        return False
    try:
        return not _tested(plan).passed
    except (InputError, KeyError):
        # It may read what the plug-in no longer has. A fault of the step itself will come again.
        return True


def deriving(plan: Plan) -> Plan:
    return replace(plan, setting=replace(plan.setting, derives_adjoint=True))


def _has_a_written_part(plan: Plan) -> bool:
    """`gradient` is always written by hand. `seisbench test` covers the built-in problems."""
    case = plan.case
    if case.problem in BUILT_IN or case.operator not in TRANSPOSE_OF:
        return False
    return case.operator == "jacobian_adjoint" or plan.equation.uses_written_adjoint


def _own_adjoint_members(kind: type[WaveEquation]) -> list[str]:
    """Those in the plug-in's own module. Whoever wrote one wants to hear that it is wrong."""
    names = (n for base in kind.__mro__ if base.__module__ == kind.__module__ for n in vars(base))
    return sorted({name for name in names if "adjoint" in name or name == "correlate"})


def _refusal(plan: Plan, test: DotTest) -> InputError:
    kind, is_gradient = type(plan.equation), plan.case.operator == "jacobian_adjoint"
    failure = f"fails a dot test by {test.error:.1e}, where rounding allows {test.tolerance:.1e}"
    if not plan.equation.uses_written_adjoint:
        return InputError(
            f"the gradient of {kind.__name__} {failure}, as `gradient` is not the transpose of "
            "`perturb`",
            "make it so, and check with seisbench test --check adjoint,gradient",
        )
    suspects = _own_adjoint_members(kind)
    if is_gradient:
        suspects.append("gradient")
    return InputError(
        f"the written adjoint of {kind.__name__} {failure}, so it is not the transpose of its "
        + ("jacobian" if is_gradient else "step"),
        f"mend {' or '.join(suspects)}, or set adjoint_step = WaveEquation.adjoint_step to have "
        "one derived",
    )


def _tested(plan: Plan) -> DotTest:
    tiny, kind, derives = Miniature.of(plan), type(plan.equation), plan.setting.derives_adjoint
    test, regions = _test_of(kind, tiny, derives)
    if test.passed and (larger := tiny.holding(regions, plan.model.shape)) != tiny:
        test, _ = _test_of(kind, larger, derives)
    return test


@cache
def _test_of(
    kind: type[WaveEquation], tiny: Miniature, derives: bool
) -> tuple[DotTest, set[Region]]:
    """Also gives the regions that the stages update. An edited plug-in is another `kind`."""
    regions: set[Region] = set()

    def solve(plan: Plan, inputs: Inputs) -> Answer:
        with open_workload(plan, World(), inputs) as workload:
            assert workload.propagator
            regions.update(stage.region for stage in workload.propagator.lowered.stages)
            workload.execute()
            return Answer(workload.traces(), workload.fields())

    operator = tiny.case.operator
    with TemporaryDirectory(prefix="seisbench-") as scratch, np.errstate(all="ignore"):
        plan, direct = (tiny.plan(op, Path(scratch)) for op in (operator, TRANSPOSE_OF[operator]))
        traces = solve(direct, random_inputs(plan)).traces
        heard = {name: values for name, values in traces.items() if values.any()}
        if fault := seeded.fault_in(heard or traces):
            raise InputError(
                f"the adjoint of {kind.__name__} cannot be dot-tested, as on a small random model "
                + fault,
                "mend its step, source or stable_step until seisbench test --check adjoint passes",
            )
        return dot_test(deriving(plan) if derives else plan, traces, solve, World()), regions
