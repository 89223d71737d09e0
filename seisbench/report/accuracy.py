"""The results of `seisbench accuracy`: the cheapest order, the table, and JSON."""

import json
import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from rich.console import Console

from seisbench.analysis import labels
from seisbench.analysis.doubts import doubt_lines
from seisbench.analysis.ratio import MIN_EFFECT
from seisbench.record import Record
from seisbench.report.console import Column, print_columns, print_lines
from seisbench.results import keys
from seisbench.text import figure, times, value_text

_SEARCHED = ("weights", "time_correction", "dtype")


@dataclass(frozen=True)
class Study:
    runs: list[Record]
    """The valid run of each space order."""

    @property
    def cheapest(self) -> Record:
        return min(self.runs, key=shot_seconds)

    @property
    def allowed(self) -> str:
        return f"{100 * self.runs[0].accuracy.allowed:g}%" if self.runs[0].accuracy else ""

    def sentences(self) -> Iterator[str]:
        best, *others = sorted(self.runs, key=shot_seconds)
        cost = f"{figure(shot_seconds(best))} s a shot"
        yield f"The cheapest within {self.allowed} is {grid_words(best)}: {cost}."
        if close := [
            run for run in others if shot_seconds(run) < (1 + MIN_EFFECT) * shot_seconds(best)
        ]:
            orders = ", ".join(f"order {run.case['space_order']}" for run in close)
            yield f"Within {MIN_EFFECT:.0%} of it, which one launch each cannot resolve: {orders}."
        if others:
            order, factor = (
                others[-1].case["space_order"],
                shot_seconds(others[-1]) / shot_seconds(best),
            )
            yield f"The dearest, order {order}, takes {times(factor)} as long."
        if best.case["scheme"] == "devito":
            yield "In Devito's scheme, that error holds only on nodes and without echoes."
        elif best.accuracy and not best.accuracy.with_echoes:
            yield "That error leaves out the echoes of the layer or window that was asked for."

    @property
    def command(self) -> str:
        """The line that runs the cheapest; empty for a study that stored none."""
        best = self.cheapest
        flags = best.accuracy.flags if best.accuracy else []
        return (
            shlex.join(["seisbench", "survey" if best.survey else "run", *flags]) if flags else ""
        )


def studies(records: Sequence[Record]) -> list[Study]:
    valid = (record for record in records if record.accuracy and keys.speed_of(record))
    return [*map(Study, keys.group_by(valid, lambda r: r.accuracy and r.accuracy.study).values())]


def grid_words(run: Record) -> str:
    grid = f"order {run.case['space_order']} at {_spacing(run):g} m and {_step(run):.4g} ms"
    has = {
        "fitted weights": run.case["weights"] == "fitted",
        "time correction": run.case["time_correction"],
        "16-bit storage": run.case["dtype"] == "mixed",
    }
    *others, last = [name for name in has if has[name]] or [""]
    return grid + (f", with {', '.join(others)}{' and ' * bool(others)}{last}" if last else "")


def print_study(runs: Sequence[Record], out_of_reach: Mapping[int, str], console: Console) -> None:
    print_lines(
        filter(None, [labels.common_label(runs, but=["shape", "space_order", *_SEARCHED])]), console
    )
    for study in studies(runs):
        least, rows = shot_seconds(study.cheapest), study.runs
        columns = {
            "order": [keys.text_of(run, "space_order") for run in rows],
            "weights": [keys.text_of(run, "weights") for run in rows],
            "correction": [keys.text_of(run, "time_correction") for run in rows],
            "dtype": [keys.text_of(run, "dtype") for run in rows],
            "spacing m": [f"{_spacing(run):g}" for run in rows],
            "step ms": [f"{_step(run):.4g}" for run in rows],
            "shape": [value_text(run.case["shape"]) for run in rows],
            "steps": [value_text(run.metrics.steps) for run in rows],
            "error": [f"{figure(100 * _error(run))}%" for run in rows],
            "time s": [figure(shot_seconds(run)) for run in rows],
            "cost": [times(shot_seconds(run) / least) for run in rows],
        }
        print_columns([Column(name, cells, True) for name, cells in columns.items()], console)
        headline, *details = study.sentences()
        print_lines([headline], console, "bold")
        print_lines(details, console)
        print_lines(filter(None, [study.command]), console)
        names = [labels.label(run, ["space_order"]) for run in rows]
        warnings = doubt_lines([[run] for run in rows], names)
        print_lines((f"warning: {line}" for line in warnings), console, "yellow")
    wrong = {run.case["space_order"]: f"{run.status}: {run.reason}" for run in runs if run.reason}
    lines = (f"order {order}: {why}" for order, why in {**out_of_reach, **wrong}.items())
    print_lines(lines, console, "yellow")


def study_json(runs: Sequence[Record], out_of_reach: Mapping[int, str]) -> str:
    cheapest = [study.cheapest.id for study in studies(runs)]
    rows = {order: {"space_order": order, "reason": why} for order, why in out_of_reach.items()}
    for run in runs:
        rows[run.case["space_order"]] = {
            "space_order": run.case["space_order"],
            **{name: run.case[name] for name in _SEARCHED},
            "spacing": _spacing(run),
            "dt": _step(run),
            "shape": run.case["shape"],
            "steps": run.metrics.steps,
            "error": _error(run),
            "time_s": shot_seconds(run) if run.status == "ok" else None,
            "cheapest": run.id in cheapest,
            "flags": shlex.join(run.accuracy.flags if run.accuracy else []),
            "id": run.id,
            "reason": run.reason,
        }
    blank = dict.fromkeys(
        (*_SEARCHED, "spacing", "dt", "shape", "steps", "error", "time_s", "flags", "id")
    )
    return json.dumps([{**blank, "cheapest": False, **rows[n]} for n in sorted(rows)], indent=2)


def shot_seconds(run: Record) -> float:
    return (run.accuracy and run.accuracy.shot_s) or run.total_s or math.inf


def _spacing(run: Record) -> float:
    return float(run.case["spacing"][0])


def _step(run: Record) -> float:
    return float(run.case["dt"])


def _error(run: Record) -> float:
    return run.accuracy.error if run.accuracy else math.nan
