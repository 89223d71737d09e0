"""What the commands that time a case have in common: progress, storing, printing."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from seisbench.errors import EXIT_WRONG_ANSWER, SeisbenchError
from seisbench.machine import ctrl_c
from seisbench.machine.world import World
from seisbench.measure.run import Measurement
from seisbench.planning.comparable import asks_for_physics
from seisbench.planning.plan import Plan
from seisbench.record import Record
from seisbench.report import export
from seisbench.report.console import make_console, print_lines
from seisbench.report.details import print_details, print_transfers
from seisbench.report.progress import Announce, showing_progress, silent
from seisbench.report.tables import print_runs
from seisbench.results.store import StoredRun, open_output
from seisbench.text import counted, ranks_of_threads, value_text

if TYPE_CHECKING:
    from seisbench.measure.prepare import Prepared
    from seisbench.studies.survey.journal import Home
    from seisbench.studies.survey.run import Surveyed


@contextmanager
def progress(world: World, details: bool) -> Iterator[Announce]:
    """For work in kernels: rank 0 shows how it goes, and Ctrl-C stops it."""
    with ctrl_c.stopping_kernels(speak=world.is_root):
        if world.is_root:
            with showing_progress(make_console(stderr=True), details) as announce:
                yield announce
        else:
            yield silent


class Reporter:
    """Only rank 0 speaks and writes. `parameters` are the command's flags."""

    def __init__(self, world: World, parameters: Mapping[str, Any]) -> None:
        self._world = world
        self._as_json, self._details = parameters["as_json"], parameters["details"]
        self._records: list[Record] = []
        self._log = make_console(stderr=True)
        output = world.from_root(lambda: open_output(parameters["output"]))
        self._output = output if world.is_root else None

    @contextmanager
    def progress(self, *plans: Plan) -> Iterator[Announce]:
        """The plans are variants of one case."""
        if self._world.is_root:
            notes = plans[0].files.notes if plans[0].files else []
            print_lines([_title(plans), *notes], self._log)
        with progress(self._world, self._details) as announce:
            yield announce

    def add(self, measurement: "Measurement | Surveyed") -> None:
        with ctrl_c.held_back():  # on every rank, since they all serve rank 0 its arrays
            self._records.append(measurement.record)
            measurement.store(self._world, self._output)

    def time_program(self, prepared: "Prepared", home: "Home") -> None:
        from seisbench.studies.outside.run import open_trial

        with open_trial(prepared, self._world, home) as trial:
            with self.progress(prepared.plan) as announce:
                result = trial.run(announce)
            self.add(result)

    def add_stored(self, run: StoredRun) -> None:
        """Adds a run that other ranks measured."""
        self._records.append(run.record)
        if self._output:
            self._output.add(*run)

    @contextmanager
    def printing(self) -> Iterator[None]:
        """Prints what was measured, even if a later case or the write fails."""
        try:
            yield
        except (SeisbenchError, KeyboardInterrupt):
            self._print()
            raise
        self._print()
        if self._output:
            more = "" if self._details else "; seisbench show --details tells more"
            print_lines([f"results are in {self._output.path}{more}"], self._log)

    @property
    def exit_status(self) -> int:
        return EXIT_WRONG_ANSWER if any(run.status == "invalid" for run in self._records) else 0

    def _print(self) -> None:
        records = self._records
        if not (self._world.is_root and records):
            return
        console = make_console(stderr=self._as_json)
        print_runs(records, console)
        for record in records:
            if self._details:
                console.line()
                print_details(record, console)
            elif record.transfers and record.transfers.each:
                print_transfers(record, console)
        if self._as_json:
            click.echo(export.as_json(records), nl=False)


def _title(plans: Sequence[Plan]) -> str:
    plan, case = plans[0], plans[0].case
    variants = "outside program" if case.program else " and ".join(p.case.variant for p in plans)
    work = f"{value_text(case.shape)}, order {case.space_order}, {counted(plan.steps, 'step')}"
    if case.scheme == "physical" or asks_for_physics(case):
        work = f"{case.scheme} scheme, {work}"
    team = ranks_of_threads(plan.ranks, case.threads or 1)
    if case.task:
        team = f"{counted(plan.groups, 'group')} of {team}"
    return f"{case.problem} {case.task or case.operator} ({variants}): {work}, {team}"
