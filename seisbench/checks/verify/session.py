"""A whole test: its rank counts in turn, and its rows as lines, in the store and as JUnit XML."""

import os
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from rich.console import Console
from rich.text import Text

from seisbench.checks.verify.check import Check
from seisbench.checks.verify.checking import launch_checks, not_run, run_check
from seisbench.errors import EXIT_CANNOT_RUN, EXIT_WRONG_ANSWER, CannotRunError, InputError
from seisbench.machine.launch_env import launcher_size
from seisbench.machine.world import World
from seisbench.record import CheckResult
from seisbench.report.console import print_lines
from seisbench.results.documents import JUNIT, check_replaceable
from seisbench.results.store import Output
from seisbench.studies.campaign.launchers import find_launcher
from seisbench.text import counted, printable, small

_QUICK_RANKS, _FULL_RANKS = (1, 2), (1, 2, 3, 4)
_STORE_EVERY_S = 30.0  # each write copies the file

_LINE = "{:7}  {:>9}  {:>9}  {:11}  {:13}  {:45}  {}"
_COLOURS = {"passed": "green", "failed": "bold red", "skipped": "yellow", "crashed": "bold red"}


def rank_counts(typed: Sequence[int], world: World, full: bool) -> Sequence[int]:
    if world.size > 1 and set(typed) - {world.size}:
        raise InputError("--ranks launches the ranks itself; drop it, or drop mpirun")
    if typed:
        return sorted(set(typed))
    if world.size > 1 or launcher_size(os.environ):
        return [world.size]
    return _FULL_RANKS if full else _QUICK_RANKS


class Session:
    """Every rank has one, so that all end with the same status; only rank 0 prints and stores."""

    def __init__(self, world: World, console: Console, output: Output) -> None:
        self.rows: list[CheckResult] = []
        self._world, self._console, self._output = world, console, output
        self._stored, self._stored_at = 0, time.monotonic()

    @property
    def status(self) -> int:
        if any(row.verdict == "failed" for row in self.rows):
            return EXIT_WRONG_ANSWER
        return EXIT_CANNOT_RUN if any(row.crashed for row in self.rows) else 0

    def run(self, checks: Mapping[int, Sequence[Check]], needs_launcher: bool) -> None:
        """Unless `needs_launcher`, having none only skips the other rank counts."""
        try:
            for ranks, each in checks.items():
                if ranks == self._world.size:
                    for check in each:
                        self._add(run_check(check, self._world))
                else:
                    self._launch(each, needs_launcher)
        finally:
            self._store()

    def _launch(self, checks: Sequence[Check], needs_launcher: bool) -> None:
        try:
            launcher = find_launcher()
        except CannotRunError as error:
            for check in checks:
                self._add(not_run(check, str(error), crashed=needs_launcher))
            return
        # Results are written where the nodes of a cluster can reach; its /tmp is each node's own.
        shared = next(folder for folder in self._output.path.resolve().parents if folder.exists())
        launch_checks(checks, launcher, shared, self._add)

    def _add(self, rows: list[CheckResult]) -> None:
        self.rows += rows
        if self._world.is_root:
            for row in rows:
                _print_row(row, self._console)
        if time.monotonic() - self._stored_at > _STORE_EVERY_S:
            self._store()

    def _store(self) -> None:
        if self._world.is_root and self.rows[self._stored :]:
            self._output.add_all([], self.rows[self._stored :])
        self._stored, self._stored_at = len(self.rows), time.monotonic()


def _case_label(case: Mapping[str, Any], ranks: int) -> str:
    words = [
        "physical" if case.get("scheme") == "physical" else "",
        f"{len(case['shape'])}-D" if case["shape"] else "",
        f"so{case['space_order']}",
        "to4" if case["time_order"] == 4 else "",
        "fitted" if case.get("weights") == "fitted" else "",
        "corrected" if case.get("time_correction") else "",
        "cpml" if case.get("boundary") == "cpml" else "",
        "fs" if case.get("free_surface") else "",
        case["dtype"].replace("loat", ""),
        counted(ranks, "rank"),
        case["operator"],
    ]
    return " ".join(filter(None, words))


def print_heading(console: Console) -> None:
    names = ("verdict", "error", "tolerance", "check", "problem", "case", "against")
    print_lines([_LINE.format(*names)], console, "bold")


def _print_row(row: CheckResult, console: Console) -> None:
    about, verdict = row.subject, row.outcome
    if row.verdict == "skipped":
        about = ": ".join(filter(None, (row.subject, row.detail)))
    problem, case = Path(row.case["problem"]).name, _case_label(row.case, row.machine.ranks)
    cells = (verdict, _error(row), small(row.tolerance), row.check, problem, case, about)
    line = Text(printable(_LINE.format(*cells)))
    line.stylize(_COLOURS[verdict], 0, len(verdict))
    console.print(line)
    if row.verdict == "failed":
        print_lines([f"  where:  {row.detail}", f"  repeat: {row.command}"], console)
    elif row.crashed:
        print_lines([f"  repeat: {row.command}"], console)


def tally(rows: Sequence[CheckResult]) -> str:
    verdicts = Counter(row.outcome for row in rows)
    shown = (verdict for verdict in _COLOURS if verdicts[verdict] or verdict != "crashed")
    return ", ".join(f"{verdicts[verdict]} {verdict}" for verdict in shown)


def _error(row: CheckResult) -> str:
    return "inf" if row.error is None and row.verdict == "failed" else small(row.error)


def write_junit(rows: Sequence[CheckResult], path: Path) -> None:
    verdicts = Counter(row.outcome for row in rows)
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        name="seisbench test",
        tests=str(len(rows)),
        failures=str(verdicts["failed"]),
        errors=str(verdicts["crashed"]),
        skipped=str(verdicts["skipped"]),
        time=f"{sum(row.seconds for row in rows):.3f}",
    )
    for row in rows:
        case = ElementTree.SubElement(
            suite,
            "testcase",
            classname=printable(f"{row.check}.{Path(row.case['problem']).stem}"),
            name=printable(f"{_case_label(row.case, row.machine.ranks)}: {row.subject}"),
            time=f"{row.seconds:.3f}",
        )
        detail, command = printable(row.detail), printable(row.command)
        figures = f"error {_error(row)}, tolerance {small(row.tolerance)}"
        if row.crashed:
            ElementTree.SubElement(case, "error", message=detail).text = command
        elif row.verdict == "skipped":
            ElementTree.SubElement(case, "skipped", message=detail)
        elif row.verdict == "failed":
            ElementTree.SubElement(case, "failure", message=f"{figures}: {detail}").text = command
        else:
            ElementTree.SubElement(case, "system-out").text = figures
    ElementTree.indent(root)
    check_replaceable(path, JUNIT, "--junit")  # -o may have put the results there meanwhile
    try:
        ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another --junit") from None
