"""The keys that a campaign can fix or sweep, and the norms that a suite expects of its cases."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from seisbench.analysis.standard_suite import wrong_norm
from seisbench.case import DEFAULTS, KEYS, key_spelling, values
from seisbench.errors import InputError, suggestion
from seisbench.record import Record
from seisbench.studies.campaign.case_file import PATH_KEYS, Origin
from seisbench.studies.campaign.yaml_file import YamlNode, parse_yaml, read_yaml

LAUNCH_DEFAULTS = {"ranks": 1, "ranks_per_node": None, "launches": 1, "weight": 1.0}
SETTINGS = (*KEYS, *LAUNCH_DEFAULTS)

Settings = dict[str, Any]
"""One value a key."""
Axes = dict[str, list[Any]]
"""Several values a key."""

_COMMAS_WITHIN = (
    *("mute", "record", "only_shots", "opt", "cflags", "program", "arch", "field", "schedule"),
    *PATH_KEYS,
)
_COUNTS = re.compile(r"\s*\d+\s*(,\s*\d+\s*)*")


class SettingsReader:
    """Reads values from nodes, and remembers where each was written."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.places: dict[tuple[str, str], str] = {}

    def one(self, name: str, node: YamlNode) -> Any:
        reader = values.positive if name == "weight" else values.integer(1)
        value = self.origin.read(name, node) if name in KEYS else node.read(name, reader)
        self.places.setdefault((name, repr(value)), node.where)
        return value

    def many(self, name: str, node: YamlNode) -> list[Any]:
        """The different values in a list. A lone value stands for a list of one."""
        if node.value == []:
            raise node.error(f"{name} has an empty list; give it a value or remove it")
        members = node.members() or [node]
        if isinstance(node.value, str) and _commas_part_values(name, node.value):
            members = [YamlNode(word.strip(), node.where) for word in node.value.split(",")]
        if _is_spaced(name) and name != "spacing" and _are_numbers(members):
            numbers = [str(member.value) for member in members]
            if len(numbers) > 1 and len(set(numbers)) == len(numbers):
                raise node.error(
                    f"{name} here takes a list of values, and each needs a number an axis; "
                    f"for one value write {'x'.join(numbers[:3])}"
                )
            members = [node]
        read = [self.one(name, member) for member in members]
        return list({repr(value): value for value in read}.values())

    def settings(self, node: YamlNode) -> Settings:
        return {name: self.one(name, entry) for name, entry in node.mapping(SETTINGS).items()}

    def axes(self, node: YamlNode) -> Axes:
        return {name: self.many(name, entry) for name, entry in node.mapping(SETTINGS).items()}


def read_override(text: str, also_known: tuple[str, ...]) -> tuple[str, YamlNode]:
    """The key of `--set KEY=VALUE` and its values."""
    where = f"--set {text:.60}"
    key, equals, value = (part.strip() for part in text.partition("="))
    name = key_spelling(key)
    if not (equals and value):
        raise InputError(f"{where}: write KEY=VALUE, as in --set space_order=4,8")
    if name not in SETTINGS + also_known:
        raise InputError(f"{where}: unknown key; {suggestion(name, SETTINGS + also_known)}")
    if not value.startswith(("[", "{")) and value != "null":
        return name, YamlNode(value, where)
    node = parse_yaml(value, where)
    is_one_value = _is_spaced(name) and _are_numbers(node.members())
    return name, YamlNode([node], where) if is_one_value else node


def matches(rule: Axes, settings: Mapping[str, Any]) -> bool:
    """Whether each key of `rule` has one of the rule's values; an unset key has its default."""
    return all(value_of(settings, name) in allowed for name, allowed in rule.items())


def value_of(settings: Mapping[str, Any], name: str) -> Any:
    value = settings.get(name)
    return DEFAULTS.get(name, LAUNCH_DEFAULTS.get(name)) if value is None else value


def _commas_part_values(name: str, text: str) -> bool:
    if name in ("shots", "receivers") and _COUNTS.fullmatch(text):
        return True
    if name == "tag":
        return all("=" in part for part in text.split(","))
    return not (_is_spaced(name) or name in _COMMAS_WITHIN)


def _is_spaced(name: str) -> bool:
    return name in KEYS and KEYS[name].spaced


def _are_numbers(nodes: list[YamlNode]) -> bool:
    return all(isinstance(node.value, str) and len(values.items(node.value)) == 1 for node in nodes)


@dataclass(frozen=True)
class Suite:
    version: int
    expected: list[tuple[Axes, dict[str, float]]]

    def norms_for(self, settings: Mapping[str, Any]) -> dict[str, float]:
        return next((norms for rule, norms in self.expected if matches(rule, settings)), {})


def read_suite(node: YamlNode, reader: SettingsReader) -> Suite:
    entries = node.mapping(("version", "norms"), required=("version",))
    version = entries["version"].read("version", values.integer(1)) or 1
    file = entries["norms"].read("norms", values.text) if "norms" in entries else None
    expected = []
    for member in read_yaml(reader.origin.folder / file).members() if file else []:
        entry = member.mapping(("case", "norms"), required=("case", "norms"))
        expected.append((reader.axes(entry["case"]), entry["norms"].read("norms", _norms) or {}))
    return Suite(version, expected)


def judge(record: Record, expected: Mapping[str, float]) -> Record:
    """The record of a suite's case, made invalid if a norm is not the expected one."""
    if record.status != "ok":
        return record
    if not expected:
        warning = "the suite has no expected norms for this case, so they were not checked"
        return record.model_copy(update={"warnings": [*record.warnings, warning]})
    verdict: dict[str, Any] = {"checked": [*record.checked, "the suite's expected norms"]}
    if reason := wrong_norm(record, expected):
        verdict |= {"status": "invalid", "reason": reason}
    return record.model_copy(update=verdict)


def _norms(given: object) -> dict[str, float]:
    if not isinstance(given, dict):
        raise ValueError("must give a number for each field, as in {u: 1.5}")
    return {name: values.number(norm) for name, norm in given.items()}
