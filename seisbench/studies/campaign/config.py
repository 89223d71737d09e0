"""Reading and checking a campaign's file."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import yaml

from seisbench.case import values
from seisbench.errors import InputError
from seisbench.identity import SIMULATION
from seisbench.studies.campaign.case_file import Origin
from seisbench.studies.campaign.settings import (
    SETTINGS,
    Axes,
    Settings,
    SettingsReader,
    Suite,
    read_override,
    read_suite,
)
from seisbench.studies.campaign.yaml_file import YamlNode, parse_yaml, read_yaml

MOST_LAUNCHES = 100_000
MOST_EXCLUSIONS = 200

Scaling = Literal["strong", "weak"]
_SCALINGS: dict[str, Scaling] = {"strong_scaling": "strong", "weak_scaling": "weak"}
_SECTIONS = (
    *("name", "defaults", "cases", "sweep", "exclude"),
    *("launches", "precision", "budget", "timeout", "suite", "tender"),
)
_OVERRIDES = ("name", *_SCALINGS)
_REPLACES = {"steps": "tn", **dict.fromkeys(_SCALINGS, "ranks")}


@dataclass
class Goal:
    """What a campaign goes on launching for, after the launches that it lists."""

    precision: float | None = None
    """Half the width of the 95% interval, as a share."""
    budget_s: float | None = None

    def __bool__(self) -> bool:
        """With neither, a campaign ends after the launches that it lists."""
        return bool(self.precision or self.budget_s)


@dataclass
class Config:
    """A campaign as written: `defaults`, under each of `cases`, under each point of `sweep`."""

    path: Path
    name: str
    defaults: Settings = field(default_factory=dict)
    cases: list[Settings] = field(default_factory=lambda: [{}])
    sweep: Axes = field(default_factory=dict)
    exclude: list[Axes] = field(default_factory=list)
    scaling: Scaling | None = None
    timeout_s: float | None = None
    goal: Goal = field(default_factory=Goal)
    tags: dict[str, str] = field(default_factory=dict)
    """These are added to the tags of every case."""
    suite: Suite | None = None
    tender: YamlNode | None = None
    """The rules that `seisbench tender new` reads. A sweep has no use for them."""
    places: dict[tuple[str, str], str] = field(default_factory=dict)
    """Where each key and value was written."""
    notes: list[str] = field(default_factory=list)


def read_config(path: Path, overrides: Sequence[str] = (), allow_plugins: bool = False) -> Config:
    """The campaign in `path`, changed by each KEY=VALUE of `overrides`."""
    return _read(read_yaml(path), path, overrides, allow_plugins)


def config_of(given: Mapping[str, Any], overrides: Sequence[str] = ()) -> Config:
    """A campaign given in Python. It is trusted, and its paths start in the working folder."""

    def plain(value: Any) -> Any:
        if hasattr(value, "tolist"):  # NumPy's arrays and numbers
            return value.tolist()
        return list(value) if isinstance(value, range) else str(value)

    text = yaml.safe_dump(json.loads(json.dumps(dict(given), default=plain)), sort_keys=False)
    return _read(parse_yaml(text, "the campaign"), Path("campaign"), overrides, True)


def _read(root: YamlNode, path: Path, overrides: Sequence[str], allow_plugins: bool) -> Config:
    for name, node in root.value.items() if isinstance(root.value, dict) else ():
        if name in SETTINGS and name not in _SECTIONS:
            raise node.error(f"{name} belongs under `defaults:` or `sweep:`, indented")
    sections = root.mapping((*_SECTIONS, *_SCALINGS))
    reader = SettingsReader(Origin(path.parent, allow_plugins))
    config = Config(path, path.stem, places=reader.places)
    for name, node in sections.items():
        if node.value is not None:
            _read_section(config, name, node, reader)
    _add_scaling(config, sections, reader)
    for name in config.sweep:
        if any(name in case for case in config.cases):
            raise sections["cases"].error(f"{name} is both swept and set in `cases`; keep one")
    firsts: dict[str, str] = {}
    for text in overrides:
        name, node = read_override(text, _OVERRIDES)
        if (first := firsts.setdefault(_REPLACES.get(name, name), text)) != text:
            raise InputError(
                f"--set {first:.60} and --set {text:.60} contradict each other",
                "give one, or sweep a key's values with KEY=A,B",
            )
        _override(config, name, node)
    _check_size(config)
    return config


def configure(
    config: Config,
    timeout: object = None,
    precision: object = None,
    budget: object = None,
    tags: object = None,
) -> Config:
    """Apply the options of the command line or of a caller, which win over the file's."""

    def read(flag: str, given: object, reader: values.Reader[values.T]) -> values.T | None:
        try:
            return None if given in (None, (), {}) else reader(given)
        except ValueError as error:
            raise InputError(f"{flag}: it {error}") from None

    config.timeout_s = read("--timeout", timeout, seconds) or config.timeout_s
    config.goal.precision = read("--precision", precision, values.share) or config.goal.precision
    config.goal.budget_s = read("--budget", budget, seconds) or config.goal.budget_s
    config.tags = read("--tag", tags, values.tags) or {}
    return config


def _read_section(config: Config, name: str, node: YamlNode, reader: SettingsReader) -> None:
    if name == "name":
        config.name = node.read(name, _name) or config.name
    elif name == "defaults":
        config.defaults |= reader.settings(node)
    elif name == "launches":
        config.defaults.setdefault(name, reader.one(name, node))
    elif name == "cases":
        config.cases = [reader.settings(member) for member in node.members()] or [{}]
    elif name == "sweep":
        config.sweep = reader.axes(node)
    elif name == "exclude":
        if len(node.members()) > MOST_EXCLUSIONS:
            raise node.error(f"more than {MOST_EXCLUSIONS} exclusions; one can list several values")
        config.exclude = [rule for member in node.members() if (rule := reader.axes(member))]
    elif name == "timeout":
        config.timeout_s = node.read(name, seconds)
    elif name == "precision":
        config.goal.precision = node.read(name, values.share)
    elif name == "budget":
        config.goal.budget_s = node.read(name, seconds)
    elif name == "suite":
        config.suite = read_suite(node, reader)
    elif name == "tender":
        config.tender = node


def _add_scaling(config: Config, sections: dict[str, YamlNode], reader: SettingsReader) -> None:
    for name, kind in _SCALINGS.items():
        node = sections.get(name)
        if node is None or node.value is None:
            continue
        if config.scaling:
            raise node.error("a campaign scales either strongly or weakly; keep one")
        if any("ranks" in part for part in (config.sweep, *config.cases)):
            raise node.error(f"{name} lists the ranks; remove the other `ranks`")
        config.scaling = kind
        config.sweep["ranks"] = reader.many("ranks", node)


def _override(config: Config, name: str, node: YamlNode) -> None:
    if name == "name":
        config.name = node.read(name, _name) or config.name
        return
    if name in _SCALINGS:
        config.scaling, name = _SCALINGS[name], "ranks"
    reader = SettingsReader(Origin(Path(), trusted=True))  # it was typed, not read from a file
    given = reader.many(name, node)
    config.places |= reader.places
    if name == "tn":  # Steps would win over the end time that was asked for.
        config.defaults.pop("steps", None)
        config.sweep.pop("steps", None)
    config.sweep[name] = given
    if config.suite and (name in SIMULATION or config.scaling == "weak"):
        config.suite = None
        config.notes.append(f"{node.where} changes the suite: no score, and no expected norms")


def _check_size(config: Config) -> None:
    """Refuse from the count alone, before anything is expanded."""
    points = math.prod(len(axis) for name, axis in config.sweep.items() if name != "launches")
    swept = sum(count or 1 for count in config.sweep.get("launches", ()))
    launches = sum(swept or (config.defaults | case).get("launches") or 1 for case in config.cases)
    if points * launches > MOST_LAUNCHES:
        raise InputError(
            f"{config.path} makes {points * launches:,} launches, and the limit is "
            f"{MOST_LAUNCHES:,}; split it"
        )


def seconds(given: object) -> float:
    """A duration: 90, 90s, 10m, 2h."""
    match = re.fullmatch(r"([\d.e+]+) ?(s|m|min|h)?", values.text(given).strip().lower())
    if not match:
        raise ValueError(f"must be a time such as 90s, 10m or 2h, not {given!r:.60}")
    return values.positive(match[1]) * {"m": 60, "min": 60, "h": 3600}.get(match[2], 1)


def _name(given: object) -> str:
    name = values.text(given).strip()
    if "\n" in name or len(name) > 100:
        raise ValueError("must be one line of at most 100 characters")
    return name
