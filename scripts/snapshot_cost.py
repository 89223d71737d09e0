#!/usr/bin/env python3
"""What snapshots on disk cost over those in memory, and how far compression moves the image.

The two gradients take turns in one process, with the disk's own speed measured between the turns.
Then one shot is migrated with and without compression. It also runs under mpirun.
"""

import statistics
import time
from contextlib import ExitStack, closing
from typing import NamedTuple

import click
import numpy as np
import psutil

import seisbench
from seisbench import Case
from seisbench.machine.world import World, current_world
from seisbench.measure.prepare import prepare
from seisbench.measure.run import Bench, open_bench
from seisbench.planning.layout import PAGE
from seisbench.planning.snapshots import find_scratch
from seisbench.record import Gradient, spread
from seisbench.runtime.scratch_file import ScratchFile
from seisbench.text import size

BYTES_A_TRANSFER = 2**25
MS_A_POINT_OF_DEPTH = 13  # the echo of the layered model's first interface takes 9


class Turn(NamedTuple):
    seconds: float
    stolen_s: float
    """What a hypervisor took from this node's cores. It may run a virtual disk on them."""
    gradient: Gradient


def timed(bench: Bench, world: World) -> Turn:
    """On the wall clock, so that nothing hides between the record's timers."""
    world.barrier()
    start, stolen_s = time.perf_counter(), psutil.cpu_times().steal
    gradient = bench.workload.execute().gradient
    seconds = max(world.allgather(time.perf_counter() - start))
    return Turn(seconds, psutil.cpu_times().steal - stolen_s, gradient)


def disk_alone(file: ScratchFile, nbytes: int, world: World) -> list[float]:
    """The seconds to write so many bytes on each rank, and to read them, with no steps beside."""
    room = np.random.default_rng(0).integers(256, size=BYTES_A_TRANSFER + PAGE, dtype=np.uint8)
    noise, seconds = room[-room.ctypes.data % PAGE :][:BYTES_A_TRANSFER], []
    for move in (file.write, file.read):
        world.barrier()
        start = time.perf_counter()
        for offset in range(0, nbytes, len(noise)):
            move([noise[: nbytes - offset]], offset)
        seconds.append(max(world.allgather(time.perf_counter() - start)))
    return seconds


def cost_of_the_disk(case: Case, rounds: int, world: World) -> dict[str, str]:
    in_memory = case.replace(operator="jacobian_adjoint", snapshots="memory", scratch=None)
    cases = (in_memory, in_memory.replace(snapshots="disk", scratch=case.scratch))
    with ExitStack() as stack:
        benches = [stack.enter_context(open_bench(prepare(each, world), world)) for each in cases]
        benches[1].workload.use(benches[0].workload.schedule)
        total = benches[1].workload.plan.disk_bytes
        own = total // world.size
        file = stack.enter_context(closing(ScratchFile(find_scratch(case.scratch), own)))
        turns = [
            (*(timed(bench, world) for bench in benches), disk_alone(file, own, world))
            for _ in range(rounds)
        ]
        norms = [bench.workload.field_norms() for bench in benches]
    if norms[0] != norms[1]:
        raise click.ClickException(f"the gradients differ: {norms}")

    memory, disk, alone = zip(*turns, strict=True)
    (memory_s, memory_stolen_s, held), (disk_s, disk_stolen_s, streamed) = (
        sorted(side, key=lambda turn: turn.seconds)[len(side) // 2] for side in (memory, disk)
    )
    write_s, read_s = map(statistics.median, zip(*alone, strict=True))
    ratios = [theirs.seconds / ours.seconds for ours, theirs in zip(memory, disk, strict=True)]
    unhidden_s = max(write_s - held.forward_s, 0) + max(read_s - held.backward_s, 0)
    snapshots = streamed.snapshots
    access = "direct I/O" if snapshots.direct_io else "flushed from the page cache"
    return {
        "Snapshots": f"{snapshots.count}, {size(snapshots.stored_bytes)}",
        "Scratch": f"{snapshots.file_system}, {access if snapshots.reaches_disk else 'NO DISK'}",
        "The disk alone": f"{total / write_s / 1e9:.2f} GB/s written, "
        f"{total / read_s / 1e9:.2f} GB/s read",
        "The disk beside the steps": f"{snapshots.write_gbytes_per_s:.2f} GB/s written, "
        f"{snapshots.read_gbytes_per_s:.2f} GB/s read",
        "What the steps ask of it": f"{total / held.forward_s / 1e9:.2f} GB/s written, "
        f"{total / held.backward_s / 1e9:.2f} GB/s read",
        "In memory": f"{memory_s:.2f} s, spread {spread([t.seconds for t in memory]) or 0:.0%}",
        "On disk": f"{disk_s:.2f} s, of which {snapshots.wait_s:.2f} s waiting",
        "Core time that a hypervisor took": f"{memory_stolen_s:.2f} s in memory, "
        f"{disk_stolen_s:.2f} s on disk",
        "Cost over memory": f"{statistics.median(ratios) - 1:+.0%} "
        f"({min(ratios) - 1:+.0%} to {max(ratios) - 1:+.0%})",
        "Least that the disk's speed allows": f"{unhidden_s / memory_s:+.0%}",
    }


def cost_of_compression(case: Case, bits: int) -> dict[str, str]:
    tn = MS_A_POINT_OF_DEPTH * case.shape[-1]
    shot = case.replace(task="rtm", shots=1, snapshots="disk", steps=None, tn=tn, scheme="devito")
    exact, lossy = (seisbench.run_survey(shot.replace(compress=each)) for each in (None, bits))
    for record in (exact.record, lossy.record):
        if record.status != "ok":
            raise click.ClickException(record.reason)
    if not exact.fields:
        return {}
    image, snapshots = exact.fields["image"], lossy.record.gradient.snapshots
    moved = np.linalg.norm(lossy.fields["image"] - image) / np.linalg.norm(image)
    slower = lossy.record.gradient.total_s / exact.record.gradient.total_s
    return {
        f"At {bits} bits": f"{size(snapshots.stored_bytes)}, {slower:.2f} times as long as without",
        "The quantiser": f"{snapshots.raw_bytes / snapshots.compress_s / 1e9:.2f} GB/s in, "
        f"{snapshots.raw_bytes / snapshots.decompress_s / 1e9:.2f} GB/s out",
        "Error of the snapshots": f"{snapshots.compression_error:.3%}",
        "The image moves by": f"{moved:.3%}",
    }


@click.command(help=__doc__)
@click.option("-P", "--problem", default="acoustic", show_default=True)
@click.option("--edge", default=192, show_default=True, help="Points along each of three axes.")
@click.option("-so", "--space-order", default=8, show_default=True)
@click.option("--steps", default=600, show_default=True, help="Of the timed gradients.")
@click.option("--every", default=4, show_default=True, help="Steps from one snapshot to the next.")
@click.option("--bits", default=12, show_default=True, help="0 leaves compression out.")
@click.option("--rounds", default=5, show_default=True, help="0 leaves the disk's cost out.")
@click.option("--threads", type=int, help="Of each rank.  [default: its cores]")
@click.option("--scratch", help="It must have room for the snapshots twice over.")
def main(edge: int, every: int, bits: int, rounds: int, **keys: object) -> None:
    case, world = Case(shape=(edge,) * 3, snapshot_every=every, **keys), current_world()
    rows = cost_of_the_disk(case, rounds, world) if rounds else {}
    rows |= cost_of_compression(case, bits) if bits else {}
    if world.is_root:
        click.echo("| Figure | Measured |\n|---|---|")
        click.echo("\n".join(f"| {name} | {value} |" for name, value in rows.items()))


if __name__ == "__main__":
    main()
