"""`tune --ranks-by-threads`: launching a case in each layout, then `tune` in the best."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from seisbench.case import DEFAULTS, Case
from seisbench.errors import (
    EXIT_BAD_INPUT,
    CannotRunError,
    InputError,
    SeisbenchError,
    UnsupportedError,
)
from seisbench.machine.launch_env import launcher_size, may_have_peers
from seisbench.measure.layouts import RanksByThreads, layouts_of, race
from seisbench.measure.probe import probe_arguments, read_answer
from seisbench.measure.tune import Timed
from seisbench.planning.environment import with_environment
from seisbench.planning.memory import check_processes_fit
from seisbench.planning.offers import device_for, is_for_cpus
from seisbench.planning.plan import make_plan
from seisbench.planning.survey import define_any, plan_any
from seisbench.record import System
from seisbench.report.console import make_console, print_lines
from seisbench.results.store import Output, StoredRun, load, open_run
from seisbench.studies.campaign.claims import claimed_folder
from seisbench.studies.campaign.launchers import (
    PYTHON,
    SEISBENCH,
    Launcher,
    Outcome,
    granted_cpus,
    run_command,
)
from seisbench.text import counted, figure

_FLAG = "--ranks-by-threads"


def check_nothing_is_fixed(case: Case, environ: Mapping[str, str]) -> None:
    """OMP_NUM_THREADS fixes nothing: many sites set it for all, and a flag beats it."""
    if launcher_size(environ) is not None or may_have_peers(environ):
        raise InputError(
            f"{_FLAG} launches the ranks itself",
            "start seisbench tune without mpirun or srun, or drop the flag to tune these ranks",
        )
    asked = with_environment(case, environ)
    if not is_for_cpus(asked):
        raise InputError(
            f"{_FLAG} shares out a CPU's cores, and this case is for --device {device_for(asked)}",
            "drop the flag, and launch seisbench tune with one rank a GPU",
        )
    if case.threads:
        raise InputError(f"--threads fixes what {_FLAG} is to choose", "drop one of them")
    if asked.topology and 0 not in asked.topology:
        raise InputError(
            f"a topology fixes the ranks, which {_FLAG} is to choose",
            "drop --topology, or leave axes open as in --topology 0 0 1",
        )


class LayoutSearch:
    """On this node, or on all the nodes of the Slurm job that this process is in."""

    def __init__(self, case: Case, launcher: Launcher, timeout_s: float | None) -> None:
        # With block shapes or -a off, a run would use nothing that is remembered.
        self._case = case.replace(block_shape=None, autotune=DEFAULTS["autotune"])
        # Bad input is refused before any launch. What one rank cannot run may suit more ranks.
        with suppress(UnsupportedError):
            make_plan(define_any(with_environment(self._case, os.environ)))
        self._launcher, self._timeout_s = launcher, timeout_s
        self._log = make_console(stderr=True)
        self._nodes = int(os.environ.get("SLURM_JOB_NUM_NODES", 1))
        # The ranks are asked, since the shell of an allocation may be on a login node.
        self._room = System(**self._ask(None, self._nodes, None))

    @contextmanager
    def tuned(self, output: Output) -> Iterator[tuple[StoredRun, str]]:
        """The run in the best layout, and the line that launches it again.

        The record has that line without the user's options for the launcher, which may be secret.
        """
        # A site that does not confine its jobs shows them more cores than they were granted.
        cores = min([self._room.cores, *granted_cpus(os.environ)])
        if cores == 1:
            raise CannotRunError(
                f"a rank gets 1 core here, so {_FLAG} has nothing to choose",
                "ask for more cores, and give the launcher no option that binds ranks",
            )
        layouts = layouts_of(cores, self._nodes)
        place = f"{counted(self._nodes, 'node')} of {counted(cores, 'core')}"
        work = self._case.task or self._case.operator
        self._say(f"{self._case.problem} {work}: {len(layouts)} layouts on {place}")
        with claimed_folder(output, [], alone=False) as folder:
            best, trials = race(layouts, self._time, self._case.dtype)
            self._say(f"tuning on {best}")
            file = folder / "run.h5"
            outcome = run_command(self._command(self._launcher, best, "tune", "-o", str(file)))
            if not file.exists() and outcome.status:
                raise _error_of(outcome, f"tune failed in the fastest layout, {best}: ")
            if not file.exists():
                raise CannotRunError(
                    f"{best} are tuned, but what they wrote in {output.home} is not seen from here",
                    "give -o a folder that all the nodes share",
                )
            (record,) = load(file)
            tuning = record.tuning.model_copy(update={"trials": [*trials, *record.tuning.trials]})
            bare = replace(self._launcher, words=self._launcher.words[:1])
            verb = "survey" if self._case.task else "run"
            line, stored = (
                shlex.join(self._command(each, best, verb)) for each in (self._launcher, bare)
            )
            with open_run(file, record) as run:
                update = {"tuning": tuning, "command": stored}
                yield run._replace(record=record.model_copy(update=update)), line

    def _time(self, layout: RanksByThreads) -> Timed:
        case = self._case.replace(threads=layout.threads)
        try:
            self._check_fit(case, layout)
            timed = Timed(**self._ask(case, layout.ranks, layout.threads))
        except SeisbenchError:
            self._say(f"  {layout}: passed over")
            raise
        self._say(f"  {layout}: {figure(1e3 * timed.step_s)} ms a step")
        return timed

    def _check_fit(self, case: Case, layout: RanksByThreads) -> None:
        plan_any(with_environment(case, os.environ), layout.ranks, layout.nodes)
        check_processes_fit(layout.ranks // layout.nodes, self._room.free_bytes)

    def _ask(self, case: Case | None, ranks: int, threads: int | None) -> dict[str, Any]:
        program = [*PYTHON, *probe_arguments("time" if case else "system", case)]
        command = self._launcher.command(program, ranks, threads, self._nodes)
        outcome = run_command(command, self._timeout_s)
        if (answer := read_answer(outcome.stdout, ranks)) is None:
            if case:
                raise _error_of(outcome)
            raise CannotRunError(
                f"{command[0]} did not start one rank a node ({outcome.reason})",
                "raise --timeout" if outcome.timed_out else "name one that does in --launcher",
                see_doctor=True,
            )
        return answer

    def _command(
        self, launcher: Launcher, layout: RanksByThreads, verb: str, *more: str
    ) -> list[str]:
        flags = self._case.replace(threads=layout.threads).to_arguments()
        program = [*_this_program(), verb, *flags, *more]
        return launcher.command(program, layout.ranks, layout.threads, layout.nodes)

    def _say(self, line: str) -> None:
        print_lines([line], self._log)


def _this_program() -> tuple[str, ...]:
    """The full path of seisbench, as its environment may not be active here or on other nodes."""
    script = shutil.which("seisbench", path=Path(sys.executable).parent)
    return (script,) if script else SEISBENCH


def _error_of(outcome: Outcome, opening: str = "") -> SeisbenchError:
    kind = InputError if outcome.status == EXIT_BAD_INPUT else CannotRunError
    return kind(opening + outcome.reason)
