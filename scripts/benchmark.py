#!/usr/bin/env python3
"""Tuned against reference, turn about in one process; it also runs under mpirun.

The tuned variant has its default flags. The reference gets the same threads and binding, a model
held in arrays, and the best block shape of a wider search, which is made once and remembered.

With --against, the other side is the tuned variant of an earlier commit, with the same flags.
Start that without mpirun, and give --ranks. With --yask, it is a build of Intel's YASK. With
--untuned, it is this checkout's default schedule.

With --shot, it times whole shots of a survey, from their set-up to the stored image. The other
sides are then --against, --devito and each --also.
"""

import itertools
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import click
import two_commits
import whole_shots
from yask_peer import Yask

from seisbench import Case
from seisbench.case import DEFAULTS
from seisbench.errors import CannotRunError, UnsupportedError
from seisbench.machine.world import World, current_world
from seisbench.measure import pairing
from seisbench.measure.autotune import BUDGETS_S
from seisbench.measure.prepare import prepare
from seisbench.measure.run import Bench, Wanted, open_bench
from seisbench.measure.samples import Samples
from seisbench.measure.verdict import Norms, furthest_norm
from seisbench.physics.registry import BUILT_IN
from seisbench.planning.variants import REFERENCE_PROBLEMS
from seisbench.record import Record, spread
from seisbench.results.upgrade import upgraded
from seisbench.text import value_text

HEADING = (
    "| problem | operator | order | tuned GPts/s | {} GPts/s | ratio | ratio's range "
    "| norms differ | {} |\n|---|---|--:|--:|--:|--:|--:|--:|---|"
)
MEMORY_HEADING = "| problem | tuned GB | {} GB | ratio |\n|---|--:|--:|--:|"


def check_agreement(benches: Sequence[Bench], samples: Sequence[Samples], world: World) -> None:
    """A ratio counts only on the terms of `run`: a certified kernel, and the same answer."""
    wanted = Wanted(traces=True, sketches=True)
    new, base = (bench.measurement(s, wanted) for bench, s in zip(benches, samples, strict=True))
    record, disagreement = pairing.against(new, base, world)
    if not record.metrics.speedup:
        why = new.record.reason or base.record.reason or disagreement
        raise click.ClickException(f"{record.case['problem']} has no fair ratio: {why}")


def compare_speed(case: Case, other: Case, world: World, rounds: int) -> tuple[float, str]:
    both = [prepare(case, world), prepare(other, world)]
    with ExitStack() as stack:
        benches = [stack.enter_context(open_bench(each, world)) for each in both]
        tuned, reference = Samples(), Samples()
        for _ in range(rounds):
            benches[0].repeat(tuned)
            benches[1].repeat(reference)
        check_agreement(benches, [tuned, reference], world)
        blocks = value_text(list(benches[1].workload.schedule.blocks.values()))
    updates = both[0].plan.points * both[0].plan.steps
    norms = tuned.field_norms[-1], reference.field_norms[-1]
    return row_of(case, updates, [tuned.totals_s, reference.totals_s], norms, blocks)


def compare_commits(case: Case, earlier: Path, ranks: int, rounds: int) -> tuple[float, str]:
    given = case.replace(repeats=rounds).to_mapping().items()
    keys = {name: value for name, value in given if value != DEFAULTS[name] or name == "repeats"}
    new, old = two_commits.take_turns([two_commits.CHECKOUT, earlier], keys, ranks)
    updates = new["metrics"]["points"] * new["metrics"]["steps"]
    blocks = " / ".join(value_text([*r["tuning"]["block_shapes"].values()]) for r in (new, old))
    blocks = f"{new['tuning']['schedule']['time_tile']} steps of {blocks}"
    seconds = [upgraded(Record.model_validate(record)).totals_s for record in (new, old)]
    return row_of(case, updates, seconds, (new["norms"], old["norms"]), blocks)


def compare_with_yask(case: Case, build: Path, world: World, rounds: int) -> tuple[float, str]:
    """On the same padded grid. The answers differ, as YASK has no damping and no shot."""
    prepared, ours, theirs = prepare(case, world), Samples(), []
    plan = prepared.plan
    yask = Yask(build, plan.setting.shape[0], plan.steps, prepared.placement.threads)
    setting = yask.best_setting()
    with open_bench(prepared, world) as bench:
        for _ in range(rounds):
            bench.repeat(ours)
            theirs.append(yask.seconds(setting))
        if reason := bench.record(ours).reason:
            raise click.ClickException(f"acoustic has no fair ratio: {reason}")
    return row_of(case, plan.points * plan.steps, [ours.totals_s, theirs], None, " ".join(setting))


def row_of(
    case: Case,
    updates: int,
    seconds: list[list[float]],
    norms: tuple[Norms, Norms] | None,
    blocks: str,
) -> tuple[float, str]:
    """The first side's speed over the second's, and a row of the table."""
    ratios = [second / first for first, second in zip(*seconds, strict=True)]
    rates = [
        f"{updates / statistics.median(side) / 1e9:.3f} ±{(spread(side) or 0) / 2:.0%}"
        for side in seconds
    ]
    ratio, difference = (
        statistics.median(ratios),
        f"{furthest_norm(*norms)[1]:.0e}" if norms else "",
    )
    cells = [case.problem, case.operator, case.space_order, *rates, f"{ratio:.2f}"]
    cells += [f"{min(ratios):.2f} to {max(ratios):.2f}", difference, blocks]
    return ratio, f"| {' | '.join(map(str, cells))} |"


def compare_starts(earlier: Path, commit: str, rounds: int) -> Iterator[str]:
    seconds = partial(two_commits.wall_seconds, [two_commits.CHECKOUT, earlier], rounds=rounds)
    starts = {
        "a warm run -P tti -so 8": seconds(["-P", "tti", "-so", "8"], ranks=1, cold=False),
        "a cold run -P tti on 4 ranks": seconds(["-P", "tti"], ranks=4, cold=True),
    }
    for name, both in starts.items():
        new, old = (f"{statistics.median(s):.2f} s ({min(s):.2f} to {max(s):.2f})" for s in both)
        yield f"{name}: {new}, and {old} at {commit}"


def compare_memory(case: Case, earlier: Path | None, ranks: int) -> tuple[float, str]:
    case = case.replace(autotune="off", repeats=1)
    other = (
        (earlier, case) if earlier else (two_commits.CHECKOUT, case.replace(variant="reference"))
    )
    ours, theirs = (
        two_commits.peak_memory(tree, each.to_arguments(), ranks)
        for tree, each in ((two_commits.CHECKOUT, case), other)
    )
    return (
        ours / theirs,
        f"| {case.problem} | {ours / 1e9:.2f} | {theirs / 1e9:.2f} | {ours / theirs:.2f} |",
    )


def comparison(
    given: SimpleNamespace, earlier: Path | None, world: World
) -> tuple[str, Callable[[Case], tuple[float, str]]]:
    """The table's heading, and what gives a case's ratio and its row."""
    if given.memory:
        heading = MEMORY_HEADING.format(given.against or "reference")
        return heading, lambda case: compare_memory(case, earlier, given.ranks)
    if earlier:
        heading = HEADING.format(given.against, "blocks, now / then")
        return heading, lambda case: compare_commits(case, earlier, given.ranks, given.rounds)
    if given.yask:
        heading = HEADING.format("YASK", "YASK's blocks")
        return heading, lambda case: compare_with_yask(case, given.yask, world, given.rounds)
    heading, rival = HEADING.format("untuned", "its blocks"), {"autotune": "off"}
    if not given.untuned:
        heading = HEADING.format("reference", "reference's blocks")
        rival = {"variant": "reference", "autotune": "max"}
    return heading, lambda case: compare_speed(case, case.replace(**rival), world, given.rounds)


def table(given: SimpleNamespace, earlier: Path | None, world: World) -> Iterator[str]:
    problems = given.problems or (BUILT_IN if given.untuned else REFERENCE_PROBLEMS)
    if earlier and not given.problems:
        problems = [
            name for name in BUILT_IN if (earlier / f"seisbench/physics/{name}.py").exists()
        ]
    if given.yask:
        problems = ["acoustic"]
    heading, compare = comparison(given, earlier, world)
    yield heading
    ratios, shape = [], (given.size,) * given.ndim
    for operator, order, problem in itertools.product(given.operators, given.orders, problems):
        case = Case(problem=problem, operator=operator, space_order=order, steps=given.steps)
        case = case.replace(shape=shape, model=given.model, autotune=given.autotune)
        try:
            ratio, row = compare(case.replace(memory=given.budget))
        except UnsupportedError:  # Devito has no such operator.
            continue
        except CannotRunError as error:
            yield f"| {problem} | {operator} | {order} | {error} |"
        else:
            ratios.append(ratio)
            yield row
    if ratios:
        yield f"\ngeometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}"


def check_options(given: SimpleNamespace) -> None:
    if (given.also or given.devito) and not given.shot:
        raise click.UsageError("--also and --devito need --shot FLAGS")
    others = (given.problems, given.yask, given.untuned, given.memory, given.starts)
    if given.shot and any(others):
        raise click.UsageError("--shot takes none of -P, --yask, --untuned, --memory and --starts")
    if given.untuned and (given.against or given.yask or given.memory):
        raise click.UsageError("--untuned takes none of --against, --yask and --memory")
    if given.starts and not given.against:
        raise click.UsageError("--starts needs --against COMMIT")
    is_yasks = (given.operators, given.orders, given.ndim) == (("forward",), (8,), 3)
    if given.yask and (given.against or given.memory or given.problems or not is_yasks):
        raise click.UsageError("--yask compares only acoustic forward at order 8 in 3-D")


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("-P", "problems", multiple=True, help="Default: all that the other side has.")
@click.option("-op", "operators", multiple=True, default=["forward"])
@click.option("-so", "orders", multiple=True, default=[8])
@click.option("--size", default=256, help="Points along each axis.")
@click.option("--steps", default=20)
@click.option("--rounds", default=5)
@click.option("--search", default=BUDGETS_S["max"], help="Seconds for the reference's blocks.")
@click.option("--memory", is_flag=True, help="Compare peak memory, not speed.")
@click.option("--budget", help="Each side's --memory for a gradient, such as 9GB.")
@click.option("--model", default="layered")
@click.option("-a", "autotune", default="aggressive", help="With off, two commits get like blocks.")
@click.option("--against", metavar="COMMIT", help="Compare with this commit, not the reference.")
@click.option("--ranks", default=1, help="The ranks of each side, with --against.")
@click.option(
    "--yask", type=click.Path(exists=True, path_type=Path), help="Compare with this build."
)
@click.option("--untuned", is_flag=True, help="Compare with -a off.")
@click.option("--starts", is_flag=True, help="With --against, time a warm and a cold start only.")
@click.option("--ndim", default=3, type=click.IntRange(2, 3))
@click.option(
    "--shot", metavar="FLAGS", help=f"A survey's flags, on top of {whole_shots.DEFAULT_FLAGS}."
)
@click.option("--devito", is_flag=True, help="With --shot, Devito's RTM. It is the default side.")
@click.option(
    "--also", metavar="FLAGS", multiple=True, help="With --shot, this checkout with these flags."
)
def main(**options: object) -> None:
    given, world = SimpleNamespace(**options), current_world()
    check_options(given)
    BUDGETS_S["max"] = given.search
    checkout = two_commits.checked_out(given.against) if given.against else nullcontext()
    with world.ending_together(), checkout as earlier:
        if given.shot:
            sides = whole_shots.sides_of(
                given.shot, given.also, given.against, earlier, given.devito
            )
            lines = whole_shots.table(sides, given.ranks, given.rounds)
        elif given.starts:
            lines = compare_starts(earlier, given.against, given.rounds)
        else:
            lines = table(given, earlier, world)
        for line in lines:
            if world.is_root:
                click.echo(line)


if __name__ == "__main__":
    main()
