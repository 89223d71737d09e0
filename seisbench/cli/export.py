"""`seisbench export`"""

from pathlib import Path
from typing import Any

import click

from seisbench.cli.filter_options import filter_options, paths_argument, selection

_FORMAT_OF_SUFFIX = {".json": "json", ".csv": "csv", ".md": "markdown"}


@click.command("export", epilog="Example: seisbench export results --format csv --status ok")
@paths_argument
@click.option(
    "--format",
    "form",
    type=click.Choice(list(_FORMAT_OF_SUFFIX.values()), case_sensitive=False),
    help="Default: what the suffix of -o says, else json.",
)
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Default: stdout.")
@filter_options
def command(paths: tuple[str, ...], form: str | None, output: Path | None, **filters: Any) -> int:
    """Print stored results as JSON, CSV or Markdown. PATH is a result file or a folder of them."""
    from seisbench.results import export
    from seisbench.results.atomic import write_document
    from seisbench.results.store import load

    records = selection(filters).of(load(*paths))
    form = form or _FORMAT_OF_SUFFIX.get(output.suffix.lower() if output else "", "json")
    write = {"json": export.as_json, "csv": export.as_csv, "markdown": export.as_markdown}[form]
    content = write(records).encode()
    if output:
        write_document(output, content)
    else:
        click.echo(content, nl=False)
    return 0
