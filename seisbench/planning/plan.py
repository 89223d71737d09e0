"""A case made definite: model, grid, time axis, decomposition and memory."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from seisbench.case import DEFAULT_SHAPE, Case
from seisbench.earth.acquisition import receiver_count, source_position
from seisbench.earth.file_model import FileModel, open_model
from seisbench.earth.input_file import absolute
from seisbench.earth.model import Array, Model
from seisbench.earth.presets import LayeredModel, RandomModel
from seisbench.earth.wavelet import Wavelet, read_wavelet
from seisbench.errors import InputError
from seisbench.physics.equation import Setting, WaveEquation
from seisbench.physics.registry import find_equation, own_rules
from seisbench.planning import memory
from seisbench.planning.cautions import cautions, recomputation
from seisbench.planning.checkpoints import Checkpointing, divide, divide_with_host
from seisbench.planning.decomposition import Shape, choose_topology, owned_box
from seisbench.planning.devito_release import why_the_reference_differs
from seisbench.planning.ghosts import LONGEST_TILE_UNASKED, buffer_bytes, ghost_depth
from seisbench.planning.layout import Layout
from seisbench.planning.offers import Offer, device_for, offers_for
from seisbench.planning.reference_memory import reference_bytes_per_rank
from seisbench.planning.stability import check_scales, steadied
from seisbench.planning.support import check_axes, check_supported, inherited_adjoint_warnings
from seisbench.planning.time_axis import TimeAxis, time_axis

DEFAULT_SPACING = 20.0


@dataclass(frozen=True)
class Plan:
    """Small enough to send to every rank."""

    case: Case
    """The case, with its model, grid, source, device, halo mode and topology filled in."""
    model: Model
    setting: Setting
    time: TimeAxis
    topology: Shape
    receiver_count: int
    vp_varies: bool
    warnings: tuple[str, ...]
    offers: tuple[Offer, ...]
    """The back ends that can take it, the preferred first."""
    growth_remedy: str
    """What to try if the run blows up."""
    given_wavelet: Array | None = None
    """The user's wavelet, one value a trace sample."""
    memory_bytes: int = 0
    """The estimated peak, of all ranks."""
    checkpointing: Checkpointing | None = None
    budget_per_rank: int | None = None
    """What a limit on each process leaves for a gradient's arrays."""
    spilled_bytes: int = 0
    """A rank's checkpoints that are on the host, although its kernels run on a device."""

    @cached_property
    def equation(self) -> WaveEquation:
        return find_equation(self.case.problem)(self.setting)

    def __getstate__(self) -> dict[str, object]:
        """A plug-in's class cannot be sent, so each rank makes its own equation."""
        return {name: value for name, value in vars(self).items() if name != "equation"}

    @property
    def wavelet(self) -> Array:
        given = self.given_wavelet
        return self.time.ricker(self.case.f0) if given is None else given

    @property
    def steps(self) -> int:
        return self.time.steps

    @property
    def dt(self) -> float:
        return self.setting.dt

    @property
    def points(self) -> int:
        return math.prod(self.setting.shape)

    @property
    def ranks(self) -> int:
        return math.prod(self.topology)

    @property
    def scratch_bytes(self) -> int:
        """What each rank holds in NumPy alone. Neither `--memory` nor a device has to hold it."""
        return self.time.wavelet_bytes + memory.certificate_bytes(self.equation, self.case)

    @property
    def longest_tile_unasked(self) -> int:
        """A time tile cannot be longer than the run, or than a chunk of a gradient's history."""
        if self.case.variant == "reference" or not self.offers[0].tiles_time:
            return 1
        return min(
            LONGEST_TILE_UNASKED, self.checkpointing.chunk if self.checkpointing else self.steps
        )

    @cached_property
    def ghost_depth(self) -> int:
        return ghost_depth(self.case, self.equation, self.topology, self.offers[0], self.steps)

    def layout(self, coordinates: Shape | None = None) -> Layout:
        """Of the rank at these coordinates; by default, as large as the largest."""
        box = owned_box(self.setting.shape, self.topology, coordinates or (0,) * self.setting.ndim)
        places = coordinates or [int(ranks > 2) for ranks in self.topology]
        ghosts = tuple(
            (self.ghost_depth * (place > 0), self.ghost_depth * (place < ranks - 1))
            for place, ranks in zip(places, self.topology, strict=True)
        )
        itemsize, padding = np.dtype(self.case.dtype).itemsize, self.case.padding or 0
        return Layout(tuple(map(len, box)), self.equation.reach(), itemsize, padding, ghosts)


def plan_case(
    case: Case,
    ranks: int = 1,
    nodes: int = 1,
    arrays: Mapping[str, ArrayLike] = {},
    wavelet: Wavelet | None = None,
) -> Plan:
    """Raises InputError for anything that can be refused without running.

    `arrays` and `wavelet` take the place of the case's own model fields and wavelet.
    """
    kind = find_equation(case.problem)
    check_supported(case, kind)
    check_scales(case)
    offers = offers_for(case)
    warnings = offers[0].review(case) + inherited_adjoint_warnings(case, kind)
    if case.variant == "reference":
        warnings += filter(None, [why_the_reference_differs()])
        if case.schedule:
            warnings.append("the reference variant has no schedule, so --schedule was not used")
    if case.space_order < kind.least_space_order:
        least = kind.least_space_order
        warnings.append(f"{case.problem} starts at space order {least}, so -so {least} is used")
        case = case.replace(space_order=least)

    model = _model(case, kind, arrays)
    ndim = len(model.shape)
    check_axes(case, ndim)
    spacing = ((case.spacing or (DEFAULT_SPACING,)) * ndim)[:ndim]
    padded = tuple(size + 2 * case.nbl for size in model.shape)
    setting = Setting(
        padded, spacing, case.nbl, case.space_order, case.time_order, case.dtype, case.f0 / 1e3, 0.0
    )
    peak, vp_varies, slowest = _survey(kind(setting), model)
    stable_step, interval = kind(setting).step_and_interval(peak)
    step = stable_step
    if case.dt:
        step = interval = float(np.dtype(case.dtype).type(case.dt))
    setting = dataclasses.replace(setting, dt=step)

    halo = case.space_order if case.variant == "reference" else kind(setting).reach()
    topology = choose_topology(case.topology, ranks, padded, halo)
    files = (case.field or {}).items()
    case = case.replace(
        problem=_absolute(case.problem) if case.problem.endswith(".py") else case.problem,
        shape=model.shape,
        spacing=spacing,
        source=source_position(case.source, model.shape, spacing).tolist(),
        receivers=_absolute(case.receivers) if _names_file(case.receivers) else case.receivers,
        field={name: _absolute(path) for name, path in files if name not in arrays} or None,
        wavelet=_absolute(case.wavelet) if case.wavelet and not wavelet else None,
        model=None if case.field or arrays else case.model or kind.default_model,
        opt=case.opt or "advanced",
        device=device_for(case),
        mpi_mode=case.mpi_mode or "basic",
        topology=topology,
    )
    time = time_axis(case, interval, kind.second_order)
    setting, of_stability, remedy = steadied(kind(setting), model, peak, stable_step, time.steps)
    warnings += of_stability + kind(setting).cautions(peak, time.steps)
    receivers = receiver_count(case.receivers, model.shape, spacing)
    plan = Plan(case, model, setting, time, topology, receivers, vp_varies, (), offers, remedy)
    if wavelet := read_wavelet(case.wavelet) if case.wavelet else wavelet:
        plan = dataclasses.replace(plan, given_wavelet=wavelet.sampled(time.samples, step))
    plan = with_memory(plan, nodes)
    return dataclasses.replace(plan, warnings=(*warnings, *cautions(plan, slowest)))


def with_memory(
    plan: Plan, nodes: int, budget_per_rank: int | None = None, room: int | None = None
) -> Plan:
    """Estimate the peak; a gradient also fits itself to `--memory`, or to the budget given.

    `room` is a rank's share of a device's own memory. Checkpoints beyond it may go to the host.
    """
    case, equation, layout = plan.case, plan.equation, plan.layout()
    traces = memory.trace_bytes(equation, plan.receiver_count, plan.time.samples)
    traces += plan.ranks * memory.receiver_list_bytes(plan.setting.ndim, plan.receiver_count)
    scratch = plan.ranks * plan.scratch_bytes
    if case.variant == "reference":
        each = reference_bytes_per_rank(case, equation, layout.shape, plan.time.samples)
        return dataclasses.replace(plan, memory_bytes=each * plan.ranks + traces + scratch)

    counts = memory.count_arrays(equation, case, plan.offers[0].keeps_whole_arrays)
    fixed = counts.fixed * layout.nbytes + traces // plan.ranks + memory.PROCESS_BYTES
    if plan.ghost_depth:
        fixed += buffer_bytes(layout, plan.topology, plan.ghost_depth)
    if case.operator != "jacobian_adjoint":
        return dataclasses.replace(plan, memory_bytes=fixed * plan.ranks + scratch)

    ranks_a_node = math.ceil(plan.ranks / nodes)
    budget = case.memory or int(memory.DEFAULT_BUDGET_SHARE * memory.free_bytes())
    budget_per_rank = budget_per_rank or plan.budget_per_rank
    each = min(budget // ranks_a_node, budget_per_rank or budget)
    spare = (each - fixed + memory.PROCESS_BYTES) // layout.nbytes
    least = min(counts.state + counts.memos, plan.steps * counts.memos)
    if spare < least and case.memory and not budget_per_rank and room is None:
        need = (fixed - memory.PROCESS_BYTES + least * layout.nbytes + 1) * ranks_a_node
        raise InputError(
            f"--memory {case.memory / 1e6:g}MB cannot hold this gradient and one checkpoint; "
            f"give at least {math.ceil(need / 1e4) / 100:g}MB"
        )
    spare, sizes = max(spare, least), (counts.state, counts.memos)
    if room is None:
        division = divide(plan.steps, spare, *sizes)
    else:
        on_device = max((room - fixed + memory.PROCESS_BYTES) // layout.nbytes, counts.memos)
        if plan.checkpointing and plan.checkpointing.arrays_on_device(*sizes) <= on_device:
            division = plan.checkpointing
        else:
            division = divide_with_host(plan.steps, spare, on_device, *sizes)
    divided = dataclasses.replace(
        plan,
        memory_bytes=(fixed + division.arrays(*sizes) * layout.nbytes) * plan.ranks + scratch,
        checkpointing=division,
        budget_per_rank=budget_per_rank,
        spilled_bytes=division.on_host * counts.state * layout.nbytes,
    )
    others = [warning for warning in plan.warnings if warning not in recomputation(plan)]
    return dataclasses.replace(divided, warnings=(*others, *recomputation(divided)))


def _model(case: Case, kind: type[WaveEquation], arrays: Mapping[str, ArrayLike]) -> Model:
    own = own_rules(case.problem)
    if arrays:
        return FileModel(case.field or {}, kind.needs, case.shape, own, arrays)
    if case.field:
        return open_model(case.field, kind.needs, case.shape, own)
    shape = case.shape or DEFAULT_SHAPE
    preset = case.model or kind.default_model
    if preset == "random":
        return RandomModel(shape, kind.needs, own)
    layers = kind.layers if preset == "layered" else [kind.constant]
    return LayeredModel(shape, kind.needs, layers, own)


def _survey(equation: WaveEquation, model: Model) -> tuple[dict[str, float], bool, float]:
    """The equation's peaks, whether vp varies, and the speed of the slowest wave."""
    peak: dict[str, float] = {}
    speeds: set[float] = set()
    slowest_shear = math.inf
    for piece in model.survey():
        speeds |= {piece["vp"].min(), piece["vp"].max()}
        if "vs" in piece:
            slowest_shear = np.min(piece["vs"], where=piece["vs"] > 0, initial=slowest_shear)
        for name, values in equation.peaks(piece).items():
            peak[name] = max(peak.get(name, -math.inf), float(np.max(values)))
    return peak, len(speeds) > 1, float(min(slowest_shear, *speeds))


def _names_file(receivers: int | str | None) -> bool:
    return isinstance(receivers, str) and receivers != "none"


def _absolute(path: object) -> str:
    return str(absolute(str(path)))
