"""seisbench run: time one case, or each combination of repeated flags."""

from typing import TYPE_CHECKING, Any

import click
import cloup

from seisbench.case import flag
from seisbench.cli import options
from seisbench.cli.start_up import lasting_imports
from seisbench.errors import InputError

if TYPE_CHECKING:
    from seisbench.machine.world import World
    from seisbench.measure.prepare import Prepared

REPEATABLE = ("problem", "operator", "space_order", "time_order", "variant")


@options.case_command("mpirun -n 4 seisbench run -P tti -so 8 -d 256 256 256 --steps 100")
@options.case_options(REPEATABLE)
@options.in_and_out_options(options.details_option(), *options.DRY_RUN_OPTIONS)
@cloup.option_group(
    "For other tools",
    click.option("--dump-summary", metavar="FILE", help="Also write benchmark.py's summary file."),
    click.option("--dump-norms", metavar="FILE", help="Also write benchmark.py's file of norms."),
    click.option("--trace-transfers", is_flag=True, help="List each copy to and from the device."),
    click.option("--profile", is_flag=True, help="Mark the phases with NVTX ranges, for Nsight."),
)
def command(world: "World", /, **parameters: Any) -> int:
    """Time one case, or each combination of repeated flags, on all the ranks of this job."""
    with lasting_imports():
        from seisbench.cli.running import Reporter
        from seisbench.measure import dumps
        from seisbench.measure.pairing import measure_all, prepare_all
        from seisbench.measure.run import Wanted
        from seisbench.runtime.phases import marking

    cases = world.from_root(lambda: options.cases_from(parameters, REPEATABLE))
    if cases[0].task:
        from seisbench.cli.survey import run_survey

        world.from_root(lambda: _check_lone_survey(parameters, len(cases)))
        return run_survey(cases[0], world, parameters)
    prepared = prepare_all(cases, world, parameters["dry_run"])
    if parameters["dry_run"]:
        from seisbench.studies.dry_run import dry_run

        dry_run([each.plan for each in prepared], world, parameters)
        return 0
    if cases[0].program:
        return _time_program(prepared, world, parameters)
    summary, norms = parameters["dump_summary"], parameters["dump_norms"]
    world.from_root(lambda: _check_dumps(summary, norms, len(cases)))
    reporter = Reporter(world, parameters)
    wanted = Wanted(buffer_norms=bool(norms), each_transfer=parameters["trace_transfers"])
    with marking(parameters["profile"]), reporter.printing():
        last = measure_all(prepared, world, reporter, wanted)
        if summary:
            world.from_root(lambda: dumps.dump_summary(summary, last.record))
        if norms:
            world.from_root(lambda: dumps.dump_norms(norms, last.buffer_norms))
    return reporter.exit_status


def _time_program(prepared: list["Prepared"], world: "World", parameters: dict[str, Any]) -> int:
    from seisbench.cli.running import Reporter
    from seisbench.studies.survey.journal import Home, beside

    _refuse_other_tools(parameters, "--program")
    reporter = Reporter(world, parameters)
    with reporter.printing():
        for each in prepared:
            reporter.time_program(each, Home(beside(parameters["output"])))
    return reporter.exit_status


def _refuse_other_tools(parameters: dict[str, Any], what: str) -> None:
    for name in ("dump_summary", "dump_norms", "trace_transfers", "profile"):
        if parameters[name]:
            raise InputError(f"{what} takes no {flag(name)}", "drop it")


def _check_lone_survey(parameters: dict[str, Any], cases: int) -> None:
    _refuse_other_tools(parameters, "--config gives a survey, which")
    if cases > 1:
        raise InputError(
            f"--config gives a survey, and the flags make {cases} of it",
            "give each flag once, or use seisbench sweep",
        )


def _check_dumps(summary: str | None, norms: str | None, cases: int) -> None:
    from seisbench.measure.dumps import check_writable

    for option, path in (("--dump-summary", summary), ("--dump-norms", norms)):
        if path and cases > 1:
            raise InputError(f"{option} holds one case, not {cases}; use --json for several")
        if path:
            check_writable(option, path)
