"""`seisbench merge`"""

import click

from seisbench.cli.filter_options import paths_argument


@click.command("merge", epilog="Example: seisbench merge results cluster/results -o all.h5")
@paths_argument
@click.option(
    "-o", "--output", required=True, type=click.Path(), help="The .h5 file to create or add to."
)
def command(paths: tuple[str, ...], output: str) -> int:
    """Gather runs, traces and checks in one file, each once. The inputs are left as they are."""
    from seisbench.results.store import merge
    from seisbench.text import counted, printable

    runs, checks = merge(paths, output)
    also = f" and {counted(checks, 'check')}" if checks else ""
    click.echo(printable(f"merged {counted(runs, 'run')}{also} into {output}"))
    return 0
