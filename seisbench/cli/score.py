"""seisbench score: one number for this machine."""

import json
from typing import Any

import click
import cloup

from seisbench.cli import options, tender


@cloup.command(epilog="Example: seisbench score --size medium --set device=gpu")
@click.option(
    "--size",
    type=click.Choice(["small", "medium", "large"], case_sensitive=False),
    default="small",
    show_default=True,
    help="For a laptop, a node or a GPU, or a cluster. Scores compare only within a size.",
)
@tender.set_option(tender.SETTINGS_HELP)
@tender.machine_options
@tender.launch_options
@cloup.option_group(
    "Output",
    options.output_option,
    tender.fresh_option,
    options.json_option("Print the score and its parts as JSON, and all else on stderr."),
)
def command(
    size: str, output: str, fresh: bool, as_json: bool, launcher: str, timeout: str, **typed: Any
) -> int:
    """Score this machine on three marine surveys, in shots an hour.

    They are acoustic and TTI RTM with streamers, and elastic TTI FWI with nodes. Start it without
    mpirun, here or inside a Slurm job. With -o FILE.h5, a run that was stopped goes on.
    """
    from seisbench.analysis.tender.folder import SHIPPED, open_tender
    from seisbench.analysis.tender.ranking import Prices, rank
    from seisbench.report.ranking import ranking_entries
    from seisbench.results.store import open_output
    from seisbench.studies.tender.bidding import Proposal, bid

    suite, testbed = open_tender(SHIPPED / f"score-{size}"), tender.open_testbed(launcher, timeout)
    checked = bid(suite, Proposal(**typed), testbed, open_output(output).path, fresh)
    status = tender.print_verdict_on_own_run(suite, checked, stderr=as_json)
    if as_json:
        (entry,) = ranking_entries(rank(suite, [checked], Prices()))
        click.echo(json.dumps({"size": size, **entry}, indent=2))
    return status
