"""Running a campaign's launches one after another, and storing each as soon as it ends."""

import os
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

import psutil
from rich.console import Console

from seisbench.errors import CannotRunError, InputError, SeisbenchError
from seisbench.machine.launch_env import in_salloc_shell
from seisbench.planning.memory import PROCESS_BYTES
from seisbench.record import Record, command_for, new_id
from seisbench.report.console import print_lines
from seisbench.results.store import Location, Output, Run, StoredRun, load, open_output, open_run
from seisbench.studies.campaign.alternating import alternating_bytes, can_alternate, run_alternating
from seisbench.studies.campaign.claims import claimed_folder
from seisbench.studies.campaign.config import Config, Goal
from seisbench.studies.campaign.expansion import Launch, expand
from seisbench.studies.campaign.launchers import SEISBENCH, Outcome, find_launcher, run_command
from seisbench.studies.campaign.outcomes import (
    VariantAnswers,
    expected_record,
    is_stale,
    missing,
    record_skips,
    records_of,
    stored,
    unrun_record,
)
from seisbench.studies.campaign.preflight import Planned, plan_launches
from seisbench.studies.campaign.progress import Progress
from seisbench.studies.campaign.rounds import further_rounds, in_turns
from seisbench.studies.campaign.settings import judge
from seisbench.studies.campaign.supervisor import SIGNAL_OFFSET

Prefix = Callable[[Launch], list[str]]
"""Gives the words that go before `seisbench`: a launcher and its options."""

# Slurm ends a job's steps just before it signals the job itself. Such a case did not fail.
_WAIT_FOR_SIGTERM_S = 2.0
_RESULT = "run.h5"
_SIGNS_OF_OTHER_NODES = ("SLURM_JOB_ID", "PBS_NODEFILE", "LSB_JOBID", "PE_HOSTFILE", "FLUX_URI")


class Terminated(BaseException):
    """SIGTERM. Not an Exception, so that no handler on the way takes it for its own."""


class StoppedError(SeisbenchError):
    exit_code = SIGNAL_OFFSET + signal.SIGTERM


def run_campaign(
    campaign: Config, output: Location, launcher: str | None, fresh: bool, log: Console
) -> list[Record]:
    """Gives the record of every launch, whether it ran now or was stored before."""
    return run_planned(
        campaign, plan_launches(campaign, expand(campaign)), output, launcher, fresh, log
    )


def run_planned(
    campaign: Config,
    planned: Sequence[Planned],
    output: Location,
    launcher: str | None,
    fresh: bool,
    log: Console,
) -> list[Record]:
    launches = [item.launch for item in planned]
    runnable = [item.launch for item in planned if item.plan]
    store = open_output(output)
    # Claim before reading the output, or a sweep that is just ending could add to it in between.
    with claimed_folder(store, launches, alone=True) as folder:
        found = {} if fresh else stored(Path(output), launches)
        todo = missing(runnable, found)
        prefix = local_prefix(runnable if campaign.goal else todo, launcher)
        record_skips(planned, found, store)
        if done := len(runnable) - len(todo):
            again = "" if todo or campaign.goal else "; --fresh measures again"
            print_lines([f"{done} already in {output}, {len(todo)} to run{again}"], log)
        alternating = alternating_bytes(planned) if campaign.goal and _starts_here(launcher) else {}
        runner = LaunchRunner(store, prefix, campaign.timeout_s, folder, alternating)
        runner.complete(runnable, found, campaign.goal, log)
    return records_of(planned, found)


@dataclass(frozen=True)
class LaunchRunner:
    output: Output
    prefix: Prefix
    timeout_s: float | None = None
    folder: Path | None = None
    """The folder that the caller claimed for the launches. A batch job gives none, and the runner
    then makes one without refusing launches that another process has."""
    alternating: Mapping[str, int] = field(default_factory=dict)
    """By case key, the memory of each case whose repeats may alternate with another's."""
    invocation: str = field(default_factory=new_id)

    def complete(
        self, launches: Sequence[Launch], found: dict[str, Record], goal: Goal | None, log: Console
    ) -> None:
        """Run the unanswered launches, then the rounds for `goal`. Adds each record to `found`."""
        began = time.monotonic()
        cases = {launch.case_key: launch for launch in launches}
        wanted = {launch.stamp.key: launch for launch in launches}
        # One of an earlier sweep's further rounds may have failed.
        for key, record in found.items() if goal else ():
            if record.campaign and (case := cases.get(record.campaign.case_key)):
                wanted.setdefault(key, case.numbered(record.campaign.launch, is_further=True))
        todo = missing(wanted.values(), found)
        claim = claimed_folder(self.output, todo, alone=False)
        with _stopping_on_sigterm(), nullcontext(self.folder) if self.folder else claim as folder:
            self._run(todo, found, folder, log)
            if goal:
                for each in further_rounds([*cases.values()], found, goal, began, log):
                    self._run(each, found, folder, log)

    def _run(
        self, launches: Sequence[Launch], found: dict[str, Record], folder: Path, log: Console
    ) -> None:
        answers = VariantAnswers(found.values())
        progress = Progress(launches, log)
        for listed in in_turns(launches):
            rivals = [each.stamped(invocation=self.invocation) for each in listed]
            at_once = can_alternate([each.case_key for each in rivals], self.alternating)
            for group in [rivals] if at_once else [[each] for each in rivals]:
                with ExitStack() as until_stored:
                    with progress.running(*group):
                        runs = self._run_group(group, folder, until_stored)
                    for launch, run in zip(group, runs, strict=True):
                        record = answers.judged(run.record)
                        progress.report(launch, record)  # first, in case the disk is full
                        self.output.add(*run._replace(record=record))
                        found[launch.stamp.key] = record

    def _run_group(
        self, group: Sequence[Launch], folder: Path, until_stored: ExitStack
    ) -> list[Run | StoredRun]:
        """Run one launch, or several whose repeats alternate."""
        try:
            prefixes = [self.prefix(launch) for launch in group]
        except CannotRunError as error:
            return [Run(unrun_record(launch, "failed", str(error))) for launch in group]
        files = [until_stored.enter_context(self._folder_of(e, folder)) / _RESULT for e in group]
        if len(group) == 1 and (finished_before := _written(group[0], files[0], until_stored)):
            if not is_stale(finished_before.record, expected_record(group[0])):
                return [finished_before]
            files[0].unlink()
        commands = [
            [*prefix, *SEISBENCH, "survey" if each.case.task else "run", *each.case.to_arguments()]
            for prefix, each in zip(prefixes, group, strict=True)
        ]
        whole = [[*words, "-o", str(file)] for words, file in zip(commands, files, strict=True)]
        if len(group) > 1:
            outcomes = run_alternating(whole, self.timeout_s)
        else:
            outcomes = [run_command(whole[0], self.timeout_s)]
        return [
            _written(launch, file, until_stored) or Run(_failure(launch, outcome))
            for launch, file, outcome in zip(group, files, outcomes, strict=True)
        ]

    def _folder_of(self, launch: Launch, folder: Path) -> AbstractContextManager[Path]:
        if launch.case.task:
            return _survey_folder(self.output.path.parent / f".journal-{launch.stamp.key}")
        return _launch_folder(folder / launch.stamp.key)


def _written(launch: Launch, file: Path, until_stored: ExitStack) -> StoredRun | None:
    with suppress(InputError):  # there is nothing that can be read
        for record in load(file):
            run = until_stored.enter_context(open_run(file, record))
            return run._replace(record=_stamped(record, launch))
    return None


def _starts_here(configured: str | None) -> bool:
    """Whether launches stay on this machine."""
    return not configured and os.environ.keys().isdisjoint(_SIGNS_OF_OTHER_NODES)


def local_prefix(launches: Sequence[Launch], configured: str | None) -> Prefix:
    """The prefix for a sweep's launches. A missing launcher fails now, rather than half-way."""
    one_starts_directly = not configured and not in_salloc_shell(os.environ)
    if one_starts_directly and all(launch.ranks == 1 for launch in launches):
        return lambda _launch: []
    launcher = find_launcher(configured)

    def prefix(launch: Launch) -> list[str]:
        if launch.ranks == 1 and one_starts_directly and launcher.kind != "srun":
            return []
        if _starts_here(configured):
            _check_room_for(launch.ranks)
        nodes = launch.nodes if launch.ranks_per_node else None
        return launcher.command([], launch.ranks, launch.case.threads, nodes)

    return prefix


def _check_room_for(ranks: int) -> None:
    """`run` checks the memory of a case, but too late if its processes alone swamp the machine."""
    if ranks * PROCESS_BYTES > psutil.virtual_memory().total:
        raise CannotRunError(
            f"{ranks} ranks do not fit this machine's memory; use seisbench submit, or a "
            "--launcher that reaches other nodes"
        )


def _stamped(record: Record, launch: Launch) -> Record:
    record = record.model_copy(update={"campaign": launch.stamp})
    if record.status == "ok" and record.machine.ranks != launch.ranks:
        reason = (
            f"the launcher gave {record.machine.ranks} of {launch.ranks} ranks; "
            "use the one that belongs to this MPI"
        )
        return unrun_record(launch, "failed", reason)
    return record if launch.stamp.suite_version is None else judge(record, launch.expected_norms)


def _failure(launch: Launch, outcome: Outcome) -> Record:
    if "SLURM_JOB_ID" in os.environ and not outcome.timed_out:
        time.sleep(_WAIT_FOR_SIGTERM_S)
    record = unrun_record(launch, "failed", outcome.reason)
    job = {
        "job_id": os.environ.get("SLURM_JOB_ID"),
        "node_list": os.environ.get("SLURM_JOB_NODELIST"),
    }
    machine = record.machine.model_copy(update=job)
    command = command_for(launch.case, launch.ranks)
    return record.model_copy(update={"command": command, "machine": machine})


@contextmanager
def _launch_folder(folder: Path) -> Iterator[Path]:
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        raise CannotRunError(f"cannot write in {folder.parent}: {error.strerror}") from None
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _survey_folder(folder: Path) -> Iterator[Path]:
    """A survey's folder outlives a killed sweep, so that the same launch can resume from it."""
    try:
        yield folder.absolute()
        (folder / _RESULT).unlink(missing_ok=True)
    finally:
        with suppress(OSError):  # it still holds a journal of finished shots
            folder.rmdir()


@contextmanager
def _stopping_on_sigterm() -> Iterator[None]:
    def stop(*_: object) -> NoReturn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not cut the clean-up
        raise Terminated

    if threading.current_thread() is not threading.main_thread():  # no other can take signals
        yield
        return
    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    except Terminated:
        raise StoppedError(
            "stopped by SIGTERM; finished cases are kept, and the same command goes on from "
            "there, unless it has --fresh"
        ) from None
    finally:
        signal.signal(signal.SIGTERM, before)
