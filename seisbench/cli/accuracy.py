"""seisbench accuracy: the cheapest way to compute a shot or a survey to a given error."""

from typing import TYPE_CHECKING, Any

import click
import cloup

from seisbench.case import KEYS, read_value, values
from seisbench.cli import options
from seisbench.errors import EXIT_CANNOT_RUN, EXIT_WRONG_ANSWER, InputError

if TYPE_CHECKING:
    from seisbench.machine.world import World

# Devito's wavelet starts with a jump of this size, and the physical scheme's sinc errs by as much.
_LEAST_ERROR = 0.001


@options.case_command("seisbench accuracy -P acoustic -d 300 150 -t 1500 --error 0.05")
@cloup.option_group(
    "Accuracy",
    click.option(
        "--error",
        default="0.05",
        show_default=True,
        metavar="SHARE",
        help="How far a trace may lie from the converged one, such as 0.05 or 5%.",
    ),
)
@options.case_options(["space_order"], only={*KEYS} - {"dt", "fit_wavelength"})
@options.in_and_out_options(options.details_option("Also print each trial of the search."))
def command(world: "World", /, error: str, **parameters: Any) -> int:
    """Find each space order's cheapest set-up for an error, time them, and print the best's flags.

    The flags give the earth, and a shot or a survey. Without -so, the orders are 2, 4, 8, 12 and
    16. --weights, --time-correction and --dtype are searched too, unless they are given.
    """
    from seisbench.cli.running import progress
    from seisbench.cli.survey import run_or_survey
    from seisbench.report.accuracy import print_study, study_json
    from seisbench.report.console import make_console, print_lines
    from seisbench.results.store import open_output
    from seisbench.studies.accuracy.run import AccuracyStudy
    from seisbench.studies.survey.journal import beside

    as_json, log = parameters["as_json"], make_console(stderr=True)
    allowed = _allowed(error)
    orders = [read_value("space_order", order) for order in parameters["space_order"]]
    case = world.from_root(lambda: run_or_survey({**parameters, "space_order": ()}))
    fixed = world.from_root(lambda: _fixed(parameters))
    output = world.from_root(lambda: open_output(parameters["output"]))
    records = []
    with progress(world, parameters["details"]) as announce:
        study = AccuracyStudy(case, orders, fixed, allowed, world, announce)
        for measured in study.measurements(beside(parameters["output"])):
            measured.store(world, output if world.is_root else None)
            records.append(measured.record)
    if world.is_root:
        print_study(records, study.out_of_reach, make_console(stderr=as_json))
        if as_json:
            click.echo(study_json(records, study.out_of_reach))
        if records:
            print_lines([f"results are in {output.path}"], log)
    if any(record.status == "invalid" for record in records):
        return EXIT_WRONG_ANSWER
    return 0 if records else EXIT_CANNOT_RUN


def _fixed(parameters: dict[str, Any]) -> set[str]:
    """The keys that the user chose. A stored run has every key, chosen or not."""
    from seisbench.studies.campaign.case_file import stored_run

    chosen = {} if stored_run(parameters["config"] or "") else options.config_keys(parameters)
    return {*chosen, *options.typed_flags(parameters)}


def _allowed(error: str) -> float:
    try:
        allowed = values.share(error)
    except ValueError as problem:
        raise InputError(f"--error {problem}") from None
    if allowed < _LEAST_ERROR:
        raise InputError(
            f"--error {allowed:g} is under the error of a run's source and receivers",
            f"give {_LEAST_ERROR:g} or more",
        )
    return allowed
