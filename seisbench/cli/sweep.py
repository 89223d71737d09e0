"""seisbench sweep: run a campaign here, one launch a case."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seisbench.cli.options import F, output_option

if TYPE_CHECKING:
    from seisbench.campaign.config import Config


def campaign_options(function: F) -> F:
    """What `sweep` and `submit` share."""
    options: list[Callable[[Any], Any]] = [
        click.argument("config", type=click.Path(readable=False)),
        click.option(
            "--set",
            "overrides",
            multiple=True,
            metavar="KEY=VALUE",
            help="Fix a key, or sweep it with KEY=A,B, whatever the file says. Repeatable.",
        ),
        click.option(
            "--timeout", metavar="TIME", help="Fail a launch that takes longer: 90s, 10m, 2h."
        ),
        click.option(
            "--allow-plugins",
            is_flag=True,
            help="Let the file name plug-ins, compilers and flags that can run code.",
        ),
        output_option,
    ]
    for option in reversed(options):
        function = option(function)
    return function


def load_config(
    name: str, overrides: tuple[str, ...], timeout: str | None, allow_plugins: bool
) -> "Config":
    from seisbench.campaign.config import read_config, seconds
    from seisbench.campaign.shipped import find_config
    from seisbench.campaign.yaml_file import YamlNode

    config = read_config(find_config(name), overrides, allow_plugins)
    config.timeout_s = YamlNode(timeout, "--timeout").read("it", seconds) or config.timeout_s
    for note in config.notes:
        click.echo(f"warning: {note}", err=True)
    return config


@click.command(epilog="Example: seisbench sweep standard --set ranks=2 -o results/standard")
@campaign_options
@click.option(
    "--launcher",
    metavar="COMMAND",
    envvar="SEISBENCH_LAUNCHER",
    show_envvar=True,
    help="mpirun, mpiexec or srun, with your own options. Default: the first one found.",
)
@click.option("--dry-run", is_flag=True, help="List the cases with their memory; run nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print the records as one JSON array.")
def command(
    config: str,
    overrides: tuple[str, ...],
    timeout: str | None,
    allow_plugins: bool,
    output: str,
    launcher: str | None,
    dry_run: bool,
    as_json: bool,
) -> int:
    """Run a campaign, one launch a case.

    CONFIG is a YAML file, or one of smoke, standard (or standard-small), standard-medium,
    standard-large, strong-scaling, weak-scaling, gpu, rtm and bisbas-2025. Run again with the
    same output, a campaign does only what is missing or failed.
    """
    from seisbench.campaign import outcomes
    from seisbench.campaign.claims import claimed_folder
    from seisbench.campaign.expansion import expand
    from seisbench.campaign.preflight import plan_launches, print_plans
    from seisbench.campaign.runner import LaunchRunner, local_prefix
    from seisbench.results import export
    from seisbench.results.store import open_output
    from seisbench.results.tables import make_console, print_runs

    campaign = load_config(config, overrides, timeout, allow_plugins)
    planned = plan_launches(campaign, expand(campaign))
    console = make_console(stderr=as_json)
    if dry_run:
        print_plans(planned, console)
        return 0

    store = open_output(output)
    # Claimed before the output is read, lest a sweep that is just ending add to it in between.
    with claimed_folder(store, [item.launch for item in planned], alone=True) as folder:
        found = outcomes.stored(Path(output))
        todo = outcomes.missing(planned, found)
        runner = LaunchRunner(store, local_prefix(todo, launcher), campaign.timeout_s, folder)
        outcomes.record_skips(planned, found, store)
        if done := sum(item.plan is not None for item in planned) - len(todo):
            click.echo(f"{done} already in {output}, {len(todo)} to run", err=True)
        found |= runner.run(todo, make_console(stderr=True))

    records = outcomes.records_of(planned, found)
    print_runs(records, console)
    click.echo(f"results are in {output}", err=True)
    if as_json:
        click.echo(export.as_json(records), nl=False)
    return outcomes.exit_status(records)
