"""The arguments and flags of the commands that read results."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from seisbench.results.filters import Selection

F = TypeVar("F", bound=Callable[..., Any])

_SHORTCUTS = {
    "problem": ("-P", "--problem"),
    "operator": ("-op", "--operator"),
    "space_order": ("-so", "--space-order"),
    "variant": ("--variant",),
    "status": ("--status",),
}

paths_argument = click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path()
)


def filter_options(function: F) -> F:
    options = [
        click.option(*flags, key, multiple=True, metavar="VALUE", help=f"Only this {key}.")
        for key, flags in _SHORTCUTS.items()
    ]
    options += [
        click.option(
            "--where",
            multiple=True,
            metavar="KEY=VALUE",
            help="Only runs with this value of a case key, or of ranks, nodes, cpu, campaign, "
            "launch or job_id. Filters repeat: values of one key are alternatives.",
        ),
        click.option(
            "--id", "ids", multiple=True, metavar="TEXT", help="Only runs whose id contains this."
        ),
        click.option("--last", type=click.IntRange(1), metavar="N", help="Only the newest N."),
    ]
    for option in reversed(options):
        function = option(function)
    return function


def selection(filters: Mapping[str, Any]) -> "Selection":
    from seisbench.results.filters import Selection, read_conditions

    shortcuts = [f"{key}={value}" for key in _SHORTCUTS for value in filters[key]]
    wanted = read_conditions([*shortcuts, *filters["where"]])
    return Selection(wanted, filters["ids"], filters["last"])
