"""This checkout against an earlier commit, turn about, for `benchmark.py --against`.

Each side is a process that builds, tunes and warms its case, and then waits before every repeat
for its turn. So the repeats alternate as closely as those of two variants in one process do.
Run as a script, this file is one such side.
"""

import io
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from zipfile import ZipFile

CHECKOUT = Path(__file__).resolve().parent.parent


class _Finished(NamedTuple):
    seconds: float
    stdout: bytes


@contextmanager
def checked_out(commit: str) -> Iterator[Path]:
    words = ["git", "archive", "--format=zip", commit]
    archive = subprocess.run(words, cwd=CHECKOUT, capture_output=True)
    if archive.returncode:
        sys.exit(f"error: git has no commit {commit} here; name one that git log shows")
    with TemporaryDirectory(prefix="seisbench-") as folder:
        with ZipFile(io.BytesIO(archive.stdout)) as files:
            files.extractall(folder)
        yield Path(folder)


def take_turns(trees: Sequence[Path], keys: dict[str, Any], ranks: int) -> list[dict[str, Any]]:
    """The record of each tree's run of a case."""
    with ExitStack() as stack:
        words = [__file__, json.dumps(keys)]
        sides = [stack.enter_context(started(words, tree, ranks)) for tree in trees]
        return [json.loads(lines[-1]) for lines in rounds_of(sides, keys["repeats"])]


@contextmanager
def started(words: Sequence[str | Path], tree: Path, ranks: int) -> Iterator[subprocess.Popen[str]]:
    """A side that is ready. It is built before the next starts, so that each tunes undisturbed."""
    command = [*_launcher(ranks), sys.executable, *words]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=_importing(tree), text=True, **pipes) as side:
        try:
            _answer(side)
            yield side
        except BaseException:
            side.terminate()
            raise


def rounds_of(sides: Sequence[subprocess.Popen[str]], rounds: int) -> list[list[str]]:
    """What each side says after each of its turns. Every other round goes in reverse."""
    said: dict[object, list[str]] = {side: [] for side in sides}
    for round_ in range(rounds):
        for side in sides[:: -1 if round_ % 2 else 1]:
            print(file=side.stdin, flush=True)
            said[side].append(_answer(side))
    return list(said.values())


def wall_seconds(
    trees: Sequence[Path], flags: Sequence[str], ranks: int, rounds: int, cold: bool
) -> list[list[float]]:
    """The wall time of each tree's whole `seisbench run`, with an empty cache or a filled one."""

    def once(tree: Path) -> float:
        with TemporaryDirectory() as empty:
            return _run(tree, flags, ranks, empty if cold else None).seconds

    taken = [[once(tree) for tree in trees] for _ in range(rounds if cold else 1 + rounds)]
    return [list(side) for side in zip(*taken[-rounds:], strict=True)]


def peak_memory(tree: Path, flags: Sequence[str], ranks: int) -> int:
    """The peak memory of a whole `seisbench run`, after one that fills the cache."""
    _run(tree, flags, ranks)
    (record,) = json.loads(_run(tree, [*flags, "--json"], ranks).stdout)
    return record["metrics"]["peak_memory_bytes"]


def _run(tree: Path, flags: Sequence[str], ranks: int, cache: str | None = None) -> _Finished:
    with TemporaryDirectory() as output:
        run = [sys.executable, "-P", "-m", "seisbench", "run", *flags, "-o", output]
        environment = _importing(tree) | ({"SEISBENCH_CACHE": cache} if cache else {})
        start = time.perf_counter()
        done = subprocess.run(
            [*_launcher(ranks), *run], env=environment, check=True, capture_output=True
        )
        return _Finished(time.perf_counter() - start, done.stdout)


def _launcher(ranks: int) -> list[str]:
    return [str(Path(sys.executable).with_name("mpirun")), "-n", str(ranks)] if ranks > 1 else []


def _importing(tree: Path) -> dict[str, str]:
    return {**os.environ, "PYTHONPATH": str(tree)}


def _answer(side: subprocess.Popen[str]) -> str:
    assert side.stdout
    return side.stdout.readline() or sys.exit("error: one side ended early, as it said above")


def _be_a_side(keys: dict[str, Any]) -> None:
    from seisbench import Case
    from seisbench.measure.prepare import prepare
    from seisbench.measure.run import measure

    # The module has moved, and this runs on earlier commits too.
    (file,) = Path(os.environ["PYTHONPATH"], "seisbench").glob("*/world.py")
    world = import_module(f"seisbench.{file.parent.name}.world").current_world()

    def wait_for_turn(phase: str, _seconds_left: float | None = None) -> None:
        if phase.startswith("repeat"):
            world.from_root(lambda: input("ready\n"))

    record = measure(prepare(Case(**keys), world), world, wait_for_turn).record
    if world.is_root:
        print(record.model_dump_json())


if __name__ == "__main__":
    _be_a_side(json.loads(sys.argv[1]))
