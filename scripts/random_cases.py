#!/usr/bin/env python3
"""Runs seeded random stable cases, none of which may be invalid; it also runs under mpirun.

They vary the problem, operator, grid, order, precision, model, layer, source, receivers, blocks and
halo mode, and some run for thousands of steps.
"""

import random
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np

from seisbench import Case, run
from seisbench.case import MPI_MODES, OPERATORS
from seisbench.errors import UnsupportedError
from seisbench.measure.growth import feed_of
from seisbench.physics.registry import BUILT_IN
from seisbench.planning.plan import plan_case
from seisbench.runtime.world import current_world
from seisbench.solver.workload import Inputs


def random_case(seed: int, folder: Path) -> Case:
    """Few depths and spacings, so that many cases share a kernel."""
    draw = random.Random(seed)
    ndim, problem = draw.choice((2, 2, 3)), draw.choice(list(BUILT_IN))
    shape = [*(draw.randint(33, 300 if ndim == 2 else 50) for _ in range(ndim - 1)), 37]
    spacing = draw.choice([(20.0,) * ndim, (7.5, 12.5, 10.0)[:ndim]])
    extent = (np.array(shape) - 1) * spacing
    scattered = folder / f"{seed}.txt"
    np.savetxt(scattered, [[draw.uniform(0, end) for end in extent] for _ in range(20)])
    operator = draw.choice(OPERATORS)
    is_long = ndim == 2 and operator != "jacobian_adjoint" and draw.random() < 0.3
    keys: dict[str, Any] = {
        "space_order": draw.choice((2, 4, 8, 8, 12, 16)),
        "time_order": draw.choice((2, 4)) if problem == "acoustic" else 2,
        "dtype": draw.choice(("float32", "float32", "float64")),
        "model": draw.choice(("layered", "constant", "random")),
        "nbl": draw.choice((0, 3, 10, 10)),
        "f0": draw.uniform(3, 30),
        "source": draw.choice([None, [draw.uniform(0, end) for end in extent]]),
        "receivers": draw.choice([None, 1, 500, str(scattered)]),
        "steps": draw.randint(2000, 8000) if is_long else draw.randint(30, 80),
        "block_shape": draw.choice([None, [[draw.randint(3, 40) for _ in range(ndim)]]]),
        "mpi_mode": draw.choice(MPI_MODES),
    }
    fixed = {"autotune": "off", "repeats": 1}
    return Case(problem=problem, operator=operator, shape=shape, spacing=spacing, **keys, **fixed)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--count", default=300)
@click.option("--first", default=0, help="The first seed.")
def main(count: int, first: int) -> None:
    world, alarms, done = current_world(), 0, 0
    say = click.echo if world.is_root else lambda _: None
    worst = {"certificate": 0.0, "growth": 0.0}
    with TemporaryDirectory() as folder:
        shared = Path(world.broadcast(folder))
        for seed in range(first, first + count):
            case = world.from_root(lambda seed=seed: random_case(seed, shared))
            try:
                record = run(case)
            except UnsupportedError as error:
                say(f"{seed}: not run: {error}")
                continue
            done += 1
            if record.status != "ok":
                alarms += 1
                say(f"{seed}: {record.reason}\n  {record.command}")
                continue
            feed, certificate = feed_of(plan_case(case), Inputs()), record.certificate
            worst["certificate"] = max(
                worst["certificate"], certificate.error / certificate.tolerance
            )
            if case.operator != "jacobian_adjoint":
                worst["growth"] = max(worst["growth"], feed.share_left(record.norms))
    say(
        f"{alarms} alarms in {done} cases; the worst certificate used {worst['certificate']:.2g} of "
        f"its tolerance, and the largest wavefield was {worst['growth']:.2g} of its feed"
    )
    sys.exit(bool(alarms))


if __name__ == "__main__":
    main()
