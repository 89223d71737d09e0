"""seisbench merge: gather results in one file."""

import click

from seisbench.cli.reading import paths_argument, recursive_option


@click.command(epilog="Example: seisbench merge results cluster/results -o all.h5")
@paths_argument
@click.option(
    "-o", "--output", required=True, type=click.Path(), help="The .h5 file to create or add to."
)
@recursive_option
def command(paths: tuple[str, ...], output: str, recursive: bool) -> int:
    """Gather runs, checks and predictions in one file, each once. The inputs stay as they are."""
    from seisbench.results.store import merge
    from seisbench.text import counted, printable

    runs, checks, predictions, submissions = merge(paths, output, recursive)
    others = {"check": len(checks), "prediction": len(predictions), "submission": len(submissions)}
    also = "".join(f" and {counted(count, kind)}" for kind, count in others.items() if count)
    click.echo(printable(f"merged {counted(len(runs), 'run')}{also} into {output}"))
    return 0
