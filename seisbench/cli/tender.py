"""seisbench tender: freeze workloads for vendors, run them, and check and rank what comes back."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click
import cloup

from seisbench.case import key_spelling, values
from seisbench.cli import options
from seisbench.cli.options import F, FiniteRange
from seisbench.cli.sweep import launcher_option, timeout_option
from seisbench.errors import EXIT_CANNOT_RUN, EXIT_WRONG_ANSWER, InputError

if TYPE_CHECKING:
    from seisbench.analysis.tender.checking import Checked
    from seisbench.analysis.tender.folder import Tender
    from seisbench.studies.tender.launching import Testbed

_POSITIVE = FiniteRange(0, min_open=True)
_MEASURES = ("node-hours", "kwh", "cost")

folder_argument = click.argument("folder", metavar="DIR", type=click.Path())


def set_option(text: str) -> Callable[[F], F]:
    metavar = "[WORKLOAD:]KEY=VALUE"
    return click.option("--set", "overrides", multiple=True, metavar=metavar, help=text)


def plugins_option(whose: str) -> Callable[[F], F]:
    text = f"Let {whose} name plug-ins, programs, compilers and flags that can run code."
    return click.option("--allow-plugins", is_flag=True, help=text)


launch_options = cloup.option_group("Launches", launcher_option, timeout_option)
SETTINGS_HELP = "Change a setting of every workload, or of one. Repeatable."
machine_options = cloup.option_group(
    "The machine",
    click.option("--arch", metavar="LABEL", help="Its name in a ranking."),
    click.option("--price", type=_POSITIVE, metavar="P", help="What a node-hour costs."),
    click.option("--watts", type=_POSITIVE, metavar="W", help="What a whole node draws."),
)
fresh_option = click.option("--fresh", is_flag=True, help="Measure again what the file holds.")


@cloup.group(epilog="Example: seisbench tender new survey.yaml -o tender")
def command() -> None:
    """Freeze workloads for vendors, run them, and check and rank what comes back."""


@command.command(epilog="Example: seisbench tender new survey.yaml -o tender")
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.option(
    "-o", "--output", required=True, type=click.Path(path_type=Path), help="The new folder."
)
@set_option("A setting for computing the answers here, such as ranks=4. Repeatable.")
@plugins_option("the file")
@launch_options
def new(
    file: Path, output: Path, overrides: tuple[str, ...], allow_plugins: bool, **launches: Any
) -> int:
    """Freeze a campaign into a folder that can be sent.

    FILE is a campaign with a tender section, of which {version: 1} is the least. This runs each
    workload in float64 for its answers, and then once in each precision that is allowed.
    """
    from seisbench.report.console import Lines, make_console, print_blocks
    from seisbench.report.rules_sheet import workload_columns
    from seisbench.studies.campaign.config import read_config
    from seisbench.studies.tender.freezing import freeze

    campaign = read_config(file, (), allow_plugins)
    tender = freeze(campaign, output, overrides, open_testbed(**launches, usual=campaign.timeout_s))
    lines = [f"the tender is in {output}, with its rules in RULES.md", f"digest {tender.digest}"]
    print_blocks([workload_columns(tender.terms), Lines(lines)], make_console())
    return 0


@command.command(epilog="Example: seisbench tender run tender -o ours.h5 --set ranks=8 --price 2.5")
@folder_argument
@click.option(
    "-o", "--output", required=True, type=click.Path(path_type=Path), help="The .h5 file to send."
)
@cloup.option_group(
    "Division",
    set_option(SETTINGS_HELP),
    click.option(
        "--kernels",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        metavar="DIR",
        help="Run the edited kernels in this folder, which tender kernels wrote.",
    ),
    click.option(
        "--program", metavar="COMMAND", help="Run an outside program, for every workload."
    ),
    click.option(
        "--division",
        type=click.Choice(["base", "peak", "open"], case_sensitive=False),
        help="Default: open with a program, peak with kernels or one workload's settings.",
    ),
)
@machine_options
@launch_options
@fresh_option
@plugins_option("the tender")
def run(folder: str, output: Path, fresh: bool, launcher: str, timeout: str, **typed: Any) -> int:
    """Run a tender's workloads, and write the one file that a vendor sends back.

    Start it without mpirun, here or inside a Slurm job. Run again, it does only what is missing.
    """
    from seisbench.analysis.tender.folder import open_tender
    from seisbench.studies.tender.bidding import Proposal, bid

    tender = open_tender(folder)
    if not any(key_spelling(text).startswith("arch=") for text in typed["overrides"]):
        typed["arch"] = typed["arch"] or output.stem
    checked = bid(tender, Proposal(**typed), open_testbed(launcher, timeout), output, fresh)
    return print_verdict_on_own_run(tender, checked)


@command.command(epilog="Example: seisbench tender kernels tender -o kernels")
@folder_argument
@click.option(
    "-o", "--output", required=True, type=click.Path(path_type=Path), help="The folder for them."
)
@set_option("A setting that tender run will get too, such as device=gpu. Repeatable.")
@plugins_option("the tender")
def kernels(folder: str, output: Path, **typed: Any) -> int:
    """Write each workload's kernel as C, to edit for the peak division."""
    from seisbench.analysis.tender.folder import open_tender
    from seisbench.studies.tender.bidding import Proposal, write_kernels
    from seisbench.text import printable

    for line in write_kernels(open_tender(folder), Proposal(**typed), output):
        click.echo(printable(line))
    return 0


@command.command(epilog="Example: seisbench tender check tender vendor.h5 --rerun --shots 3,17")
@folder_argument
@click.argument("file", metavar="FILE.h5", type=click.Path())
@cloup.option_group(
    "On the delivered machine",
    click.option("--rerun", is_flag=True, help="Also run it again here, for answers and for time."),
    click.option(
        "--shots",
        multiple=True,
        metavar="[WORKLOAD:]N,...",
        help="The shots to repeat, from 1, or a workload's name. Default: all, or a few if the "
        "tender has no answers.",
    ),
    set_option("Replace a vendor's setting, such as scratch or program. Repeatable."),
    plugins_option("the submission"),
)
@launch_options
def check(folder: str, file: str, rerun: bool, launcher: str, timeout: str, **typed: Any) -> int:
    """Check a submission against the tender's rules and answers.

    The exit status is 0 if it follows them, and else 1. Without --rerun it needs no MPI.
    """
    import dataclasses
    import itertools

    from seisbench.analysis.tender.checking import check_file
    from seisbench.analysis.tender.folder import open_tender
    from seisbench.report.console import Lines, make_console, print_blocks
    from seisbench.report.ranking import ONLY_A_RERUN, verdict_blocks

    if not rerun and (typed["shots"] or typed["overrides"]):
        raise InputError("--shots and --set are for a rerun", "add --rerun, or drop them")
    tender, status = open_tender(folder), 0
    for checked in check_file(tender, file):
        ending = ONLY_A_RERUN
        if rerun and checked.passed:
            from seisbench.studies.tender.rerun import Rerun, run_again

            found = run_again(tender, checked, Rerun(**typed), open_testbed(launcher, timeout))
            checked = dataclasses.replace(checked, faults=[*itertools.chain(*found.values())])
            others = ", ".join(name for name in checked.launches if name not in found)
            ending = f"the rerun bears out {', '.join(found)}"
            ending += f"; not run again: {others}" * bool(others)
        blocks = [*verdict_blocks(tender, checked), Lines([ending * checked.passed])]
        print_blocks(blocks, make_console())
        status = status if checked.passed else EXIT_WRONG_ANSWER
    return status


@command.command(
    epilog="Example: seisbench tender rank tender *.h5 --price big=4.1 -o ranking.html"
)
@folder_argument
@click.argument("files", metavar="FILE.h5...", nargs=-1, required=True, type=click.Path())
@cloup.option_group(
    "Prices",
    click.option(
        "--price",
        multiple=True,
        metavar="[NAME=]P",
        help="Of a node-hour, on all machines or one, in place of its vendor's. Repeatable.",
    ),
    click.option("--watts", multiple=True, metavar="[NAME=]W", help="Likewise, a node's power."),
    click.option("--kwh-price", type=_POSITIVE, metavar="P", help="Add energy to the cost."),
    click.option(
        "--by",
        type=click.Choice(_MEASURES, case_sensitive=False),
        help="Default: cost if every machine has a price, or else node-hours.",
    ),
)
@cloup.option_group(
    "Output",
    click.option(
        "-o",
        "--output",
        type=click.Path(dir_okay=False, path_type=Path),
        metavar="PAGE.html",
        help="Also write the ranking as a report.",
    ),
    options.json_option("Print one JSON array, the best first, and all else on stderr."),
)
def rank(
    folder: str,
    files: tuple[str, ...],
    price: tuple[str, ...],
    watts: tuple[str, ...],
    kwh_price: float | None,
    by: str | None,
    output: Path | None,
    as_json: bool,
) -> int:
    """Rank the submissions that pass by what the tender's mix would take.

    The exit status is 1 if none passes.
    """
    from seisbench.analysis.tender import ranking as rankings
    from seisbench.analysis.tender.checking import check_file
    from seisbench.analysis.tender.folder import open_tender
    from seisbench.report.console import make_console, print_blocks, print_lines
    from seisbench.report.ranking import ranking_blocks, ranking_entries
    from seisbench.results import documents
    from seisbench.results.atomic import write_document

    if output:
        documents.check_replaceable(output, documents.REPORT, "-o")
        documents.check_suffix(output, (".html", ".htm"))
    prices = rankings.Prices(_by_name("--price", price), _by_name("--watts", watts), kwh_price)
    measure = get_args(rankings.Measure)[_MEASURES.index(by)] if by else None
    tender, console = open_tender(folder), make_console(stderr=as_json)
    verdicts = [each for file in dict.fromkeys(files) for each in check_file(tender, file)]
    ranking = rankings.rank(tender, verdicts, prices, measure)
    print_blocks(ranking_blocks(ranking), console)
    if as_json:
        click.echo(json.dumps(ranking_entries(ranking), indent=2))
    if output:
        from seisbench.report.html.page import tender_page

        write_document(output, tender_page(ranking).encode())
        print_lines([f"wrote {output}"], console)
    return 0 if ranking.bids else EXIT_WRONG_ANSWER


def open_testbed(
    launcher: str | None, timeout: str | None, usual: float | None = None
) -> "Testbed":
    from seisbench.report.console import make_console
    from seisbench.studies.campaign.config import seconds
    from seisbench.studies.tender.launching import Testbed

    try:
        return Testbed(launcher, seconds(timeout) if timeout else usual, make_console(stderr=True))
    except ValueError as error:
        raise InputError(f"--timeout {error}") from None


def print_verdict_on_own_run(tender: "Tender", checked: "Checked", stderr: bool = False) -> int:
    """Gives the exit status."""
    from seisbench.report.console import make_console, print_blocks
    from seisbench.report.ranking import verdict_blocks

    print_blocks(verdict_blocks(tender, checked), make_console(stderr))
    statuses = {record.status for record in checked.records}
    if "failed" in statuses and "invalid" not in statuses:
        return EXIT_CANNOT_RUN
    return 0 if checked.passed else EXIT_WRONG_ANSWER


def _by_name(flag: str, texts: Sequence[str]) -> dict[str, float]:
    found: dict[str, float] = {}
    for name, _, text in (each.rpartition("=") for each in texts):
        try:
            number = values.positive(text)
        except ValueError as error:
            raise InputError(f"{flag} {error}", "write it like 2.5 or NAME=2.5") from None
        if found.setdefault(name, number) != number:
            raise InputError(f"{flag} has two values for {name or 'all machines'}", "give one")
    return found
