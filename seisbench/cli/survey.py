"""seisbench survey: many shots, end to end."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seisbench.case import KEYS, SURVEY_KEYS, Case
from seisbench.cli import options
from seisbench.cli.start_up import lasting_imports
from seisbench.errors import InputError

if TYPE_CHECKING:
    from seisbench.machine.world import World

DEFAULT_TASK = "rtm"
_OF_A_LONE_SHOT = ("operator", "variant", "source", "repeats", "save_traces", "save_fields")


@options.case_command(
    "mpirun -n 8 seisbench survey -P acoustic -so 8 -d 600 200 -t 2500 --shots 64"
)
@options.case_options(only=KEYS, unused=_OF_A_LONE_SHOT)
@options.in_and_out_options(
    options.details_option(),
    *options.DRY_RUN_OPTIONS,
    click.option(
        "--journal",
        type=click.Path(),
        metavar="DIR",
        help="Where finished shots are kept until the end; all nodes must see it. "
        "Default: beside -o.",
    ),
    click.option("--fresh", is_flag=True, help="Discard the shots that a killed launch finished."),
)
def command(world: "World", /, **parameters: Any) -> int:
    """Model, migrate or take the FWI gradient of many shots, and time it all on the wall clock.

    The job's ranks form groups of --ranks-per-shot, and each takes the next shot when it is free.
    If a survey is killed, the same command goes on from its finished shots.
    """

    def read_case() -> Case:
        if Path(output := parameters["output"]).suffix.lower() in (".sgy", ".segy"):
            raise InputError(
                "-o is for results, which are HDF5",
                f"give -o FILE.h5, and then run seisbench export FILE.h5 -o {output}",
            )
        base = {"task": DEFAULT_TASK, **options.config_keys(parameters)}
        return options.expand_cases(parameters, (), base)[0]

    return run_survey(world.from_root(read_case), world, parameters)


def run_or_survey(parameters: dict[str, Any]) -> Case:
    """For a command that takes either. Any of a survey's keys makes it a survey."""
    (case,) = options.cases_from(parameters)
    is_survey = any(getattr(case, name) is not None for name in SURVEY_KEYS)
    return case.replace(task=case.task or DEFAULT_TASK) if is_survey else case


def run_survey(case: Case, world: "World", parameters: dict[str, Any]) -> int:
    """Gives the exit status. `seisbench run` comes here too, with a config that has a task."""
    with lasting_imports():
        from seisbench.cli.running import Reporter
        from seisbench.measure.prepare import prepare
        from seisbench.measure.room import check_memory
        from seisbench.planning.survey import define_survey
        from seisbench.studies.dry_run import dry_run
        from seisbench.studies.survey.journal import Home, beside
        from seisbench.studies.survey.run import open_survey

    prepared = prepare(case, world, define_survey, parameters["dry_run"])
    if parameters["dry_run"]:
        dry_run([prepared.plan], world, parameters)
        return 0
    reporter = Reporter(world, parameters)
    check_memory(prepared.plan, world)
    results = beside(parameters["output"])
    folder = Path(parameters.get("journal") or results)
    home = Home(folder, resumes=not parameters.get("fresh"), results=results)
    if case.program:
        with reporter.printing():
            reporter.time_program(prepared, home)
        return reporter.exit_status
    with reporter.printing(), open_survey(prepared, world, home) as survey:
        with reporter.progress(prepared.plan) as announce:
            surveyed = survey.run(announce)
        reporter.add(surveyed)
    return reporter.exit_status
