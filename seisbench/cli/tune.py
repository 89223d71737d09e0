"""seisbench tune: search every tunable for a case and remember the best."""

from typing import Any

import click

from seisbench.case import KEYS
from seisbench.cli.options import CaseCommand, case_options, cases_from, timing_options


@click.command(cls=CaseCommand, epilog="Example: seisbench tune -P elastic -so 8 -d 256 256 256")
@case_options(only=KEYS.keys() - {"block_shape", "autotune"})
@timing_options
def command(**parameters: Any) -> int:
    """Search every tunable for a case and remember the best.

    It tries topologies, halo modes, Devito's options, padding, compiler flags and schedules,
    except those that a flag fixes. `run` then uses the winner for the same case on this machine.
    """
    import statistics

    from seisbench.cli.reporting import Reporter
    from seisbench.measure.prepare import prepare
    from seisbench.measure.tune import tune
    from seisbench.results.console import Column, make_console, print_columns
    from seisbench.runtime.world import current_world
    from seisbench.text import figure

    world = current_world()
    with world.ending_together():
        (case,) = world.from_root(lambda: cases_from(parameters))
        case = case.replace(block_shape=None, autotune="max")
        plan = prepare(case.replace(autotune="off"), world).plan
        reporter = Reporter(world, parameters["output"], parameters["as_json"])
        with reporter.printing():
            with reporter.progress(plan) as announce:
                result = tune(case, world, announce)
            tuning = result.record.tuning
            trials = [trial for trial in tuning.trials if trial.nest not in tuning.block_shapes]
            steps_ms = [
                1e3 * statistics.median(t.samples_s) if t.samples_s else None for t in trials
            ]
            columns = [
                Column("tunable", [trial.nest for trial in trials]),
                Column("value", [trial.choice for trial in trials]),
                Column("ms a step", [figure(ms) for ms in steps_ms], numeric=True),
                Column("", [trial.rejected or "" for trial in trials]),
            ]
            if world.is_root:
                print_columns(columns, make_console(stderr=parameters["as_json"]))
            reporter.add(result)
        return reporter.exit_status
