"""seisbench sweep: run a campaign here, one launch a case."""

from typing import TYPE_CHECKING, Any

import click
import cloup

from seisbench.cli.options import complete_campaign, json_option, output_option

if TYPE_CHECKING:
    from seisbench.studies.campaign.config import Config


launcher_option = click.option(
    "--launcher",
    metavar="COMMAND",
    envvar="SEISBENCH_LAUNCHER",
    show_envvar=True,
    help="mpirun, mpiexec or srun, with your own options. Default: the first one found.",
)
timeout_option = click.option(
    "--timeout", metavar="TIME", help="Fail a launch that takes longer: 90s, 10m, 2h."
)
config_argument = click.argument(
    "config", type=click.Path(readable=False), shell_complete=complete_campaign
)
campaign_options = cloup.option_group(
    "Campaign",
    click.option(
        "--set",
        "overrides",
        multiple=True,
        metavar="KEY=VALUE",
        help="Fix a key, or sweep it with KEY=A,B, whatever the file says. Repeatable.",
    ),
    timeout_option,
    click.option(
        "--precision",
        metavar="SHARE",
        help="Launch on until each 95% interval is within this, such as 2%, either way.",
    ),
    click.option(
        "--budget",
        metavar="TIME",
        help="Launch on for at most this long. Default with --precision: 10m.",
    ),
    click.option(
        "--tag",
        "tags",
        multiple=True,
        metavar="KEY=VALUE",
        help="A free label for every run, such as a commit. Repeatable.",
    ),
    click.option(
        "--allow-plugins",
        is_flag=True,
        help="Let the file name plug-ins, compilers and flags that can run code.",
    ),
    output_option,
)


def load_config(
    config: str, overrides: tuple[str, ...], allow_plugins: bool, **more: object
) -> "Config":
    """The campaign that the parameters of `campaign_options` describe, the output aside."""
    from seisbench.studies.campaign.config import configure, read_config
    from seisbench.studies.campaign.shipped import find_config

    campaign = configure(read_config(find_config(config), overrides, allow_plugins), **more)
    for note in campaign.notes:
        click.echo(f"warning: {note}", err=True)
    return campaign


@cloup.command(epilog="Example: seisbench sweep standard --set ranks=2 -o results/standard")
@config_argument
@campaign_options
@cloup.option_group(
    "Launches",
    launcher_option,
    click.option("--fresh", is_flag=True, help="Measure again what the output already holds."),
    click.option("--dry-run", is_flag=True, help="List the cases with their memory; run nothing."),
    json_option("Print the records as one JSON array."),
)
def command(
    output: str, launcher: str | None, fresh: bool, dry_run: bool, as_json: bool, **of_campaign: Any
) -> int:
    """Run a campaign, one launch a case.

    CONFIG is a YAML file, or one of smoke, standard (or standard-small), standard-medium,
    standard-large, strong-scaling, weak-scaling, gpu, rtm and bisbas-2025. Run again with the
    same output, a campaign does only what is missing or failed.
    """
    from seisbench.analysis.decision import decide
    from seisbench.report import export
    from seisbench.report.console import make_console, print_lines
    from seisbench.report.tables import print_runs
    from seisbench.studies.campaign import outcomes
    from seisbench.studies.campaign.runner import run_campaign

    campaign, console = load_config(**of_campaign), make_console(stderr=as_json)
    if dry_run:
        from seisbench.studies.dry_run import dry_run_campaign

        dry_run_campaign(campaign, output, as_json)
        return 0
    records = run_campaign(campaign, output, launcher, fresh, make_console(stderr=True))
    print_runs(records, console)
    if decision := decide(records):
        print_lines([decision.headline], console, "bold")
        print_lines(decision.details(), console)
    click.echo(f"results are in {output}", err=True)
    if as_json:
        click.echo(export.as_json(records), nl=False)
    return outcomes.exit_status(records)
