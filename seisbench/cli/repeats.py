"""Refusing a flag that is given two values where it takes one. click would keep the last."""

import copy
from collections.abc import Sequence
from typing import Any

import click

from seisbench.case import KEYS, key_spelling
from seisbench.cli.options import CaseCommand, with_axes_joined


def refuse_repeats(name: str, command: click.Command, args: list[str]) -> None:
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
