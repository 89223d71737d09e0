"""seisbench show: print stored results as a table."""

from typing import Any

import click
import cloup

from seisbench.cli import reading
from seisbench.errors import InputError


@cloup.command(epilog="Example: seisbench show results -P tti --where ranks=4")
@reading.paths_argument
@cloup.option_group(
    "Output",
    click.option("--details", is_flag=True, help="Print everything about each run."),
    click.option("--config", is_flag=True, help="Print one run's case as YAML for run --config."),
    reading.keys_option("--column", "Show this key, tag or version even if all the runs share it."),
)
@reading.recursive_option
@reading.filter_options
def command(
    paths: tuple[str, ...],
    details: bool,
    config: bool,
    column: tuple[str, ...],
    recursive: bool,
    **filters: Any,
) -> int:
    """Print stored results as a table. PATH is a result file or a folder of them."""
    from seisbench.analysis.tender.ranking import rankings_in
    from seisbench.report import export, predictions, tables
    from seisbench.report.console import make_console, print_blocks
    from seisbench.report.details import print_details
    from seisbench.report.ranking import verdict_blocks
    from seisbench.results import keys, store
    from seisbench.results.finding import deeper_hint

    if config and (details or column):
        raise InputError("--config prints only YAML", "drop it, or drop --details and --column")
    runs, checks, *_ = contents = store.load_contents(*paths, recursive=recursive)
    records, predicted = reading.selected(filters, contents)
    if config:
        if len(records) != 1:
            raise InputError(
                f"--config prints one run, and {len(records)} match; choose with --id or --last 1"
            )
        click.echo(export.as_config(records[0]), nl=False)
        return 0
    console = make_console()
    asked = keys.key_names(column, [run for run, _ in runs]) if records else []
    if runs and not records:
        console.print(f"no runs match the filters ({len(runs)} stored)")
    elif details and records:
        for record in records:
            tables.print_runs([record], console, asked)
            print_details(record, console)
            console.print()
    elif records:
        tables.print_runs(records, console, asked)
    elif not (checks or predicted):
        console.print("; ".join(filter(None, ["no runs", deeper_hint(paths, recursive)])))
    for ranking in rankings_in(contents) if records else ():
        for checked in ranking.verdicts:
            if {run.id for run in checked.records} & {run.id for run in records}:
                console.line()
                print_blocks(verdict_blocks(ranking.tender, checked), console)
    if checks:
        tables.print_check_summary(checks, console)
    for prediction in predicted:
        console.line()
        predictions.print_prediction(prediction, console)
    return 0
