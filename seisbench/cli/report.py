"""seisbench report: write results as one HTML page."""

from pathlib import Path
from typing import Any

import click
import cloup

from seisbench.cli import reading
from seisbench.errors import InputError


@cloup.command(epilog="Example: seisbench report results -o report.html --plots figures")
@reading.paths_argument
@cloup.option_group(
    "Page",
    click.option(
        "-o",
        "--output",
        type=click.Path(dir_okay=False, path_type=Path),
        default="report.html",
        show_default=True,
        help="The page to write.",
    ),
    click.option("--title", help="Default: the campaign's name."),
    click.option(
        "--plots",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="Also write each figure as a file in this folder.",
    ),
    click.option(
        "--plot-format",
        "forms",
        type=click.Choice(["png", "svg", "pdf"], case_sensitive=False),
        multiple=True,
        help="Of the files in --plots. Default: png. Repeatable.",
    ),
    click.option(
        "--history/--no-history",
        default=True,
        help="Whether runs on many dates or with many tags are a history, or set-ups to rank.",
    ),
    reading.weight_option,
)
@reading.recursive_option
@reading.filter_options
def command(
    paths: tuple[str, ...],
    output: Path,
    title: str | None,
    plots: Path | None,
    forms: tuple[str, ...],
    history: bool,
    weights: tuple[str, ...],
    recursive: bool,
    **filters: Any,
) -> int:
    """Write results as one HTML page with figures, which works offline."""
    from seisbench.analysis.compare import Rule
    from seisbench.analysis.overall import read_weights
    from seisbench.analysis.tender.ranking import left_out_runs, rankings_in
    from seisbench.report.html.findings import read
    from seisbench.report.html.page import draw_sections, page
    from seisbench.report.html.style import picture
    from seisbench.report.html.tender import tender_sections
    from seisbench.results import documents, store
    from seisbench.results.atomic import write_document
    from seisbench.results.finding import deeper_hint
    from seisbench.text import counted, printable

    if forms and not plots:
        raise InputError("--plot-format is for the files of --plots", "add --plots DIR, or drop it")
    documents.check_replaceable(output, documents.REPORT, "-o")
    documents.check_suffix(output, (".html", ".htm"))
    runs, checks, *_ = contents = store.load_contents(*paths, recursive=recursive, for_arrays=True)
    files = {record.id: file for record, file in runs}
    records, predictions = reading.selected(filters, contents)
    if not (records or predictions) and (runs or not checks):
        remedy = deeper_hint(paths, recursive) or "check the paths and the filters"
        raise InputError("there are no runs to report", remedy)
    rankings = rankings_in(contents)
    tenders, barred = tender_sections(rankings), left_out_runs(contents, rankings)
    records = [record for record in records if record.id not in barred]
    found = read(records, Rule(weights=read_weights(weights, [run for run, _ in runs])), history)
    sections = draw_sections(found, lambda run: store.open_run(files[run.id], run), predictions)
    charts = [tender.chart for tender in tenders if tender.chart]
    charts += [chart for section in sections for chart in section.charts]
    forms = forms or ("png",)
    figures = [(plots / f"{c.name}.{form}", c, form) for c in charts for form in forms if plots]
    for file, _chart, _form in figures:
        documents.check_replaceable(file, documents.FIGURE, "--plots")
    write_document(output, page(found, checks, sections, title, predictions, tenders).encode())
    click.echo(printable(f"wrote {output}"))
    for file, chart, form in figures:
        write_document(file, picture(chart, form))
    if plots:
        click.echo(printable(f"wrote {counted(len(charts), 'figure')} to {plots}"))
    return 0
