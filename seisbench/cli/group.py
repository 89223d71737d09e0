"""The `seisbench` command, which finds the others and refuses a flag that is given twice."""

import copy
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import click

from seisbench.case import KEYS, key_spelling
from seisbench.cli.options import CaseCommand, with_axes_joined
from seisbench.errors import InputError, suggestion
from seisbench.machine import ctrl_c
from seisbench.version import __version__

# A command's module is imported only when it is used, which keeps `--help` instant.
_SUBJECTS = {
    "Buy a machine": {
        "score": "Score this machine on three marine surveys, in one number.",
        "tender": "Freeze workloads for vendors; run, check and rank their submissions.",
    },
    "Measure": {
        "run": "Time one case, or each combination of repeated flags.",
        "survey": "Model, migrate or invert many shots, and give their cost.",
        "accuracy": "Find the cheapest order and spacing for a given error.",
        "predict": "Estimate a case's time on more nodes, from one.",
        "tune": "Search every tunable for a case and remember the best.",
        "run-jit-backdoor": "Write a kernel's C to a file, then time and check your edit.",
        "kernels": "Compile a case's GPU kernels without a card, and print their figures.",
    },
    "Run a campaign": {
        "sweep": "Run it here, one launch a case.",
        "submit": "Run it as Slurm jobs.",
    },
    "Read results": {
        "show": "Print stored results as a table.",
        "compare": "Judge whether two sets of results differ.",
        "history": "Follow each case's speed over time, and find its steps.",
        "report": "Write results as one HTML page with figures.",
        "export": "Print stored results as JSON, CSV, Markdown or SEG-Y.",
        "merge": "Gather results in one file.",
    },
    "Check the machine": {
        "doctor": "Check the compiler, OpenMP, MPI, binding, cache and GPUs.",
        "test": "Check that this machine gets the right answers.",
        "roofline": "Measure memory bandwidth and peak arithmetic.",
        "cache": "List or clear compiled kernels and remembered tuning.",
    },
}
COMMANDS = [name for commands in _SUBJECTS.values() for name in commands]


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"seisbench.cli.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            raise InputError(f"there is no command {args[0]!r:.60}", suggestion(args[0], COMMANDS))
        name, command, rest = super().resolve_command(ctx, args)
        if not isinstance(command, CaseCommand):  # It waits until the ranks have met.
            ctrl_c.let_through()
        if isinstance(command, click.Group) and rest[:1] and rest[0] in command.commands:
            if not ctx.resilient_parsing:
                _refuse_repeats(f"{name} {rest[0]}", command.commands[rest[0]], rest[1:])
        elif name and command and not ctx.resilient_parsing:
            _refuse_repeats(name, command, rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt as interrupt:  # click would print an empty line for it.
            raise click.Abort from interrupt

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for subject, commands in _SUBJECTS.items():
            with formatter.section(subject):
                formatter.write_dl([(name.ljust(width), text) for name, text in commands.items()])


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Example: mpirun -n 4 seisbench run -P tti -so 8 -d 256 256 256",
)
@click.version_option(__version__, prog_name="seisbench")
def seisbench() -> None:
    """Benchmark seismic wave propagation on CPUs and GPUs, across MPI ranks."""


def _refuse_repeats(name: str, command: click.Command, args: list[str]) -> None:
    """Where a flag takes one value, click would keep the last."""
    for option, given in _every_value(command, args):
        spelling = max(option.opts, key=len)
        if spelling == "--weight":
            _refuse_two_weights(given)
        elif len(given) > 1 and option.secondary_opts:
            raise click.UsageError(
                f"{spelling} and {option.secondary_opts[0]} contradict each other; give one"
            )
        elif len(given) > 1 and not option.multiple:
            first, second = (each if isinstance(each, str) else "none" for each in given[:2])
            raise click.UsageError(
                f"{name} takes one {spelling}, not {first:.60} and {second:.60}; {_remedy(option)}"
            )


def _every_value(command: click.Command, args: list[str]) -> list[tuple[click.Option, list[Any]]]:
    """The different values that each flag was given. Mistakes are left to the real parse."""
    options = [each for each in command.params if isinstance(each, click.Option)]
    repeatable = [copy.copy(option) for option in options]
    for option in repeatable:
        option.multiple = True
    twin = click.Command(command.name, params=[*repeatable])
    context = click.Context(twin, resilient_parsing=True, ignore_unknown_options=True)
    words = with_axes_joined(args) if isinstance(command, CaseCommand) else list(args)
    given, _, _ = twin.make_parser(context).parse_args(words)
    return [(each, [*dict.fromkeys(given.get(each.name or "", ()))]) for each in options]


def _refuse_two_weights(given: Sequence[str]) -> None:
    """The other flags that take each key once are checked where they are read."""
    firsts: dict[str, str] = {}
    for text in given:
        key = key_spelling(text.rpartition(":")[0].replace(" ", ""))
        if (first := firsts.setdefault(key, text)) != text:
            raise click.UsageError(
                f"--weight {first:.60} and --weight {text:.60} contradict each other; give one"
            )


def _remedy(option: click.Option) -> str:
    if option.name == "source":
        return "for several sources, give seisbench survey a file of them in --shots"
    if option.name == "cflags":
        return "put all the flags in one pair of quotes"
    if option.name in KEYS:
        return "give one, or for several write a campaign for seisbench sweep"
    return "give one"
