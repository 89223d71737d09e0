"""The standard suite as it is shipped, against which runs that bear its name are judged."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from seisbench.case import DEVITO_DEFAULTS, KEYS, Case
from seisbench.record import Record
from seisbench.results import keys

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel holds configs/ inside the package; an editable install leaves it beside the package.
CONFIGS = (_PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent) / "configs"
TOLERANCE = 1e-4
"""How far a norm may lie from the expected one, relative to it."""
_PRESET_SPACING_M = 20.0


@dataclass(frozen=True)
class StandardSuite:
    version: int
    runs: dict[str, Record]
    """A record of each problem's case."""
    norms: dict[str, dict[str, float]]

    def departure(self, record: Record) -> str:
        """How a run differs from the suite's cases. It is empty for a run of one of them."""
        if record.campaign and record.campaign.suite_version != self.version:
            return f"the shipped suite of that name is version {self.version}"
        own = self.runs.get(keys.text_of(record, "problem"))
        for key in keys.SIMULATION:
            if not own or keys.settings_of(record, [key]) != keys.settings_of(own, [key]):
                return (
                    f"a run's {key} is not that of the shipped suite; "
                    "give an edited suite a name of its own"
                )
        return ""

    def has_right_norms(self, record: Record) -> bool:
        return not wrong_norm(record, self.norms[keys.text_of(record, "problem")])


@cache
def standard_suite(name: str) -> StandardSuite | None:
    """The size of the suite that has this name, in any spelling that `sweep` takes."""
    files = {path.stem: path for path in CONFIGS.glob("standard-*.yaml")}
    if not (file := files.get(name.lower().replace("_", "-"))):
        return None
    import yaml  # which a plain run should not wait for

    config = yaml.safe_load(file.read_bytes())
    expected = yaml.safe_load((CONFIGS / config["suite"]["norms"]).read_bytes())
    norms = {entry["case"]["problem"]: entry["norms"] for entry in expected}
    shared = {key: value for key, value in config["defaults"].items() if key in KEYS}
    # A record spells out what the suite leaves at its defaults.
    shared = {"scheme": "devito", **DEVITO_DEFAULTS, **shared}
    shared["spacing"] = [_PRESET_SPACING_M] * len(shared["shape"])
    runs = {
        problem: Record(status="ok", case=Case(problem=problem, **shared).to_mapping())
        for problem in config["sweep"]["problem"]
    }
    return StandardSuite(config["suite"]["version"], runs, norms)


def wrong_norm(record: Record, expected: Mapping[str, float]) -> str:
    """The first norm that is not the expected one, in words. It is empty if all are right."""
    tolerance = keys.tolerance_of(record) if keys.is_mixed(record) else TOLERANCE
    for name, norm in expected.items():
        found = record.norms.get(name)
        if found is None or (name in record.judged_norms and abs(found - norm) > tolerance * norm):
            shown = "missing" if found is None else f"{found:.7g}"
            return f"the norm of {name} is {shown}, and the suite expects {norm:.7g}"
    return ""
