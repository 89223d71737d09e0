"""What a survey delivers from its journal, gathers or a finished stack, and the room they need."""

import math
import shutil
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from seisbench.errors import CannotRunError
from seisbench.gathers.shot_arrays import gather_arrays
from seisbench.planning.memory import STACK_WRITERS, gather_bytes
from seisbench.planning.plan import Plan
from seisbench.results.keys import group_by
from seisbench.results.layout import Field
from seisbench.runtime.buffers import sum_of_squares
from seisbench.runtime.phases import add_to
from seisbench.runtime.team import Team
from seisbench.studies.survey.imaging import ILLUMINATION_SUM, finished
from seisbench.studies.survey.journal import Journal
from seisbench.studies.survey.stack import Stack, Sums, Tile, Tiles, stack_of
from seisbench.text import size


def finish_stack(
    plan: Plan, stack: Stack, unwritten: Mapping[Tile, Sums], team: Team
) -> tuple[dict[str, Field], dict[str, float]]:
    """The image or the gradients, which rank 0 can read, and their norms.

    All the job's ranks share out the tiles that any shot has reached. Only a rank that is alone in
    its job may have left some `unwritten`.
    """
    job, product = team.job, _product_of(plan, stack)
    written = job.from_root(stack.written)
    reached, read = written | unwritten.keys(), partial(stack.read, written, unwritten=unwritten)
    own = sorted(reached)[job.rank :: job.size]

    @np.errstate(all="ignore")  # the verdict tells of a sum that is not finite
    def light_in(tile: Tile) -> float:
        return float(read(ILLUMINATION_SUM, stack.box(tile)).sum())

    @np.errstate(all="ignore")
    def finish(tile: Tile) -> dict[str, float]:
        """Gives its sums of squares."""
        fields = finished(plan, stack.names, read, stack.box(tile), mean_light)
        product.file(tile).write(fields)
        return {name: sum_of_squares(values) for name, values in fields.items()}

    squares = dict.fromkeys(product.names, 0.0)
    # One thread more than there are cores keeps them busy while it waits for the disk.
    with team.pool(min(team.placement.threads + 1, STACK_WRITERS), "finishing") as threads:
        light = sum(threads.map(light_in, own)) if ILLUMINATION_SUM in stack.names else 0.0
        mean_light = sum(job.allgather(light)) / math.prod(stack.grid)
        for of_tile in threads.map(finish, own):
            add_to(squares, of_tile)
    job.sleeping_barrier()
    by_rank = job.allgather(squares)
    norms = {name: math.sqrt(sum(each[name] for each in by_rank)) for name in squares}
    return product.open(reached), norms


def _product_of(plan: Plan, stack: Stack) -> Tiles:
    names = ("image",) if plan.case.task == "rtm" else stack.names
    folder, dtype = stack.folder.parent / "product", np.dtype(plan.case.real)
    return Tiles(folder, names, stack.grid, stack.tile_shape, dtype)


def all_gathers(plan: Plan, journal: Journal) -> dict[str, Field]:
    """With their positions. A shot is read only when it is sliced."""
    return gather_arrays(
        plan.geometry,
        plan.kinds,
        plan.time.samples,
        plan.case.real,
        lambda kind, shot: journal.gather(shot).open()[kind][:],
    )


def journal_bytes(plan: Plan, gathered: Iterable[int]) -> int:
    """The gathers of these shots, and the tiles that any window reaches.

    Each tile is there as a sum and as finished, and each rank may be drafting a few.
    """
    traces = int(plan.geometry.receiver_counts()[list(gathered)].sum())
    total, stack = gather_bytes(plan.equation, traces, plan.time.samples), stack_of(plan, Path())
    if stack.names:
        product = _product_of(plan, stack)
        tiles = stack.reached_by(plan.windows)
        total += sum(kind.file(tile).nbytes for tile in tiles for kind in (stack, product))
        total += min(STACK_WRITERS * plan.job_ranks, len(tiles)) * stack.file(tiles[0]).nbytes
    return total


def results_bytes(plan: Plan) -> int:
    if plan.case.task == "model":
        return plan.shots * gather_bytes(plan.equation, plan.receiver_count, plan.time.samples)
    product = _product_of(plan, stack_of(plan, Path()))
    return len(product.names) * math.prod(product.grid) * product.dtype.itemsize


def check_room(
    needs: Iterable[tuple[Path, int]],
    what: str = "this survey",
    remedy: str = "make room, choose another -o or --journal, or use fewer --shots or --receivers",
) -> None:
    """Folders on one file system share its room. They need not exist yet."""

    def nearest(folder: Path) -> Path:
        return next(each for each in (folder, *folder.absolute().parents) if each.exists())

    for sharing in group_by(needs, lambda need: nearest(need[0]).stat().st_dev).values():
        folder, total = sharing[0][0], sum(nbytes for _, nbytes in sharing)
        if total > (free := shutil.disk_usage(nearest(folder)).free):
            raise CannotRunError(
                f"{what} needs about {size(total)} in {folder}, which has {size(free)} free",
                remedy,
            )
