"""Reading YAML within limits, keeping the line of every value.

Scalars stay text, because each key's own reader knows best what `off`, `1e3` or `010` means.
No tag is ever constructed, so a file cannot name a Python object.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import yaml

from seisbench.case import key_spelling
from seisbench.case.values import Reader, T
from seisbench.errors import InputError, suggestion
from seisbench.text import printable

MOST_BYTES = 1_000_000
MOST_DEPTH = 20
MOST_VALUES = 200_000

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULLS = ("", "~", "null", "Null", "NULL")
_PLAIN_TYPES = ("str", "int", "float", "bool", "seq", "map")
_PLAIN_TAGS = {"!", *(f"tag:yaml.org,2002:{name}" for name in _PLAIN_TYPES)}
_MERGE = "<<"


@dataclass(frozen=True)
class YamlNode:
    """A value and where it was written. Keys of a mapping are in lower case, with underscores."""

    value: "str | list[YamlNode] | dict[str, YamlNode] | None"
    where: str
    key: str = ""
    """The key as it was spelt, for a value in a mapping."""

    def error(self, message: object) -> InputError:
        return InputError(f"{self.where}: {message}")

    def plain(self) -> Any:
        if isinstance(self.value, list):
            return [member.plain() for member in self.value]
        if isinstance(self.value, dict):
            return {member.key: member.plain() for member in self.value.values()}
        return self.value

    def read(self, name: str, reader: Reader[T]) -> T | None:
        """The value as `reader` takes it, or None where it is left empty."""
        try:
            return None if self.value is None else reader(self.plain())
        except ValueError as error:
            raise self.error(f"{name} {error}") from None

    def members(self) -> "list[YamlNode]":
        """The members of a list; a lone value stands for a list of one."""
        if isinstance(self.value, list):
            return self.value
        return [] if self.value is None else [self]

    def mapping(
        self, known: Collection[str], required: Collection[str] = ()
    ) -> "dict[str, YamlNode]":
        """The entries of a mapping whose keys must be among `known`."""
        entries = {} if self.value is None else self.value
        if not isinstance(entries, dict):
            raise self.error(f"expected lines of `key: value`, not {self.plain()!r:.60}")
        for name, member in entries.items():
            if name not in known:
                remedy = suggestion(name[:60], known)
                raise member.error(f"unknown key {member.key!r:.60}; {remedy}")
        for name in required:
            if name not in entries or entries[name].value is None:
                raise self.error(f"{name} is missing; add it")
        return entries


def read_yaml(path: Path) -> YamlNode:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {printable(str(path)):.300}: {error.strerror}") from None
    if len(content) > MOST_BYTES:
        raise InputError(f"{path} is larger than the {MOST_BYTES:,} bytes that a config may have")
    return parse_yaml(content.decode(json.detect_encoding(content), "replace"), str(path))


def parse_yaml(text: str, origin: str) -> YamlNode:
    try:
        documents = _Composer(_with_plain_spaces(text, origin), origin).documents()
    except yaml.MarkedYAMLError as error:
        start, line = error.context_mark, error.problem_mark.line + 1 if error.problem_mark else 1
        context = f" ({error.context} from line {start.line + 1})" if start else ""
        raise InputError(
            f"{origin}, line {line}: bad YAML: {error.problem}{context}",
            "check the quotes, brackets and indentation",
        ) from None
    except (yaml.YAMLError, UnicodeError):
        raise InputError(f"{origin} is not a text file", "save it as YAML in UTF-8") from None
    filled = [document for document in documents if document.value is not None]
    if len(filled) > 1:
        raise filled[1].error("a second YAML document starts here; keep one a file")
    return filled[0] if filled else YamlNode(None, origin)


def _with_plain_spaces(text: str, origin: str) -> str:
    """Editors indent with tabs, and web pages with no-break spaces. YAML allows neither."""
    lines = re.split(r"\r\n|\r|\n", text.replace("\N{NO-BREAK SPACE}", " ").rstrip("\x1a"))
    first_indent = ""
    for number, line in enumerate(lines, 1):
        body = line.lstrip(" \t")
        indent = line.removesuffix(body)
        if indent and body and not body.startswith("#"):
            first_indent = first_indent or indent[0]
            # Spaces after tabs only align the keys of a list member.
            if indent[0] != first_indent or " \t" in indent:
                raise InputError(
                    f"{origin}, line {number}: tabs and spaces are both used to indent; use spaces"
                )
        lines[number - 1] = indent.replace("\t", "  ") + body.replace("\t", " ")
    return "\n".join(lines)


class _Composer:
    """Builds nodes from the parser's events.

    PyYAML's own composer has no limits, and refuses an anchor that is defined again.
    """

    def __init__(self, text: str, origin: str) -> None:
        self._events: Iterator[Any] = yaml.parse(text, _LOADER)
        self._origin, self._values, self._deepest = origin, 0, 0
        self._anchors: dict[str, tuple[YamlNode, int, int]] = {}
        """Each anchor's node, with how many values and how many levels it stands for."""

    def documents(self) -> list[YamlNode]:
        return [self._node(event, 0) for event in self._events if isinstance(event, yaml.NodeEvent)]

    def _node(self, event: Any, depth: int) -> YamlNode:
        where = f"{self._origin}, line {event.start_mark.line + 1}"
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise InputError(f"{where}: *{event.anchor:.60} has no anchor that ends before it")
            node, values, levels = self._anchors[event.anchor]
            self._count(where, values, depth + levels)
            return node
        values_before, deepest_before, self._deepest = self._values, self._deepest, depth
        # Long text weighs more, or aliases could repeat it into gigabytes.
        self._count(where, 1 + len(getattr(event, "value", "")) // 100, depth)
        node = YamlNode(self._value(event, where, depth), where)
        if event.anchor:
            self._anchors[event.anchor] = node, self._values - values_before, self._deepest - depth
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _value(self, event: Any, where: str, depth: int) -> Any:
        if event.tag and event.tag not in _PLAIN_TAGS:
            tag = printable(event.tag)
            raise InputError(f"{where}: the tag {tag:.60} is not allowed", "use plain values")
        if isinstance(event, yaml.ScalarEvent):
            if "\N{REPLACEMENT CHARACTER}" in event.value:  # In a comment, it does no harm.
                raise InputError(f"{where}: not UTF-8 text", "save it as UTF-8")
            return None if not event.style and event.value in _NULLS else event.value
        inside = takewhile(lambda each: isinstance(each, yaml.NodeEvent), self._events)
        members = [self._node(each, depth + 1) for each in inside]
        if isinstance(event, yaml.SequenceStartEvent):
            return members
        return _entries(zip(members[::2], members[1::2], strict=True))

    def _count(self, where: str, values: int, depth: int) -> None:
        self._values, self._deepest = self._values + values, max(self._deepest, depth)
        if depth > MOST_DEPTH:
            raise InputError(f"{where}: nested more than {MOST_DEPTH} levels deep")
        if self._values > MOST_VALUES:
            raise InputError(f"{where}: more than {MOST_VALUES:,} values, aliases expanded")


def _entries(pairs: Iterable[tuple[YamlNode, YamlNode]]) -> dict[str, YamlNode]:
    merged: list[dict[str, YamlNode]] = []
    entries: dict[str, YamlNode] = {}
    for key, node in pairs:
        if not isinstance(key.value, str):
            raise key.error("a key must be a word")
        if key.value == _MERGE:
            for source in node.members():
                if not isinstance(source.value, dict):
                    raise key.error(f"{_MERGE} merges only mappings")
                merged.append(source.value)
            continue
        name = key_spelling(key.value)
        if name in entries:
            first = entries[name].where.rpartition(", ")[2]
            raise key.error(
                f"{printable(key.value):.60} is given twice (first on {first}); keep one"
            )
        entries[name] = YamlNode(node.value, key.where, key.value)
    return {name: node for part in (*reversed(merged), entries) for name, node in part.items()}
