"""seisbench tune: search every tunable for a case and remember the best."""

import os
from typing import TYPE_CHECKING, Any

import click
import cloup

from seisbench.case import KEYS, flag
from seisbench.cli import options
from seisbench.cli.survey import run_or_survey
from seisbench.errors import InputError

if TYPE_CHECKING:
    from seisbench.machine.world import World
    from seisbench.record import Record, Trial


@options.case_command("seisbench tune -P elastic -so 8 -d 256 256 256")
@cloup.option_group(
    "Ranks by threads",
    click.option(
        "--ranks-by-threads",
        is_flag=True,
        help="First choose how to divide the cores into ranks and threads. "
        "Start it with no launcher.",
    ),
    click.option(
        "--launcher",
        metavar="COMMAND",
        help="For --ranks-by-threads: mpirun, mpiexec or srun, with your own options. "
        "Default: SEISBENCH_LAUNCHER, or else the first one found.",
    ),
    click.option(
        "--timeout",
        metavar="TIME",
        help="For --ranks-by-threads: pass over a layout whose trial takes longer: 90s, 10m, 2h.",
    ),
)
@options.case_options(only={*KEYS} - {"block_shape", "autotune"})
@options.in_and_out_options(
    options.details_option("Also print every trial, and all that was measured.")
)
def command(world: "World", /, **parameters: Any) -> int:
    """Search every tunable for a case and remember the best.

    It tries topologies, halo modes, Devito's options, padding, compiler flags and schedules,
    except those that a flag fixes. `run` then uses the winner for the same case on this machine.
    With a survey's flags, it tunes that survey's shots, and `survey` uses the winner.
    """
    from seisbench.cli.running import Reporter
    from seisbench.measure.tune import as_given, tune

    if parameters["ranks_by_threads"]:
        return _tune_in_best_layout(world, parameters)
    for name in ("launcher", "timeout"):
        if parameters[name] is not None:
            raise InputError(f"{flag(name)} is for --ranks-by-threads", "add that flag, or drop it")
    case = world.from_root(lambda: run_or_survey(parameters))
    prepared = as_given(case.replace(block_shape=None), world)
    reporter = Reporter(world, parameters)
    with reporter.printing():
        with reporter.progress(prepared.plan) as announce:
            result = tune(prepared, world, announce)
        if world.is_root:
            _print_tuning(result.record, parameters)
        reporter.add(result)
    return reporter.exit_status


def _tune_in_best_layout(world: "World", parameters: dict[str, Any]) -> int:
    from seisbench.cli.running import Reporter
    from seisbench.report.console import make_console, print_lines
    from seisbench.results.store import open_output
    from seisbench.studies.campaign.config import seconds
    from seisbench.studies.campaign.launchers import find_launcher
    from seisbench.studies.campaign.yaml_file import YamlNode
    from seisbench.studies.layout_launches import LayoutSearch, check_nothing_is_fixed

    case = run_or_survey(parameters)
    # Flags beat a file, and a stored record always names its threads.
    case = case.replace(threads=parameters["threads"], topology=parameters["topology"])
    check_nothing_is_fixed(case, os.environ)
    timeout_s = YamlNode(parameters["timeout"], "--timeout").read("it", seconds)
    output, as_json = parameters["output"], parameters["as_json"]
    reporter = Reporter(world, parameters)
    search = LayoutSearch(case, find_launcher(parameters["launcher"]), timeout_s)
    with reporter.printing(), search.tuned(open_output(output)) as (run, line):
        _print_tuning(run.record, parameters)
        reporter.add_stored(run)
    if run.record.status != "invalid":
        lines = ["to run in the fastest layout, as tuned:", f"  {line}"]
        print_lines(lines, make_console(stderr=as_json))
    return reporter.exit_status


def _print_tuning(record: "Record", parameters: dict[str, Any]) -> None:
    """The winner, or with --details every trial."""
    import statistics

    from seisbench.measure.layouts import TUNABLE, best_pair_s
    from seisbench.report.console import Column, make_console, print_columns
    from seisbench.report.details import print_tuning
    from seisbench.text import figure

    tuning, console = record.tuning, make_console(stderr=parameters["as_json"])
    if not parameters["details"]:
        print_tuning(record, console)
        return
    trials = tuning.trials

    def step_ms(trial: "Trial") -> str:
        typical = best_pair_s if trial.nest == TUNABLE else statistics.median
        return figure(1e3 * typical(trial.samples_s)) if trial.samples_s else ""

    columns = [
        Column("tunable", [trial.nest for trial in trials]),
        Column("value", [trial.choice for trial in trials]),
        Column("ms a step", [*map(step_ms, trials)], numeric=True),
        Column("", [trial.rejected or "" for trial in trials]),
    ]
    print_columns(columns, console)
