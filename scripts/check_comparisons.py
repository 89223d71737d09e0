"""How often does a campaign in pairs catch a real slowdown, and how often does it invent one?

python scripts/check_comparisons.py FOLDER [--trials 10] [--seed 0]

Each trial is one `seisbench sweep` of two set-ups, and one `seisbench compare`. The second set-up
is either the first again, or wastes a tenth of its time. Half the trials have a busy process
coming and going beside them. Run nothing else meanwhile.
"""

import argparse
import itertools
import json
import multiprocessing
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SEISBENCH = [sys.executable, "-P", "-m", "seisbench"]
CASE = {
    "problem": "acoustic",
    "shape": "128x128x128",
    "space_order": 8,
    "steps": 24,
    "repeats": 7,
    "autotune": "off",
    "compiler": str(Path(__file__).with_name("slower_cc.py").resolve()),
}
SPELLS_S = (1, 8)


def come_and_go(seed: str) -> None:
    spells = random.Random(seed)
    while True:
        time.sleep(spells.uniform(*SPELLS_S))
        end = time.monotonic() + spells.uniform(*SPELLS_S)
        while time.monotonic() < end:
            pass


@contextmanager
def beside(is_busy: bool, seed: str) -> Iterator[None]:
    if not is_busy:
        yield
        return
    process = multiprocessing.Process(target=come_and_go, args=(seed,), daemon=True)
    process.start()
    try:
        yield
    finally:
        process.terminate()
        process.join()


def trial(output: Path, wasted: float, goal: dict[str, str]) -> dict:
    sides = {"base": 0, "new": wasted}
    cases = [{"cflags": f"-DWASTED={w}", "tag": {"side": side}} for side, w in sides.items()]
    config = output.with_suffix(".yaml")
    config.write_text(json.dumps({"defaults": CASE, "cases": cases, **goal}))
    sweep = [*SEISBENCH, "sweep", config, "--allow-plugins", "-o", output]
    subprocess.run(sweep, check=True, capture_output=True)
    compare = [*SEISBENCH, "compare", output, "--by", "side", "--json"]
    (pair,) = json.loads(subprocess.run(compare, check=True, capture_output=True).stdout)["pairs"]
    return pair


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="A new one, for the results")
    parser.add_argument("--trials", type=int, default=10, help="Of each of the four kinds")
    parser.add_argument("--seed", type=int, default=0, help="Of the busy process")
    parser.add_argument("--precision", default="5%")
    parser.add_argument("--budget", default="100s")
    given = parser.parse_args()
    given.folder.mkdir(parents=True)
    goal, verdicts = {"precision": given.precision, "budget": given.budget}, Counter()
    for number, is_busy, wasted in itertools.product(range(given.trials), (False, True), (0.1, 0)):
        kind = f"{'busy' if is_busy else 'quiet'}-{'slower' if wasted else 'same'}"
        start = time.monotonic()
        with beside(is_busy, f"{given.seed}-{kind}-{number}"):
            pair = trial(given.folder / f"{kind}-{number}", wasted, goal)
        low, high = pair["interval"]
        print(
            f"{kind} {number}: {pair['ratio']:.3f} ({low:.3f} to {high:.3f}), {pair['verdict']}; "
            f"{pair['paired_launches']} pairs from {len(pair['new']['ids'])} rounds, "
            f"{time.monotonic() - start:.0f} s",
            flush=True,
        )
        verdicts[kind, pair["verdict"]] += 1
    for (kind, verdict), count in sorted(verdicts.items()):
        print(f"{kind}: {verdict} in {count} of {given.trials}")


if __name__ == "__main__":
    main()
