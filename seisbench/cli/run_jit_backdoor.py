"""seisbench run-jit-backdoor: write a kernel's C to a file, then time and check an edit of it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import cloup

from seisbench.cli import options
from seisbench.errors import InputError

if TYPE_CHECKING:
    from seisbench.machine.world import World

# In benchmark.py's command of this name, --dump-norms takes no file and prints the norms.
_PRINT = "-"


@options.case_command("seisbench run-jit-backdoor -P acoustic -so 8")
@cloup.option_group(
    "The edit",
    click.option(
        "--file",
        "source_file",
        type=click.Path(dir_okay=False, path_type=Path),
        help="The C file. Default: PROBLEM-OPERATOR.c in this folder.",
    ),
    click.option(
        "--dump-norms",
        metavar="[FILE]",
        is_flag=False,
        flag_value=_PRINT,
        help="Write the edit's norms to FILE, as run does. Without FILE, print them on stderr.",
    ),
)
@options.case_options(unused=["variant", "edit"])
@options.in_and_out_options(options.details_option())
def command(
    world: "World", /, source_file: Path | None, dump_norms: str | None, **parameters: Any
) -> int:
    """Write a kernel's C to a file, then time and check your edit.

    The first call writes the file. Later calls with the same flags time it against the original,
    in alternating repeats, and compare their answers. `run` takes the edit only with --edit.
    """
    from seisbench.cli.running import Reporter
    from seisbench.measure import dumps
    from seisbench.measure.backdoor import time_edit, write_source
    from seisbench.measure.prepare import prepare
    from seisbench.planning.variants import require_own_kernels

    (case,) = world.from_root(lambda: options.cases_from(parameters))
    require_own_kernels(case, "run unmodified")
    if case.edit:
        raise InputError("this command times an edit against the original", "name it with --file")
    if dump_norms and dump_norms != _PRINT:
        world.from_root(lambda: dumps.check_writable("--dump-norms", dump_norms))
    prepared = prepare(case, world)
    path = source_file or Path(f"{Path(case.problem).stem}-{case.operator}.c")
    if not world.from_root(path.exists):
        world.from_root(lambda: write_source(prepared.plan, path))
        if world.is_root:
            message = f"wrote {path}; edit it, then repeat this command"
            click.echo(message, err=parameters["as_json"])
            if parameters["as_json"]:
                click.echo("[]")
        return 0
    reporter = Reporter(world, parameters)
    with reporter.printing():
        with reporter.progress(prepared.plan) as announce:
            sides = time_edit(prepared, path, world, announce, bool(dump_norms))
        for side in sides:
            reporter.add(side)
        norms = sides[-1].buffer_norms
        if dump_norms == _PRINT and world.is_root:
            click.echo("\n".join(f"{name!r}: {norms[name]}" for name in norms), err=True)
        if dump_norms and dump_norms != _PRINT:
            world.from_root(lambda: dumps.dump_norms(dump_norms, norms))
    return reporter.exit_status
