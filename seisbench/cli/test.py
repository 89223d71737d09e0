"""seisbench test: check that this machine gets the right answers."""

import json
import signal
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import cloup

from seisbench.case import SHOT_KEYS, Affects, keys_affecting, read_value, values
from seisbench.cli import options
from seisbench.errors import InputError
from seisbench.machine import ctrl_c

if TYPE_CHECKING:
    from seisbench.checks.verify.check import Check
    from seisbench.checks.verify.selection import Selection
    from seisbench.machine.world import World

REPEATABLE = (
    *("problem", "scheme", "operator", "space_order", "time_order"),
    *("opt", "autotune", "block_shape", "mpi_mode", "dtype"),
)


@options.case_command("mpirun -n 4 seisbench test -P tti -so 4 -so 8")
@cloup.option_group(
    "Checks",
    click.option(
        "--check",
        "checks",
        multiple=True,
        metavar="NAME",
        help="invariance, reference, adjoint, gradient, analytic, convergence or boundary. "
        "Default: all. Repeatable.",
    ),
    click.option(
        "--full", is_flag=True, help="Every operator, order, precision and way of running."
    ),
    click.option(
        "--ranks",
        multiple=True,
        metavar="N,N",
        help="Rank counts to launch. Default: the launcher's; alone 1,2, or 1,2,3,4 with --full.",
    ),
    click.option("--junit", metavar="FILE", help="Also write the rows as JUnit XML."),
    click.option("--dry-run", is_flag=True, help="Print the command of each check; run nothing."),
)
@options.case_options(
    REPEATABLE,
    only={*SHOT_KEYS} - {"model_spacing", "model_shape"},  # The checks choose their own grids.
    unused=keys_affecting(Affects.TIMING | Affects.RECORD),
)
@options.in_and_out_options()
def command(world: "World", /, **parameters: Any) -> int:
    """Check that this machine gets the right answers.

    Takes the flags of `run`, where each -bs is one configuration. For a flag that is not typed
    the sweep chooses in place of the default below: every problem in both schemes, on small
    random models.
    """
    from seisbench.checks.verify.selection import checks_by_ranks
    from seisbench.checks.verify.session import rank_counts

    counts = rank_counts(_read("--ranks", parameters["ranks"]), world, parameters["full"])
    checks = world.from_root(lambda: checks_by_ranks(_selection(parameters), counts))
    if not parameters["dry_run"]:
        return _sweep(checks, world, parameters)
    commands = [check.command for each in checks.values() for check in each]
    if world.is_root:
        click.echo(json.dumps(commands) if parameters["as_json"] else "\n".join(commands))
    return 0


def _sweep(
    checks: Mapping[int, Sequence["Check"]], world: "World", parameters: dict[str, Any]
) -> int:
    from seisbench.checks.verify.session import Session, print_heading, tally, write_junit
    from seisbench.measure.dumps import check_writable
    from seisbench.report.console import make_console, print_lines
    from seisbench.results.store import open_output

    junit, start = parameters["junit"], time.monotonic()
    if junit:
        world.from_root(lambda: check_writable("--junit", junit))
    output = world.from_root(lambda: open_output(parameters["output"]))
    console = make_console(stderr=parameters["as_json"])
    session = Session(world, console, output)
    if world.size == 1:  # a batch system's time limit then keeps the rows so far
        signal.signal(signal.SIGTERM, ctrl_c.press)
    if world.is_root:
        print_heading(console)
    try:
        session.run(checks, needs_launcher=bool(parameters["ranks"]))
    finally:
        if world.is_root and session.rows:
            if parameters["as_json"]:
                click.echo(json.dumps([row.model_dump() for row in session.rows], indent=2))
            if junit:
                write_junit(session.rows, Path(junit))
    if world.is_root:
        summary = f"{tally(session.rows)} in {time.monotonic() - start:.0f} s"
        print_lines([f"{summary}; results are in {output.path}"], console, "bold")
    world.sleeping_barrier()  # a launcher may end the job as soon as one rank exits with a failure
    return session.status


def _selection(parameters: Mapping[str, Any]) -> "Selection":
    from seisbench.checks.verify.selection import Selection

    flags = {
        key: [value] for key, value in options.config_keys(parameters).items() if value is not None
    }
    for key, typed in options.typed_flags(parameters).items():
        flags[key] = [read_value(key, each) for each in (typed if key in REPEATABLE else [typed])]
    return Selection(flags, _read("--check", parameters["checks"]), parameters["full"])


def _read(flag: str, typed: Sequence[str]) -> list[Any]:
    """The members of a flag that is repeated, or a list, or both."""
    from seisbench.checks.verify.check import CHECKS

    reader = values.choice(*CHECKS) if flag == "--check" else values.integer(1)
    try:
        return [reader(word) for text in typed for word in text.replace(",", " ").split() or [""]]
    except ValueError as error:
        raise InputError(f"{flag} {error}") from None
