"""seisbench run-jit-backdoor: write a kernel's C to a file, then time and check an edit of it."""

from pathlib import Path
from typing import Any

import click

from seisbench.cli.options import CaseCommand, case_options, cases_from, timing_options
from seisbench.errors import UnsupportedError


@click.command(cls=CaseCommand, epilog="Example: seisbench run-jit-backdoor -P acoustic -so 8")
@case_options()
@click.option(
    "--file",
    "source_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The C file. Default: PROBLEM-OPERATOR.c in this folder.",
)
@timing_options
def command(source_file: Path | None, **parameters: Any) -> int:
    """Write a kernel's C to a file, then time and check your edit.

    The first call writes the file. Later calls with the same flags time it against the original,
    turn about, and compare their answers. `run` never sees the edit.
    """
    from seisbench.cli.reporting import Reporter
    from seisbench.measure.backdoor import time_edit, write_source
    from seisbench.measure.prepare import prepare
    from seisbench.runtime.world import current_world

    world = current_world()
    with world.ending_together():
        (case,) = world.from_root(lambda: cases_from(parameters))
        if case.variant == "reference":
            raise UnsupportedError("the reference is Devito's code unmodified; use --variant tuned")
        prepared = prepare(case, world)
        path = source_file or Path(f"{Path(case.problem).stem}-{case.operator}.c")
        if not world.from_root(path.exists):
            world.from_root(lambda: write_source(prepared, path))
            if world.is_root:
                message = f"wrote {path}; edit it, then repeat this command"
                click.echo(message, err=parameters["as_json"])
                click.echo("[]\n" * parameters["as_json"], nl=False)
            return 0
        reporter = Reporter(world, parameters["output"], parameters["as_json"])
        with reporter.printing():
            with reporter.progress(prepared.plan) as announce:
                sides = time_edit(prepared, path, world, announce)
            for side in sides:
                reporter.add(side)
        return reporter.exit_status
