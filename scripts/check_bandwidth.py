"""Check the roofline: its bandwidth against plain loops, and out-of-cache runs against their roofs.

Usage: python scripts/check_bandwidth.py stream [ROUNDS]
       python scripts/check_bandwidth.py runs [FLAGS OF seisbench run]

`stream` runs `seisbench roofline` and the STREAM-style program below in turn; their medians must
agree within 10%. `runs` measures the roofs, then times each problem; none may lie above its roof.
Both use one rank and, unless OMP_NUM_THREADS is set, all the cores. A miss exits 1.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from seisbench.physics.registry import BUILT_IN

TOLERANCE = 0.1
RUN_FLAGS = ("-d", "256x256x256", "--steps", "20", "-so", "2", "-so", "8", "-a", "basic")

# It shares no code with roofline.c: separate arrays, scalar loops and OpenMP's own schedule.
PLAIN_LOOPS = r"""
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define TIME(name, streams, statement) { \
  double least = 1e9; \
  for (int repeat = 0; repeat < 10; repeat++) { \
    double seconds = -omp_get_wtime(); \
    _Pragma("omp parallel for") for (long i = 0; i < n; i++) statement; \
    seconds += omp_get_wtime(); \
    if (seconds < least) least = seconds; \
  } \
  printf("%s %f\n", name, streams * n * sizeof(double) / least / 1e9); }

static double *array(long n)
{
  double *a;
  if (posix_memalign((void **)&a, 1 << 21, n * sizeof *a + 4096)) exit(1);
  madvise(a, n * sizeof *a, MADV_HUGEPAGE);
  static int made;
  a += 72 * made++;
#pragma omp parallel for
  for (long i = 0; i < n; i++) a[i] = 1;
  return a;
}

int main(int count, char **words)
{
  const long n = atol(words[1]) / sizeof(double);
  double *a = array(n), *b = array(n), *c = array(n), *d = array(n);
  TIME("triad", 3, a[i] = b[i] + 3 * c[i])
  TIME("scale", 2, a[i] = 0.5 * a[i] + 1)
  TIME("update", 3, a[i] = 0.5 * a[i] + b[i])
  TIME("gather", 5, a[i] = b[i] * c[i] + d[i] - a[i])
  return !(a[n / 2] > 0);
}
"""


def output(*command: object, **environment: str) -> str:
    words = list(map(str, command))
    result = subprocess.run(words, capture_output=True, text=True, env=os.environ | environment)
    if result.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{result.stderr}")
    return result.stdout


def seisbench(*arguments: object):
    return json.loads(output(sys.executable, "-m", "seisbench", *arguments, "--json"))


def check_stream(scratch: Path, rounds: int) -> bool:
    source, program = scratch / "plain.c", scratch / "plain"
    source.write_text(PLAIN_LOOPS)
    output(os.environ.get("CC", "gcc"), "-O3", "-march=native", "-fopenmp", source, "-o", program)
    ours, plain = [], []
    for _ in range(rounds):
        roofs = seisbench("roofline")
        rates = {name: rate["best"] for name, rate in roofs["gbytes_per_s"].items()}
        ours.append(rates | {"roof": roofs["bandwidth_gbytes_per_s"]})
        threads = {"OMP_NUM_THREADS": str(roofs["threads"]), "OMP_PROC_BIND": "spread"}
        lines = output(program, roofs["buffer_bytes"], OMP_PLACES="cores", **threads).splitlines()
        rates = {name: float(rate) for name, rate in map(str.split, lines)}
        plain.append(rates | {"roof": max(rates.values())})
        print(f"roof {ours[-1]['roof']:.1f}, plain {plain[-1]['roof']:.1f} GB/s", flush=True)

    print("GB/s     seisbench   plain   ratio")
    ratios = {}
    for name in ours[0]:
        mine, theirs = (statistics.median(each[name] for each in side) for side in (ours, plain))
        ratios[name] = mine / theirs
        print(f"{name:<8} {mine:9.1f} {theirs:7.1f} {ratios[name]:7.2f}")
    return all(abs(ratios[name] - 1) <= TOLERANCE for name in ("triad", "roof"))


def check_runs(scratch: Path, flags: list[str]) -> bool:
    flags = flags or [*RUN_FLAGS, *(word for name in BUILT_IN for word in ("-P", name))]
    seisbench("roofline")
    shares = []
    print("problem        order    GB/s  GFLOP/s  share  bound")
    for record in seisbench("run", *flags, "-o", scratch):
        case, metrics, roof = record["case"], record["metrics"], record["roofline"]
        if roof is None:
            sys.exit("a run found no roofs; set its threads with OMP_NUM_THREADS, not by a flag")
        if roof["in_cache"]:
            sys.exit(f"{case['problem']} fits in the cache; use a larger grid")
        shares.append(roof["share"])
        print(
            f"{case['problem']:<14} {case['space_order']:5} {metrics['gbytes_per_s']:7.1f} "
            f"{metrics['gflops_per_s']:8.1f} {roof['share']:6.0%}  {roof['bound']}"
        )
    return max(shares) <= 1


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        match sys.argv[1:]:
            case ["stream"]:
                met = check_stream(Path(scratch), 5)
            case ["stream", rounds] if rounds.isdigit() and int(rounds):
                met = check_stream(Path(scratch), int(rounds))
            case ["runs", *flags]:
                met = check_runs(Path(scratch), flags)
            case _:
                sys.exit(__doc__)
    sys.exit(0 if met else "the target is missed")


if __name__ == "__main__":
    main()
