"""Whole shots of a survey on several sides, turn about, for `benchmark.py --shot`.

Each side is a process that sets its survey up once, and then runs all its shots and their final sum
whenever it has the turn. It is `survey_side.py` on some commit, or `devito_side.py`.

The data are one made-up echo. In so short a run, the model's own reflectors would return none, and
the images would be only rounding errors.
"""

import json
import shlex
import statistics
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import click
import numpy as np
from two_commits import CHECKOUT, rounds_of, started

from seisbench import Case
from seisbench.case import DEFAULT_F0
from seisbench.cli.options import typed_flags
from seisbench.cli.survey import command
from seisbench.earth.acquisition import ricker
from seisbench.earth.presets import WATER_VP
from seisbench.planning.survey import define_survey

DEFAULT_FLAGS = (
    "--task rtm -so 8 -d 200 200 160 --steps 160 --shots 2 --snapshot-every 4 -a off "
    "--scheme devito --smooth 100"
)
SAME_IMAGE = 0.01

_HEADING = (
    "| side | forward | backward | rest | whole | over the first | range | image differs | with |\n"
    "|---|--:|--:|--:|--:|--:|--:|--:|---|"
)
_HERE = Path(__file__).parent


class Side(NamedTuple):
    name: str
    keys: dict[str, Any]
    tree: Path = CHECKOUT
    script: Path = _HERE / "survey_side.py"
    must_agree: bool = True


def keys_of(*lines: str) -> dict[str, Any]:
    """From lines of flags, of which the later win."""
    keys: dict[str, Any] = {}
    for line in lines:
        keys |= typed_flags(command.make_context("survey", shlex.split(line)).params)
    if keys["task"] == "model" or "observed" in keys:
        raise click.UsageError(
            "--shot brings its own data; give --task rtm or fwi, and no --observed"
        )
    return keys if "field" in keys else {"model": "layered"} | keys


def save_echo(keys: dict[str, Any], folder: Path) -> None:
    """From a flat reflector under water, whose apex comes after three quarters of the run."""
    survey = define_survey(Case.from_mapping(keys))
    geometry, f0 = survey.geometry, survey.case.f0 or DEFAULT_F0
    times = survey.time.sample_interval * np.arange(survey.time.samples)
    apex = max(0.75 * times[-1] - 1e3 / f0, 0)
    echo = np.zeros((survey.shots, len(times), survey.receiver_count), survey.case.real)
    for shot, gather in enumerate(echo):
        offsets = np.linalg.norm(geometry.receivers(shot) - geometry.sources[shot], axis=1)
        delays = np.hypot(apex, offsets / WATER_VP)
        gather[:, : len(offsets)] = ricker(times[:, None] - delays, f0)
    np.savez(folder / "data.npz", **dict.fromkeys(survey.equation.receivers(), echo))


def sides_of(
    flags: str, also: Sequence[str], commit: str | None, earlier: Path | None, devito: bool
) -> list[Side]:
    keys = keys_of(DEFAULT_FLAGS, flags)
    sides = [Side("this checkout", keys)]
    sides += [Side(f"`{a}`", keys_of(DEFAULT_FLAGS, flags, a), must_agree=False) for a in also]
    if commit and earlier:
        sides.append(Side(commit, keys, earlier))
    if devito or len(sides) == 1:
        sides.append(Side("Devito", keys, script=_HERE / "devito_side.py"))
    return sides


def table(sides: Sequence[Side], ranks: int, rounds: int) -> Iterator[str]:
    """In seconds a shot, as medians over the rounds."""
    # Commits differ in their illumination. A water level that drowns it leaves only a constant.
    is_unlit = sides[0].keys["task"] == "rtm" and any(side.tree != CHECKOUT for side in sides)
    with ExitStack() as stack:
        folders = [stack.enter_context(TemporaryDirectory(prefix="seisbench-")) for _ in sides]
        for side, folder in zip(sides, folders, strict=True):
            save_echo(side.keys, Path(folder))  # it refuses a mistake before any side starts
            if is_unlit:
                Path(folder, "unlit").touch()
        processes = []
        for side, folder in zip(sides, folders, strict=True):
            words = [side.script, json.dumps(side.keys), folder, str(rounds)]
            processes.append(stack.enter_context(started(words, side.tree, ranks)))
        times = [[*map(json.loads, lines)] for lines in rounds_of(processes, rounds)]
        # In one more turn, each side stores its fields and says what is wrong with them.
        for side, (verdict,) in zip(sides, rounds_of(processes, 1), strict=True):
            if reason := json.loads(verdict):
                raise click.ClickException(f"{side.name} has no fair ratio: {reason}")
        fields = [dict(np.load(Path(folder, "fields.npz"))) for folder in folders]
    for each in fields if is_unlit else ():
        each["image"] = each["image"] / (np.linalg.norm(each["image"].astype(float)) or 1)
    yield _HEADING
    for side, own, its_fields in zip(sides, times, fields, strict=True):
        yield _row(side, own, times[0], _distance(its_fields, fields[0]))


def _row(side: Side, own: list[dict[str, Any]], first: list[dict[str, Any]], apart: float) -> str:
    if side.must_agree and not apart < SAME_IMAGE:
        raise click.ClickException(f"{side.name} has no fair ratio: its image is {apart:.0e} off")
    parts = [
        (r["forward"], r["backward"], r["whole"] - r["forward"] - r["backward"], r["whole"])
        for r in own
    ]
    ratios = [mine["whole"] / base["whole"] for mine, base in zip(own, first, strict=True)]
    cells = [side.name, *(f"{statistics.median(part):.2f}" for part in zip(*parts, strict=True))]
    cells += [f"{statistics.median(ratios):.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}"]
    return f"| {' | '.join([*cells, f'{apart:.0e}', own[-1]['with']])} |"


def _distance(fields: dict[str, Any], first: dict[str, Any]) -> float:
    """In L2, of the image or of the gradient that is furthest off."""
    norms = {name: np.linalg.norm(values.astype(float)) for name, values in first.items()}
    if not all(norms.values()):
        raise click.ClickException("the image is zero; give more --steps")
    apart = [np.linalg.norm(fields[n].astype(float) - first[n]) / norms[n] for n in first]
    return float(np.max(apart))
