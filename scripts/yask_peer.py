"""Intel YASK's iso3dfd as the other side, for `benchmark.py --yask`.

It has the acoustic stencil of order 8, without damping or receivers. YASK's own instructions, at
https://github.com/intel/yask, say how to build it. The comparison needs the iso3dfd stencil with a
radius of 4, without MPI, for the widest vectors that the CPU has.
"""

import itertools
import os
import re
import statistics
import subprocess
from pathlib import Path

import click

_BLOCKS = ((24, 48, 96), (16, 32, 48, 96))
_TIME_BLOCKS = (4, 8)
_FINALISTS = 4
_ROUNDS = 3

Setting = tuple[str, ...]


class Yask:
    def __init__(self, build: Path, size: int, steps: int, threads: int) -> None:
        programs = sorted(build.glob("bin/yask_kernel.iso3dfd.*.exe"))
        if len(programs) != 1:
            raise click.ClickException(
                f"{build}/bin has {len(programs)} kernels of iso3dfd; build it for one architecture"
            )
        self._size = size
        self._environment = {
            **os.environ,
            "OMP_PROC_BIND": "true",
            "LD_LIBRARY_PATH": str(build.absolute() / "lib"),
        }
        self._command = [
            str(programs[0]),
            *f"-g {size} -trial_steps {steps} -num_trials 1 -max_threads {threads}".split(),
            *("-inner_threads", "1", "-no-pre_auto_tune", "-no-auto_tune"),
        ]

    def seconds(self, setting: Setting) -> float:
        """Of its timed steps, which follow a warm-up."""
        words = [*self._command, *setting]
        done = subprocess.run(words, env=self._environment, capture_output=True, text=True)
        found = re.search(r"best-elapsed-time \(sec\): +([\d.]+)(m?)", done.stdout)
        if not found:
            raise click.ClickException(f"YASK gave no time: {(done.stderr or done.stdout)[-300:]}")
        return float(found[1]) * (1e-3 if found[2] else 1)

    def best_setting(self) -> Setting:
        """Its own tuner is misled by a noisy machine, so the finalists are timed in turn."""
        blocks = [
            ("-bx", str(x), "-by", str(y), "-bz", str(self._size))
            for x, y in itertools.product(*_BLOCKS)
        ]
        blocks.sort(key=self.seconds)
        in_time = [
            (*block, "-bt", str(steps), "-Mbt", str(steps))
            for block in blocks[:_FINALISTS]
            for steps in _TIME_BLOCKS
        ]
        finalists = [*blocks[:_FINALISTS], *sorted(in_time, key=self.seconds)[: _FINALISTS // 2]]
        rounds = [[*map(self.seconds, finalists)] for _ in range(_ROUNDS)]
        medians = [statistics.median(each) for each in zip(*rounds, strict=True)]
        return finalists[medians.index(min(medians))]
