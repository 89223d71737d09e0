"""A case on a small grid, and seeded inputs that every decomposition sees alike."""

import numpy as np

from seisbench.case import Case
from seisbench.earth.model import Array, Box, Fields
from seisbench.earth.noise import noise
from seisbench.measure.build import Answer
from seisbench.planning.plan import Plan
from seisbench.solver.medium import Pattern, on_padded_grid
from seisbench.verify.solver import Solver

_RECEIVERS = 48
_SOURCE_PLACE = (0.43, 0.47, 0.41)


def uneven_spacing(ndim: int) -> tuple[float, ...]:
    """Each axis has its own spacing, so that mixing up two axes shows."""
    return (20.0, 16.0) if ndim == 2 else (20.0, 18.0, 16.0)


def small_plan(case: Case, solver: Solver) -> Plan:
    """A plan with source and receivers between nodes, and the same steps in both precisions."""
    draft = solver.plan(case)
    shape = np.array(draft.model.shape)
    spacing = draft.setting.spacing if case.spacing or case.field else uneven_spacing(len(shape))
    extent = (shape - 1) * spacing
    scattered = noise("receivers", (range(_RECEIVERS), range(len(shape)))) * extent
    case = case.replace(
        spacing=spacing,
        source=case.source or (extent * _SOURCE_PLACE[: len(shape)]).tolist(),
        receivers=case.receivers or solver.receiver_file(scattered),
    )
    timed = solver.plan(case)
    return solver.plan(case.replace(dt=float(np.float32(timed.dt)), steps=timed.steps))


def centred_noise(name: str, box: Box) -> Array:
    return noise(f"seeded {name}", box) - 0.5


def random_wavelet(plan: Plan) -> Array:
    return centred_noise("wavelet", (range(plan.time.samples),))


def random_data(plan: Plan) -> Fields:
    box = (range(plan.time.samples), range(plan.receiver_count))
    return {name: centred_noise(name, box) for name in plan.equation.receivers()}


def balanced_data(plan: Plan, traces: Fields) -> Fields:
    """Random data, scaled so that each kind of trace counts alike in a product with `traces`."""
    return {name: data / norm(traces[name]) for name, data in random_data(plan).items()}


def fault_in(traces: Fields) -> str | None:
    """Why these traces cannot be right, whatever they are compared with."""
    for name, values in traces.items():
        if not np.isfinite(values).all():
            sample, number = np.argwhere(~np.isfinite(values))[0]
            return f"{name} trace {number} is not finite from sample {sample}"
        if not values.any():
            return f"every trace of {name} is zero"
    return None


def random_change(plan: Plan, size: float = 1.0) -> Pattern:
    """A change of each parameter, by up to half of `size` times its value."""
    equation = plan.equation

    def change(name: str, box: Box) -> Array:
        return (
            size
            * centred_noise(name, box)
            * equation.parameters(on_padded_grid(plan.model, plan.setting, box))[name]
        )

    return change


def along_change(plan: Plan, gradient: Answer) -> float:
    """The gradient's product with `random_change`."""
    box, change = tuple(map(range, plan.setting.shape)), random_change(plan)
    return sum(
        product(gradient.fields[plan.equation.label("gradient", name)], change(name, box))
        for name in plan.equation.parameters(on_padded_grid(plan.model, plan.setting, box))
    )


def product(left: Array, right: Array) -> float:
    return float(np.sum(left * right, dtype=np.float64))


def norm(values: Array) -> float:
    return float(np.linalg.norm(values.astype(np.float64)))
