#!/usr/bin/env python3
"""Tuned against reference, turn about in one process; it also runs under mpirun.

The tuned variant has its default flags. The reference gets the same threads and binding, a model
held in arrays, and the best block shape of a wider search, which is made once and remembered.
"""

import itertools
import statistics
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from tempfile import TemporaryDirectory

import click

from seisbench import Case, load
from seisbench.errors import UnsupportedError
from seisbench.measure.autotune import BUDGETS_S
from seisbench.measure.prepare import prepare
from seisbench.measure.run import Bench, open_bench
from seisbench.measure.samples import Samples
from seisbench.measure.verdict import furthest_norm
from seisbench.planning.reference_memory import REFERENCE_PROBLEMS
from seisbench.record import spread
from seisbench.runtime.world import World, current_world
from seisbench.text import value_text

HEADING = (
    "| problem | operator | order | tuned GPts/s | reference GPts/s | ratio | ratio's range "
    "| norms differ | reference's blocks |\n|---|---|--:|--:|--:|--:|--:|--:|---|"
)


def alternate(benches: Sequence[Bench], world: World, rounds: int) -> list[Samples]:
    samples = [Samples() for _ in benches]
    for _ in range(rounds):
        for bench, taken in zip(benches, samples, strict=True):
            taken.take(bench.workload, world)
    return samples


def compare_speed(case: Case, world: World, rounds: int) -> tuple[float, str]:
    both = [prepare(case, world), prepare(case.replace(variant="reference", autotune="max"), world)]
    with ExitStack() as stack:
        benches = [stack.enter_context(open_bench(each, world, lambda _: None)) for each in both]
        tuned, reference = alternate(benches, world, rounds)
        blocks = value_text(list(benches[1].runner.blocks.values()))
    ratios = [slow / fast for fast, slow in zip(tuned.seconds, reference.seconds, strict=True)]
    updates = both[0].plan.points * both[0].plan.steps / 1e9
    rates = [
        f"{updates / statistics.median(side.seconds):.3f} ±{(spread(side.seconds) or 0) / 2:.0%}"
        for side in (tuned, reference)
    ]
    _, difference = furthest_norm(tuned.field_norms[-1], reference.field_norms[-1])
    ratio = statistics.median(ratios)
    cells = [case.problem, case.operator, case.space_order, *rates, f"{ratio:.2f}"]
    cells += [f"{min(ratios):.2f} to {max(ratios):.2f}", f"{difference:.0e}", blocks]
    return ratio, f"| {' | '.join(map(str, cells))} |"


def peak_memory(case: Case) -> int:
    """In a process of its own."""
    flags = case.replace(autotune="off", repeats=1).to_arguments()
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "seisbench", "run", *flags, "-o", folder]
        subprocess.run(command, check=True, capture_output=True)
        return load(folder)[0].metrics.peak_memory_bytes or 0


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("-P", "problems", multiple=True, default=REFERENCE_PROBLEMS)
@click.option("-op", "operators", multiple=True, default=["forward"])
@click.option("-so", "orders", multiple=True, default=[8])
@click.option("--size", default=256, help="Points along each axis.")
@click.option("--steps", default=20)
@click.option("--rounds", default=5)
@click.option("--search", default=BUDGETS_S["max"], help="Seconds for the reference's blocks.")
@click.option("--memory", is_flag=True, help="Compare peak memory, not speed.")
def main(
    problems: list[str],
    operators: list[str],
    orders: list[int],
    size: int,
    steps: int,
    rounds: int,
    search: float,
    memory: bool,
) -> None:
    BUDGETS_S["max"] = search
    world, ratios = current_world(), []
    say = click.echo if world.is_root else lambda _: None
    say("| problem | tuned GB | reference GB | ratio |\n|---|--:|--:|--:|" if memory else HEADING)
    with world.ending_together():
        for operator, order, problem in itertools.product(operators, orders, problems):
            case = Case(problem=problem, operator=operator, space_order=order, steps=steps)
            case = case.replace(shape=(size,) * 3, model="layered")
            if memory:
                ours, theirs = (
                    peak_memory(case.replace(variant=v)) for v in ("tuned", "reference")
                )
                ratio = ours / theirs
                row = f"| {problem} | {ours / 1e9:.2f} | {theirs / 1e9:.2f} | {ratio:.2f} |"
            else:
                try:
                    ratio, row = compare_speed(case, world, rounds)
                except UnsupportedError:  # Devito has no such operator
                    continue
            ratios.append(ratio)
            say(row)
    if ratios:
        say(f"\ngeometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
