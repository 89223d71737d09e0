"""The memory that a rank will take, what the node has, and fitting a gradient into that."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from seisbench.case import Case
from seisbench.earth.file_model import FileModel
from seisbench.earth.model import Fields, Model, SmoothedModel
from seisbench.earth.presets import LayeredModel
from seisbench.earth.resampled_model import POINTS_AT_ONCE, original_of
from seisbench.errors import CannotRunError, InputError
from seisbench.machine.limits import control_groups
from seisbench.physics.equation import LinearisedEquation, WaveEquation
from seisbench.physics.taps import reach_of
from seisbench.planning.checkpoints import Checkpointing, divide, divide_frugally, divide_with_host
from seisbench.planning.decomposition import Shape, buffer_bytes
from seisbench.planning.layout import CACHE_LINE, Layout, bytes_a_value
from seisbench.planning.offers import Offer
from seisbench.planning.simulation import Simulation
from seisbench.planning.snapshots import compressed_bytes_held, stream
from seisbench.planning.variants import has_own_kernels, variant_of
from seisbench.planning.windows import is_windowed, stack_tiling
from seisbench.text import size

PROCESS_BYTES = 120 * 2**20
"""Python, NumPy, HDF5 and MPI, on each rank."""
LOWERING_BYTES = 200 * 2**20
"""The address space that Devito takes, in a process that finds no step graph in the cache."""
DEFAULT_BUDGET_SHARE = 0.7
SLAB_POINTS, SLAB_PLANES = 2**19, 4
"""Arrays are filled in slabs of about this many points, but at least this many planes."""
PORT_LANES = 8
"""Kernels take this many of a point's nodes in depth at once."""
CERTIFIED_STEPS, CERTIFIED_POINTS = 2, 4096
"""The certificate repeats this many steps in NumPy, on boxes of up to this many points."""
STACK_WRITERS = 4
"""A rank writes this many of a stack's tiles at once, as each mostly waits for the disk."""

_POINT_BYTES = 28  # in a port's tables, besides the weights

# The limit, and the use that cannot be reclaimed, in version 2 and in version 1.
_CGROUP_FILES = (("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss"))


@dataclass(frozen=True)
class ArrayCounts:
    """Grid-sized arrays of the tuned variant. In mixed, one of float32 counts as two."""

    state: int
    """The wavefields that a checkpoint copies."""
    memos: int
    fixed: int
    """All but a gradient's checkpoints and history."""


def count_arrays(equation: WaveEquation, case: Case, offer: Offer | None) -> ArrayCounts:
    """With an `offer`, it counts what that back end adds."""
    medium, parameters = _one_point(equation)
    levels = 2 if equation.second_order else 1
    wavefields = levels * len(equation.fields()) + math.ceil(_slabs_in_arrays(equation, case))
    state = wavefields - levels * len(equation.scratch_fields())
    if offer and case.dtype == "mixed" and equation.second_order and not offer.tiles_time:
        wavefields += len(equation.fields())  # the room for the next level, beside the increment
    fixed = wavefields + len(equation.coefficients(medium))
    if offer and offer.keeps_whole_arrays:
        fixed += len(equation.fields()) + equation.setting.ndim  # an allowance for what is kept
    if not isinstance(equation, LinearisedEquation) or "jacobian" not in case.operator:
        return ArrayCounts(state, 0, fixed)
    memos = len(equation.memos())
    perturbations = len(equation.perturb(medium, parameters))
    if case.operator == "jacobian":
        return ArrayCounts(state, memos, fixed + wavefields + perturbations + memos)
    # There is an image for each perturbation, a gradient for each parameter, and any illumination.
    sums = perturbations + len(parameters) + (case.task == "rtm")
    return ArrayCounts(state, memos, fixed + wavefields + _width_of_a_real(case) * sums)


def _width_of_a_real(case: Case) -> int:
    return bytes_a_value(case.real) // bytes_a_value(case.dtype)


def _one_point(equation: WaveEquation) -> tuple[Fields, Fields]:
    """A medium and its parameters, on which an equation shows what arrays it computes."""
    shape = (1,) * equation.setting.ndim
    point = {name: np.full(shape, equation.constant.get(name, 2.0)) for name in equation.needs}
    parameters = equation.parameters(point)
    return {**point, **parameters}, parameters


def loading_threads(simulation: Simulation) -> int:
    """The most slabs of a shot's window that a rank works on at once."""
    most = simulation.offers[0].loading_threads if simulation.case.task else 1
    return min(simulation.case.threads or most, most)


def reading_bytes(equation: WaveEquation, layout: Layout, model: Model, slabs: int = 1) -> int:
    """What a rank holds in float64 while it turns so many slabs of a model into coefficients."""
    sizes = [len(span) + 2 for span in layout.held]
    planes = sizes.pop(model.slowest_axis)
    thickness = min(planes, slabs * (2 + max(SLAB_PLANES, SLAB_POINTS // math.prod(sizes))))
    # Fields are held as read and as padded, and coefficients for this slab and the one before.
    arrays = 2 * (len(equation.needs) + len(equation.coefficients(_one_point(equation)[0])) + 1)
    own = original_of(model)
    buffers = slabs * own.buffer_bytes if isinstance(own, FileModel) else 0
    if own is not model:
        buffers += slabs * 8 * (len(equation.needs) + 3) * POINTS_AT_ONCE
    return 8 * arrays * thickness * math.prod(sizes) + buffers


def holds_window(simulation: Simulation) -> bool:
    """Whether a rank keeps its part of a window's fields, which a gradient reads again."""
    return simulation.case.task != "model" and is_windowed(simulation)


def _loading_bytes(simulation: Simulation, layout: Layout, ranks: int) -> int:
    """What a survey's rank holds of a shot's model and image, and gets ready for the next."""
    case, equation, model = simulation.case, simulation.equation, simulation.model
    moves, total = is_windowed(simulation), 0
    wide_bytes = _width_of_a_real(case) * layout.nbytes
    if moves:
        total += len(equation.coefficients(_one_point(equation)[0])) * wide_bytes
    if case.smooth or holds_window(simulation):
        total += (1 + moves) * len(equation.needs) * wide_bytes
    if case.smooth and not isinstance(model, LayeredModel):
        # Each slab and its margins are held in float64, with a few arrays for the blur.
        margins = SmoothedModel(model, case.smooth, simulation.setting.spacing).radii
        sizes = [len(span) for span in layout.held]
        planes = sizes[axis := model.slowest_axis]
        sizes[axis] = min(planes, 2 * margins[axis] + SLAB_PLANES)
        slabs = min(loading_threads(simulation), math.ceil(planes / sizes[axis]))
        points = math.prod(np.minimum(np.add(sizes, 2 * np.array(margins)), model.shape).tolist())
        total += slabs * 8 * (len(equation.needs) + 3) * points
    if case.task in ("rtm", "fwi"):
        samples = simulation.time.samples
        total += gather_bytes(equation, simulation.receiver_count, samples) // ranks
        arrays = 2 if case.task == "rtm" else len(_one_point(equation)[1])
        tile, touched = stack_tiling(simulation, arrays)
        # It adds up its share of a shot's tiles, and has a few more in hand to write or finish.
        held = math.ceil(touched / ranks)
        total += (held + min(held, STACK_WRITERS) + 2) * 8 * arrays * math.prod(tile)
    return total


def _slabs_in_arrays(equation: WaveEquation, case: Case) -> float:
    """What a CPML's memory variables take on a rank in a corner, at the most."""
    setting, halo, total = equation.setting, equation.reach(), 0.0
    for slices in equation.slabs().values():
        for axis, span in slices.items():
            size, ranks = setting.shape[axis], case.topology[axis] if case.topology else 1
            to_align = CACHE_LINE // np.dtype(setting.dtype).itemsize * (axis == setting.ndim - 1)
            thickness = len(range(size)[span]) + 3 * halo + to_align
            total += min(thickness / (size / ranks + 2 * halo), 1) / min(ranks, 2)
    return total


def gather_bytes(equation: WaveEquation, receivers: int, samples: int) -> int:
    itemsize = np.dtype(equation.setting.dtype).itemsize
    return len(equation.receivers()) * samples * receivers * itemsize


def certificate_bytes(equation: WaveEquation, case: Case) -> int:
    """What NumPy holds for a rank's largest sample: a box, and all that its steps read round it."""
    if not (case.certify and has_own_kernels(case)):
        return 0
    side = round(CERTIFIED_POINTS ** (1 / equation.setting.ndim))
    side += 2 * CERTIFIED_STEPS * equation.reach_of_a_step()
    points = math.prod(min(side, size) for size in equation.setting.shape)
    counts = count_arrays(equation, case, None)
    # Each value has its size beside it, and in mixed its doubt too, in float64.
    return (2 + (case.dtype == "mixed")) * 8 * points * counts.fixed


def check_processes_fit(ranks_a_node: int, free: int) -> None:
    """The ranks check a case's memory, but too late if their processes alone swamp the node."""
    if (need := ranks_a_node * PROCESS_BYTES) > free:
        raise CannotRunError(
            f"the ranks alone need about {size(need)} on a node that has {size(free)} free",
            "ask for more memory, or use fewer ranks",
        )


def free_bytes() -> int:
    """What this node can still give, within any limit that a container or Slurm has set."""
    groups = control_groups("memory")
    rooms = (_room_in(group, *files) for group in groups for files in _CGROUP_FILES)
    return int(min([psutil.virtual_memory().available, *rooms]))


def _room_in(group: Path, limit: str, used: str) -> float:
    try:
        usage = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        return int((group / limit).read_text()) - int(usage[used])
    except (OSError, ValueError, KeyError):  # the other version, or the limit is "max"
        return math.inf


@dataclass(frozen=True)
class Budget:
    """One rank's memory. A `division` is a gradient's, and None for the other operators."""

    case: Case
    layout: Layout
    array_bytes: int
    """What the kernels work on, apart from a gradient's checkpoints and history."""
    host_bytes: int
    """The process, and what NumPy alone holds. Neither `--memory` nor a device has to hold it."""
    state: int = 0
    """The arrays of one checkpoint."""
    memos: int = 0
    """The arrays of one snapshot."""
    spare: int = 0
    """How many arrays the checkpoints and the history may take."""
    hides_copies: bool = False

    def peak_bytes(self, division: Checkpointing | None) -> int:
        held = self.array_bytes + self.host_bytes
        if division:
            held += division.arrays(self.state, self.memos) * self.layout.nbytes
            held += compressed_bytes_held(division, self.layout, self.memos)
        return held

    def device_bytes(self, division: Checkpointing | None) -> int:
        held = self.array_bytes
        if division:
            held += division.arrays_on_device(self.state, self.memos) * self.layout.nbytes
            held += compressed_bytes_held(division, self.layout, self.memos, on_device=True)
        return held

    def divide(self, snapshots: int, on_device: int | None = None) -> Checkpointing:
        """Shares out the spare arrays, of which a device may hold only `on_device`."""
        case, sizes = self.case, (self.state, self.memos)
        if case.snapshots == "disk" or case.compress:
            return stream(case, snapshots, self.spare, on_device, self.layout, self.memos)
        if on_device is None or case.snapshots == "memory":
            way = divide_frugally if case.snapshots == "checkpoints" else divide
            return way(snapshots, self.spare, *sizes)
        every = case.snapshot_every
        return divide_with_host(snapshots, self.spare, on_device, *sizes, every, self.hides_copies)

    def on_device(self, room: int, division: Checkpointing) -> Checkpointing:
        """The division itself if it fits into `room` bytes of a device, and else another."""
        if self.device_bytes(division) <= room:
            return division
        arrays = (room - self.array_bytes) // self.layout.nbytes
        return self.divide(division.steps, max(arrays, self.memos))


def budget_for(
    simulation: Simulation,
    topology: Shape,
    layout: Layout,
    ghost_depth: int,
    ranks_a_node: int,
    process_limit: int | None,
) -> tuple[Budget, Checkpointing | None]:
    """A gradient fits itself to `--memory`, or else to what is free and to `process_limit`."""
    case, equation, ranks = simulation.case, simulation.equation, math.prod(topology)
    traces, host = _trace_bytes(simulation, ranks), _numpy_bytes(simulation, layout, ranks)
    if bytes_per_rank := variant_of(case).bytes_per_rank:
        arrays = bytes_per_rank(case, equation, layout.shape, simulation.time.samples)
        return Budget(case, layout, arrays + traces, host), None

    counts = count_arrays(equation, case, simulation.offers[0])
    arrays, host = counts.fixed * layout.nbytes + traces, host + PROCESS_BYTES
    if ghost_depth:
        arrays += buffer_bytes(layout, topology, ghost_depth)
    if case.operator != "jacobian_adjoint":
        return Budget(case, layout, arrays, host), None

    allowed = (case.memory or int(DEFAULT_BUDGET_SHARE * free_bytes())) // ranks_a_node
    if not case.memory:
        allowed = min(allowed, process_limit or allowed) - _loading_bytes(simulation, layout, ranks)
    spare = max((allowed - arrays) // layout.nbytes, _fewest_arrays(simulation, counts))
    hides_copies = simulation.offers[0].hides_copies
    budget = Budget(case, layout, arrays, host, counts.state, counts.memos, spare, hides_copies)
    division = budget.divide(simulation.snapshots)
    if case.memory and (need := budget.peak_bytes(division) - host) > allowed:
        raise _too_little(case, (need + 1) * ranks_a_node)
    return budget, division


def _trace_bytes(simulation: Simulation, ranks: int) -> int:
    """A rank's share of the receivers' tables and traces."""
    equation, receivers, time = simulation.equation, simulation.receiver_count, simulation.time
    gathers = int(time.is_resampled or simulation.filters_traces)
    if simulation.case.task:
        # A shot's gather is held whole and in the ranks' parts, which are then sent and received.
        gathers += 2 if ranks == 1 else 4
    shared = (1 + simulation.images_by_parts) * gather_bytes(equation, receivers, time.rows)
    shared += gathers * gather_bytes(equation, receivers, time.samples)
    # The ports' tables are largest if all receivers lie between the nodes.
    taps = (tap for kind in equation.receivers().values() for tap in kind)
    weights = [sum(before + 1 + after for before, after in reach_of(equation, t)) for t in taps]
    tables = _POINT_BYTES * len(weights) + np.dtype(equation.setting.dtype).itemsize * sum(weights)
    while_made = 3 * 8 * max(weights, default=0)
    shared += (tables + while_made) * receivers
    # Each rank goes through all the receivers' positions to find its own.
    return shared // ranks + receivers * 8 * (2 * simulation.setting.ndim + 1)


def _numpy_bytes(simulation: Simulation, layout: Layout, ranks: int) -> int:
    case, equation, time = simulation.case, simulation.equation, simulation.time
    total = time.wavelet_bytes + certificate_bytes(equation, case)
    if case.source_array:  # Each element's wavelet is delayed, gathered and weighed.
        total += 3 * 8 * time.rows * len(simulation.source_array.weights)
    total += _loading_bytes(simulation, layout, ranks)
    if simulation.joins_time_maps:
        total += gather_bytes(equation, time.samples, time.rows)
    if simulation.files or case.model_spacing or is_windowed(simulation):
        total += reading_bytes(equation, layout, simulation.model, loading_threads(simulation))
    if case.save_traces and not case.task:
        # Rank 0 puts the traces in order, from the parts that any other ranks send it.
        gather = gather_bytes(equation, simulation.receiver_count, time.samples)
        total += min(ranks, 2) * gather // ranks
    return total


def _fewest_arrays(simulation: Simulation, counts: ArrayCounts) -> int:
    """For the history and the checkpoints, in the way that the case asks for."""
    case, whole = simulation.case, simulation.snapshots * counts.memos
    if case.snapshots == "disk" or case.compress:
        return counts.memos
    one_checkpoint = counts.state + counts.memos
    asked = {"memory": whole, "checkpoints": one_checkpoint}
    return asked.get(case.snapshots or "", min(one_checkpoint, whole))


def _too_little(case: Case, need: int) -> InputError:
    what, other = "one checkpoint", ""
    if case.snapshots == "disk":
        what = "the snapshots on their way to the disk"
    elif case.snapshots == "memory" or case.compress:
        what, other = "its snapshots", ", or use --snapshots disk"
    return InputError(
        f"--memory {(case.memory or 0) / 1e6:g}MB cannot hold this gradient and {what}",
        f"give at least {math.ceil(need / 1e4) / 100:g}MB{other}",
    )
