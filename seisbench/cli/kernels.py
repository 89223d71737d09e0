"""seisbench kernels: what a GPU's compiler makes of a case, without a card."""

import dataclasses
import itertools
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import cloup

from seisbench.case import SHOT_KEYS
from seisbench.cli import options
from seisbench.errors import InputError
from seisbench.text import figure, value_text

if TYPE_CHECKING:
    from seisbench.machine.world import World

Row = dict[str, Any]

_REPEATABLE = ("problem", "operator", "dtype")
_CHOSEN_BY_THE_TARGET = {"device", "backend", "variant", "compiler"}
_COLUMNS: dict[str, Callable[[Row], object]] = {
    "kernel": lambda row: row["kernel"],
    "tile": lambda row: value_text(row["tile"]),
    "threads": lambda row: row["threads"],
    "shared KB": lambda row: round(row["shared_bytes"] / 1024),
    "ring": lambda row: row["ring_planes"],
    "registers": lambda row: f"{row['registers']}{' spills' if row['spills'] else ''}",
    "blocks": lambda row: row["resident_blocks"],
    "warps": lambda row: row["resident_warps"],
    "KB in flight": lambda row: round(row["bytes_in_flight"] / 1024),
    "lead": lambda row: "" if row["lead_planes"] is None else f"{row['lead_planes']:.2f}",
    "instructions": lambda row: round(row["instructions_per_point"]),
    "estimated GPts/s": lambda row: figure(row["estimated_gpts_per_s"], 2),
}


@options.case_command("seisbench kernels -P tti -so 8 --target sm_90 -o kernels")
@cloup.option_group(
    "Target and output",
    click.option(
        "--target",
        "targets",
        multiple=True,
        default=["sm_90"],
        metavar="NAME",
        help="A GPU's architecture, such as sm_80, sm_100 or gfx942. Default: sm_90. Repeatable.",
    ),
    click.option(
        "-o",
        "--output",
        type=click.Path(file_okay=False, path_type=Path),
        help="A folder for each kernel's source and binary. Default: none are written.",
    ),
    *options.CONFIG_OPTIONS,
    options.json_option("Print the figures as one JSON array."),
)
@options.case_options(_REPEATABLE, only={*SHOT_KEYS} - _CHOSEN_BY_THE_TARGET)
def command(world: "World", /, targets: Sequence[str], **parameters: Any) -> int:
    """Compile a case's GPU kernels without a card, and print their figures.

    Blocks, warps and KB in flight are those of one multiprocessor. The lead is the planes from a
    load to the wait for it, and instructions are for one point.
    """
    world.from_root(lambda: _inspect_all(targets, parameters))
    return 0


def _inspect_all(targets: Sequence[str], parameters: dict[str, Any]) -> None:
    from seisbench.backends.opening import inspect_for
    from seisbench.report.console import make_console, print_lines

    rows, folder, as_json = list[Row](), parameters["output"], parameters["as_json"]
    cases = options.cases_from(parameters, _REPEATABLE)
    for case, target in itertools.product(cases, dict.fromkeys(targets)):
        inspection = inspect_for(case, target)
        keys = {name: getattr(case, name) for name in _REPEATABLE} | {"target": target}
        rows += (own := [keys | dataclasses.asdict(each.figures) for each in inspection.kernels])
        if not as_json:
            _print(own, inspection.card)
        stem = "-".join(Path(value).stem for value in keys.values())
        for each in inspection.kernels if folder else ():
            for suffix, content in each.files.items():
                _write(folder / f"{stem}-{each.figures.kernel}.{suffix}", content)
    if as_json:
        click.echo(json.dumps(rows, indent=2))
    notes = ["the speeds are estimates from the makers' figures, and were not measured"]
    if folder:
        notes.append(f"the sources and binaries are in {folder}")
    print_lines(notes, make_console(stderr=as_json))


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}", "choose another -o") from None


def _print(rows: Sequence[Row], card: str) -> None:
    from seisbench.report.console import Column, make_console, print_columns, print_lines

    console, case = make_console(), ", ".join(rows[0][name] for name in _REPEATABLE)
    columns = [
        Column(heading, [str(cell(row)) for row in rows], numeric=place > 1)
        for place, (heading, cell) in enumerate(_COLUMNS.items())
    ]
    print_lines([f"{case}, for {rows[0]['target']} ({card})"], console)
    print_columns(columns, console)
    console.line()
