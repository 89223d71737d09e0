"""Handing jobs to Slurm, and following them through notes kept beside the results."""

import os
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError
from rich.console import Console

from seisbench.campaign.outcomes import is_answered
from seisbench.campaign.slurm.scripts import Job
from seisbench.errors import CannotRunError, InputError
from seisbench.record import Record
from seisbench.results.console import Column, print_columns, print_lines

FORGOTTEN = "ENDED"
"""The state of a job that Slurm no longer lists, which is so minutes after its end."""

_ENDED = {FORGOTTEN, "COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL"}
_ENDED |= {"BOOT_FAIL", "DEADLINE", "PREEMPTED"}
_COMMAND_TIMEOUT_S = 120
_LONGEST_POLL_S = 30.0
_MOST_FAILED_POLLS = 10


class Submitted(BaseModel):
    """The note on one job."""

    id: int
    name: str
    campaign: str
    nodes: int
    keys: list[str]


def notes_folder(output: Path) -> Path:
    return output / "slurm"


def submit(job: Job, script: str, output: Path, options: Sequence[str] = ()) -> Submitted:
    folder = notes_folder(output).absolute()
    log = f"--output={str(folder).replace('%', '%%')}/%j.log"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        answer = _slurm(["sbatch", "--parsable", log, *options], script)
        number = answer.strip().rpartition("\n")[2].partition(";")[0]
        if not number.isdigit():
            raise CannotRunError(f"sbatch gave no job id, but {answer.strip()!r:.200}")
        note = Submitted(
            id=int(number),
            name=job.name,
            campaign=job.launches[0].stamp.name,
            nodes=job.nodes,
            keys=[launch.stamp.key for launch in job.launches],
        )
        (folder / f"{note.id}.json").write_text(note.model_dump_json())
        (folder / f"{note.id}.sbatch").write_text(script)
    except OSError as error:
        raise CannotRunError(f"cannot write in {folder}: {error.strerror}") from None
    return note


def submitted(output: Path, campaign: str) -> list[Submitted]:
    """The campaign's jobs that were ever sent with this output, oldest first."""
    notes = []
    for path in notes_folder(output).glob("*.json"):
        try:
            notes.append(Submitted.model_validate_json(path.read_bytes()))
        except (OSError, ValidationError):
            raise InputError(f"cannot read the note on a job in {path}; remove it") from None
    return sorted((note for note in notes if note.campaign == campaign), key=lambda note: note.id)


def states(jobs: Sequence[Submitted]) -> dict[int, str]:
    """By job id. squeue, because sacct needs an accounting database that not every site has."""
    if not jobs:
        return {}
    # Not --jobs, which fails on an id that Slurm has forgotten.
    command = ["squeue", "--noheader", "--states=all", f"--user={os.getuid()}", "--format=%i %T"]
    listed = dict(line.partition(" ")[::2] for line in _slurm(command).splitlines())
    return {job.id: listed.get(str(job.id), FORGOTTEN) for job in jobs}


def active(jobs: Sequence[Submitted]) -> list[Submitted]:
    now = states(jobs)
    return [job for job in jobs if now[job.id] not in _ENDED]


def wait(jobs: Sequence[Submitted], console: Console) -> None:
    """Print each change of state until all have ended. `sbatch --wait` returns 30 s late."""
    seen: dict[int, str] = {}
    start, failed_polls = time.monotonic(), 0
    while True:
        try:
            now, failed_polls = states(jobs), 0
        except CannotRunError:  # a busy controller drops a request now and then
            now, failed_polls = seen, failed_polls + 1
            if failed_polls > _MOST_FAILED_POLLS:
                raise
        changed = [job for job in jobs if now.get(job.id) != seen.get(job.id)]
        print_lines([f"job {job.id}: {now[job.id]}" for job in changed], console)
        seen = now
        if not failed_polls and set(seen.values()) <= _ENDED:
            return
        time.sleep(min(_LONGEST_POLL_S, 0.5 + (time.monotonic() - start) / 20))


def print_states(
    jobs: Sequence[Submitted], found: Mapping[str, Record], output: Path, console: Console
) -> None:
    now = states(jobs)
    done = [sum(is_answered(found.get(key)) for key in job.keys) for job in jobs]
    columns = [
        Column("job", [str(job.id) for job in jobs], numeric=True),
        Column("nodes", [str(job.nodes) for job in jobs], numeric=True),
        Column("state", [now[job.id] for job in jobs]),
        Column("done", [f"{n}/{len(job.keys)}" for n, job in zip(done, jobs, strict=True)], True),
        Column("log", [str(notes_folder(output) / f"{job.id}.log") for job in jobs]),
    ]
    print_columns(columns, console)


def _slurm(command: list[str], script: str = "") -> str:
    name = command[0]
    if not shutil.which(name):
        raise CannotRunError(f"{name} was not found; use a login node, or seisbench sweep here")
    try:
        result = subprocess.run(
            command, input=script, capture_output=True, text=True, timeout=_COMMAND_TIMEOUT_S
        )
    except subprocess.TimeoutExpired:
        raise CannotRunError(f"{name} gave no answer in {_COMMAND_TIMEOUT_S} s") from None
    if result.returncode:
        said = [line.removeprefix(f"{name}: ") for line in result.stderr.splitlines()]
        reason = "; ".join(line.removeprefix("error: ") for line in said if line)
        raise CannotRunError(f"{name} failed: {reason}")
    return result.stdout
