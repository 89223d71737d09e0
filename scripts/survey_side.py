"""seisbench's side of `whole_shots.py`: survey_side.py KEYS FOLDER ROUNDS.

It runs on earlier commits too. All that is on a survey's clock is repeated in each round, on a
journal that holds only the data.
"""

import dataclasses
import json
import shutil
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import seisbench

PICTURES = ("vp", "wavefield")


def survey_class() -> Any:
    """Its module has moved."""
    root = Path(seisbench.__file__).parent
    (file,) = root.glob("**/survey/run.py")
    return import_module(".".join(file.with_suffix("").relative_to(root.parent).parts)).OpenSurvey


def case_of(keys: dict[str, Any]) -> seisbench.Case:
    """A commit without schemes has Devito's."""
    has_schemes = any(field.name == "scheme" for field in dataclasses.fields(seisbench.Case))
    if not has_schemes and keys.pop("scheme") != "devito":
        sys.exit("error: that commit has only --scheme devito")
    return seisbench.Case.from_mapping(keys)


def forget_shots(journal: Path) -> None:
    for path in journal.iterdir():
        if path.suffix in (".tally", ".stack"):
            path.unlink()
        elif path.name in ("stack", "product") and path.is_dir():
            shutil.rmtree(path)


def seconds_a_shot(tallies: list[Any], ending: Any) -> dict[str, Any]:
    """Steps that are taken again count for the way back."""
    shots = sum(len(tally.shots) for tally in tallies)

    def mean(*parts: str) -> float:
        return sum(tally.time_s.get(part, 0) for tally in tallies for part in parts) / shots

    gradient = tallies[0].gradient
    return {
        "forward": mean("forward"),
        "backward": mean("backward", "recompute"),
        "whole": (ending.shots_s + ending.sum_s) * len(tallies) / shots,
        "with": f"{gradient.strategy}, {gradient.bytes_held / 1e9:.2f} GB",
    }


def main(keys: dict[str, Any], folder: Path, rounds: int) -> None:
    survey, case = survey_class(), case_of(keys)
    timed = survey._timed
    if (folder / "unlit").exists():
        import_module(survey.__module__.removesuffix("run") + "imaging").WATER_LEVEL = 1e9

    def in_turns(self: Any, *arguments: Any) -> Any:
        def say_and_wait(line: str) -> None:
            self._job.from_root(lambda: forget_shots(self._journal.folder))
            self._job.from_root(lambda: input(f"{line}\n"))

        line = "ready"
        for _ in range(rounds):
            say_and_wait(line)
            tallies, ending, *_ = outcome = timed(self, *arguments)
            line = json.dumps(seconds_a_shot(tallies, ending))
        self._job.from_root(lambda: input(f"{line}\n"))
        return outcome

    survey._timed = in_turns
    result = seisbench.run_survey(case, observed=dict(np.load(folder / "data.npz")), output=folder)
    if fields := {name: v for name, v in result.fields.items() if name not in PICTURES}:
        np.savez(folder / "fields.npz", **fields)
        print(json.dumps(result.record.reason), flush=True)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
