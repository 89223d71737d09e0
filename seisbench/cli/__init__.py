"""The command line. One module a command: parse, call the library, print."""

import os
import sys
import time
import traceback
from importlib import import_module
from typing import NoReturn

import click

from seisbench import __version__
from seisbench.errors import EXIT_BAD_INPUT, EXIT_CANNOT_RUN, EXIT_INTERRUPTED, INTERRUPTED, explain
from seisbench.launch_env import launcher_rank

_GRACE_FOR_RANK_ZERO_S = 1.0

# A command's module is imported only when it is used, which keeps `--help` instant.
COMMANDS = {
    "run": "Time one case, or each combination of repeated flags.",
    "run-jit-backdoor": "Write a kernel's C to a file, then time and check your edit.",
    "test": "Check that this machine gets the right answers.",
    "tune": "Search every tunable for a case and remember the best.",
    "sweep": "Run a campaign, one launch a case.",
    "submit": "Run a campaign as Slurm jobs.",
    "show": "Print stored results as a table.",
    "export": "Print stored results as JSON, CSV or Markdown.",
    "merge": "Gather results in one file.",
    "compare": "Judge whether two sets of results differ.",
    "report": "Write results as one HTML page with figures.",
    "roofline": "Measure memory bandwidth and peak arithmetic.",
    "doctor": "Check the compiler, OpenMP, MPI, binding, cache and GPUs.",
    "cache": "List or clear compiled kernels and remembered tuning.",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"seisbench.cli.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Example: mpirun -n 4 seisbench run -P tti -so 8 -d 256 256 256",
)
@click.version_option(__version__, prog_name="seisbench")
def seisbench() -> None:
    """Benchmark seismic wave propagation on CPUs and GPUs, across MPI ranks."""


def main() -> None:
    """Run a command. What it returns is the exit status."""
    try:
        sys.exit(seisbench(prog_name="seisbench", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        _leave(error.format_message(), EXIT_BAD_INPUT)
    except click.ClickException as error:
        _leave(f"error: {error.format_message()}", EXIT_BAD_INPUT)
    except (click.Abort, KeyboardInterrupt):
        _leave(INTERRUPTED, EXIT_INTERRUPTED)
    except Exception as error:
        if os.environ.get("SEISBENCH_TRACEBACK"):
            traceback.print_exc()
        _leave(f"error: {explain(error)}", getattr(error, "exit_code", EXIT_CANNOT_RUN))


def _leave(message: str, status: int) -> NoReturn:
    if launcher_rank(os.environ) == 0:
        click.echo(message, err=True)
    else:
        # Some launchers end the job when the first rank exits, before rank 0 has spoken.
        time.sleep(_GRACE_FOR_RANK_ZERO_S)
    sys.exit(status)
