"""A case made definite: model, grid, time axis, decomposition and memory."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from seisbench.case import DEFAULT_F0, DEFAULT_SHAPE, KEYS, Case
from seisbench.earth.acquisition import receiver_count, source_position
from seisbench.earth.file_model import FileModel, open_model
from seisbench.earth.file_spacing import DEFAULT_SPACING
from seisbench.earth.model import Array, Model
from seisbench.earth.presets import LayeredModel, RandomModel
from seisbench.earth.wavelet import Wavelet, read_wavelet
from seisbench.io.input_file import absolute
from seisbench.physics.equation import Setting, WaveEquation
from seisbench.physics.registry import find_equation, own_rules
from seisbench.planning import memory
from seisbench.planning.budget import with_memory
from seisbench.planning.cautions import cautions, check_snapshot_interval
from seisbench.planning.checkpoints import Checkpointing
from seisbench.planning.decomposition import Shape, choose_topology, owned_box, whole_rows
from seisbench.planning.devito_release import why_the_reference_differs
from seisbench.planning.environment import for_its_grid
from seisbench.planning.extremes import Extremes
from seisbench.planning.ghosts import LONGEST_TILE_UNASKED, ghost_depth
from seisbench.planning.layout import Layout
from seisbench.planning.offers import Offer, device_for, offers_for
from seisbench.planning.scheme import for_its_model, with_boundary, with_layer, with_scheme
from seisbench.planning.snapshot_support import check_interval, check_snapshots
from seisbench.planning.stability import check_scales, steadied
from seisbench.planning.support import check_axes, check_supported
from seisbench.planning.time_axis import TimeAxis, time_axis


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
    """The user's wavelet, one value for each row of the source's table."""
    groups: int = 1
    """How many sets of `ranks` ranks run this plan at once, each on a shot of its own."""
    first_rank: int = 0
    """A prediction runs only one node's ranks, of which this is the first."""
    memory_bytes: int = 0
    """The estimated peak, of all ranks of all groups."""
    disk_bytes: int = 0
    """What their snapshots take under `--scratch`."""
    checkpointing: Checkpointing | None = None
    budget_per_rank: int | None = None
    """What a limit on each process leaves for a gradient's arrays."""
    spilled_bytes: int = 0
    """A rank's checkpoints and compressed snapshots that only the host holds, never a device."""

    @cached_property
    def equation(self) -> WaveEquation:
        return find_equation(self.case.problem)(self.setting)

    def __getstate__(self) -> dict[str, object]:
        """A plug-in's class cannot be sent, so each rank makes its own equation."""
        return {name: value for name, value in vars(self).items() if name != "equation"}

    @property
    def wavelet(self) -> Array:
        """What the steps inject: one value for each of `time.rows`."""
        given = self.given_wavelet
        return self.time.ricker(self.case.f0 or DEFAULT_F0) if given is None else given

    @property
    def steps(self) -> int:
        return self.time.steps

    @property
    def snapshots(self) -> int:
        """How many a gradient takes: one at the first step, then one every `snapshot_every`."""
        return math.ceil(self.steps / self.case.snapshot_every)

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
    def job_ranks(self) -> int:
        return self.ranks * self.groups

    @property
    def scratch_bytes(self) -> int:
        """What each rank holds in NumPy alone. Neither `--memory` nor a device has to hold it."""
        smoothed = len(self.equation.needs) * self.layout().nbytes if self.case.smooth else 0
        certificate = memory.certificate_bytes(self.equation, self.case)
        reading = 0
        if isinstance(self.model, FileModel):
            reading = memory.reading_bytes(self.equation, self.layout(), self.model)
        return self.time.wavelet_bytes + certificate + smoothed + reading

    @property
    def longest_tile_unasked(self) -> int:
        """A time tile cannot be longer than the run, or than a gradient's calls of its loops."""
        if self.case.variant == "reference" or not self.offers[0].tiles_time:
            return 1
        longest = self.steps
        if self.checkpointing:
            longest = self.case.snapshot_every - 1 or self.checkpointing.chunk
        return min(LONGEST_TILE_UNASKED, longest)

    @cached_property
    def ghost_depth(self) -> int:
        return ghost_depth(self.case, self.equation, self.topology, self.offers[0], self.steps)

    def layout(self, coordinates: Shape | None = None) -> Layout:
        """The arrays' layout on the rank at these coordinates; by default, the largest rank's."""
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
    groups: int = 1,
    model: Model | None = None,
) -> Plan:
    """Raises InputError for anything that can be refused without running.

    `arrays` and `wavelet` take the place of the case's own model fields and wavelet, and `model`
    of all its fields. `ranks` share one grid, and `groups` such sets of ranks share the `nodes`.
    """
    kind = find_equation(case.problem)
    case = with_boundary(with_scheme(case, gives_data=bool(arrays or wavelet or model)), kind)
    check_supported(case, kind)
    check_snapshots(case)
    check_scales(case)
    offers = offers_for(case)
    warnings = offers[0].review(case)
    if case.variant == "reference":
        warnings += filter(None, [why_the_reference_differs()])
        if case.schedule:
            warnings.append("the reference variant has no schedule, so --schedule was not used")
    if case.space_order < kind.least_space_order:
        least = kind.least_space_order
        warnings.append(f"{case.problem} starts at space order {least}, so -so {least} is used")
        case = case.replace(space_order=least)

    model = model or _model(case, kind, arrays)
    ndim = len(model.shape)
    case, of_environment = for_its_grid(case, ndim)
    warnings += of_environment
    check_axes(case, ndim)
    spacing = _spacing(case, model)
    setting = _setting(case, model.shape, spacing)
    extremes = Extremes.of(kind(setting), model)
    peak, vp_varies = extremes.peak, extremes.least_vp < extremes.most_vp
    setting = for_its_model(kind(setting), model, extremes)
    stable_step, interval = kind(setting).step_and_interval(peak)
    step = stable_step
    if case.dt:
        step = interval = float(np.dtype(case.dtype).type(case.dt))
    table = read_wavelet(case.wavelet) if case.wavelet else wavelet
    if table and setting.is_physical and not case.f0:
        case = case.replace(f0=table.frequency(step, case.sample_interval or step))
    setting = dataclasses.replace(setting, dt=step, f0=(case.f0 or DEFAULT_F0) / 1e3)
    time = time_axis(case, kind(setting), interval, table)
    setting = with_layer(setting, model.shape, case.nbl, time.steps * step)

    halo = case.space_order if case.variant == "reference" else kind(setting).reach()
    topology = case.topology
    if not topology and (case.variant, device_for(case)) == ("tuned", "cpu"):
        topology = whole_rows(ranks, setting.shape, halo)
    topology = choose_topology(topology, ranks, setting.shape, halo)
    files = (case.field or {}).items()
    case = case.replace(
        problem=_absolute(case.problem) if case.problem.endswith(".py") else case.problem,
        shape=model.shape,
        spacing=spacing,
        nbl=setting.nbl,
        f0=case.f0 or DEFAULT_F0,
        source=source_position(case.source, model.shape, spacing).tolist(),
        receivers=_absolute(case.receivers) if _names_file(case.receivers) else case.receivers,
        field={name: _absolute(path) for name, path in files if name not in arrays} or None,
        wavelet=_absolute(case.wavelet) if case.wavelet and not wavelet else None,
        scratch=case.scratch and _absolute(case.scratch),
        model=None if case.field or arrays else case.model or kind.default_model,
        opt=case.opt or "advanced",
        device=device_for(case),
        mpi_mode=case.mpi_mode or "basic",
        topology=topology,
    )
    check_interval(case, time.steps)
    setting, of_stability, remedy = steadied(kind(setting), model, peak, stable_step, time.steps)
    warnings += of_stability + kind(setting).cautions(peak, time.steps)
    receivers = receiver_count(case.receivers, model.shape, spacing)
    plan = Plan(case, model, setting, time, topology, receivers, vp_varies, (), offers, remedy)
    if table:
        plan = dataclasses.replace(plan, given_wavelet=time.table_of(table, setting.is_physical))
    plan = with_memory(dataclasses.replace(plan, groups=groups), nodes)
    check_snapshot_interval(plan)
    return dataclasses.replace(plan, warnings=(*warnings, *cautions(plan, extremes.slowest)))


def _spacing(case: Case, model: Model) -> tuple[float, ...]:
    """One for each axis."""
    if isinstance(model, FileModel) and not case.spacing:
        return model.spacing()
    return ((case.spacing or (DEFAULT_SPACING,)) * 3)[: len(model.shape)]


def _setting(case: Case, shape: Shape, spacing: tuple[float, ...]) -> Setting:
    """The setting without its layer, and with a time step of 0, until those are chosen."""
    same = Setting.__annotations__.keys() & KEYS.keys() - {"shape", "spacing", "nbl", "f0", "dt"}
    given = {name: getattr(case, name) for name in same}
    return Setting(shape, spacing, nbl=0, f0=(case.f0 or DEFAULT_F0) / 1e3, dt=0.0, **given)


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


def _names_file(receivers: int | str | None) -> bool:
    return isinstance(receivers, str) and receivers != "none"


def _absolute(path: object) -> str:
    return str(absolute(str(path)))
