"""Jobs on ranks that the sweep launches itself. Run as a module, this is what those ranks run."""

import dataclasses
import json
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from seisbench.backend.world import current_world
from seisbench.campaign import launchers
from seisbench.campaign.launchers import PYTHON, Launcher, run_command
from seisbench.errors import EXIT_BAD_INPUT, CannotRunError, InputError, SeisbenchError
from seisbench.verify.job import Job
from seisbench.verify.sweep import Outcome, not_run, run_job

_JOBS, _OUTCOMES = "jobs.json", "outcomes.jsonl"
_MODULE = "seisbench.verify.launched"
_POLL_S = 0.2
_PATIENCE_S_A_JOB = 900


def launch_jobs(
    jobs: Sequence[Job], launcher: Launcher, shared: Path, deliver: Callable[[Outcome], None]
) -> None:
    """Jobs of one rank count, in one launch unless it crashes. Rank 0 must see `shared`."""
    while jobs:
        done, ending = _launch(jobs, launcher, shared, deliver)
        if ending.status == EXIT_BAD_INPUT and "error: " in ending.stderr:
            raise InputError(ending.reason)
        # A launch that finished nothing would fail again.
        lost = jobs[done : done + 1] if done else jobs
        for job in lost:
            deliver(not_run(job, f"the launch ended early: {ending.reason}", hindered=True))
        jobs = jobs[done + len(lost) :]


def _launch(
    jobs: Sequence[Job], launcher: Launcher, shared: Path, deliver: Callable[[Outcome], None]
) -> tuple[int, launchers.Outcome]:
    """How many jobs were done, and how the launch ended."""
    with TemporaryDirectory(prefix=".seisbench-test-", dir=shared.absolute()) as folder:
        Path(folder, _JOBS).write_text(json.dumps([dataclasses.asdict(job) for job in jobs]))
        Path(folder, _OUTCOMES).touch()
        command = launcher.command([*PYTHON, "-m", _MODULE, folder], jobs[0].ranks)
        follower = _Follower(Path(folder, _OUTCOMES), deliver)
        follower.start()
        try:
            ending = run_command(command, _PATIENCE_S_A_JOB * (1 + len(jobs)))
        finally:
            follower.finish()
    return follower.count, ending


class _Follower(threading.Thread):
    """Passes on each outcome as rank 0 writes it."""

    def __init__(self, path: Path, deliver: Callable[[Outcome], None]) -> None:
        super().__init__()
        self.count = 0
        self._path, self._deliver, self._ended = path, deliver, threading.Event()

    def run(self) -> None:
        while not self._ended.wait(_POLL_S):
            self._catch_up()

    def finish(self) -> None:
        self._ended.set()
        self.join()
        self._catch_up()

    def _catch_up(self) -> None:
        *whole_lines, _ = self._path.read_bytes().split(b"\n")
        for line in whole_lines[self.count :]:
            self._deliver(Outcome.model_validate_json(line))
            self.count += 1


def _work(folder: Path) -> None:
    world = current_world()
    with world.ending_together():
        jobs = [Job(**job) for job in json.loads(world.from_root((folder / _JOBS).read_text))]
        if world.size != jobs[0].ranks:
            raise CannotRunError(
                f"the launcher gave {world.size} of {jobs[0].ranks} ranks; run seisbench doctor"
            )
        for job in jobs:
            signal.alarm(_PATIENCE_S_A_JOB)  # ends a deadlock, even inside a kernel
            outcome = run_job(job, world)
            if world.is_root:
                with (folder / _OUTCOMES).open("a", encoding="utf-8") as file:
                    print(outcome.model_dump_json(), file=file)


if __name__ == "__main__":
    try:
        _work(Path(sys.argv[1]))
    except SeisbenchError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
