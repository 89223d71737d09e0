"""`seisbench show`"""

from typing import Any

import click

from seisbench.cli.filter_options import filter_options, paths_argument, selection
from seisbench.errors import InputError


@click.command("show", epilog="Example: seisbench show results -P tti --where ranks=4")
@paths_argument
@click.option("--details", is_flag=True, help="Print everything about each run.")
@click.option("--config", is_flag=True, help="Print one run's case as YAML for run --config.")
@filter_options
def command(paths: tuple[str, ...], details: bool, config: bool, **filters: Any) -> int:
    """Print stored results as a table. PATH is a result file or a folder of them."""
    from seisbench.results import predictions, store, tables

    wanted = selection(filters)
    runs, checks, predicted = store.load_contents(*paths)
    records = wanted.of([record for record, _ in runs])
    predicted = predictions.selected(predicted, wanted)
    console = tables.make_console()
    if config:
        from seisbench.results.export import as_config

        if len(records) != 1:
            raise InputError(
                f"--config prints one run, and {len(records)} match; choose with --id or --last 1"
            )
        click.echo(as_config(records[0]), nl=False)
    elif runs and not records:
        console.print(f"no runs match the filters ({len(runs)} stored)")
    elif details and records:
        for record in records:
            tables.print_runs([record], console)
            tables.print_details(record, console)
            console.print()
    elif records or not (checks or predicted):
        tables.print_runs(records, console)
    if checks and not config:
        tables.print_check_summary(checks, console)
    for prediction in [] if config else predicted:
        console.line()
        predictions.print_prediction(prediction, console)
    return 0
