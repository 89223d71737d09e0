"""Readers for single values as people type them, in a flag or in YAML.

Each takes text or a native value, returns the one canonical form, and raises ValueError with
the end of a sentence that starts with the key's name.
"""

import ast
import itertools
import math
import re
import warnings
from collections.abc import Callable, Mapping
from numbers import Real
from os import PathLike, fspath
from typing import Any, TypeVar

from seisbench.errors import suggestion
from seisbench.text import printable

T = TypeVar("T")
Reader = Callable[[Any], T]

LONGEST_TEXT = 4096
LARGEST_INTEGER = 2**31 - 1  # Kernels count in C ints.
OPT_LEVELS = ("noop", "advanced", "advanced-fsg")
FIELD_NAMES = ("vp", "vs", "rho", "qp", "qs", "epsilon", "delta", "gamma", "theta", "phi")

_BYTE_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


def text(value: object) -> str:
    if isinstance(value, PathLike):
        value = fspath(value)
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError(f"must be text, not {_shown(value)}")
    result = str(value)
    if len(result) > LONGEST_TEXT or "\0" in result:
        raise ValueError(f"must be at most {LONGEST_TEXT} characters, none of them NUL")
    return result


def number(value: object) -> float:
    try:
        if isinstance(value, bool) or not isinstance(value, str | Real):
            raise ValueError
        result = float(value)
    except (ValueError, OverflowError):
        raise ValueError(f"must be a number, not {_shown(value)}") from None
    if not math.isfinite(result):
        raise ValueError(f"must be finite, not {_shown(value)}")
    return result


def positive(value: object) -> float:
    result = number(value)
    if result <= 0:
        raise ValueError(f"must be above 0, not {result:g}")
    return result


def not_negative(value: object) -> float:
    result = number(value)
    if result < 0:
        raise ValueError(f"must be 0 or more, not {result:g}")
    return result


def share(value: object) -> float:
    """From `2%` or `0.02`."""
    given = text(value).strip()
    try:
        result = number(given.removesuffix("%")) / (100 if given.endswith("%") else 1)
    except ValueError:
        result = 0
    if not 0 < result < 1:
        raise ValueError(f"must be a share under 100%, such as 2% or 0.02, not {given!r:.60}")
    return result


def word(value: object) -> str:
    """A name in lower case, with underscores for hyphens."""
    name = text(value).strip().lower().replace("-", "_")
    if not (name.isidentifier() and name.isascii()):
        raise ValueError(f"needs a name of letters, digits and underscores, not {_shown(value)}")
    return name


def integer(least: int) -> Reader[int]:
    def read(value: object) -> int:
        result = number(value)
        if not result.is_integer() or result < least:
            raise ValueError(f"must be a whole number of at least {least}, not {result:g}")
        if result > LARGEST_INTEGER:
            raise ValueError(f"must be at most {LARGEST_INTEGER}, not {result:g}")
        return int(result)

    return read


def switch(value: object) -> bool:
    spelling = str(value).strip().lower()
    if spelling in ("true", "yes", "on", "1"):
        return True
    if spelling in ("false", "no", "off", "0"):
        return False
    raise ValueError(f"must be true or false, not {_shown(value)}")


def on_or_none(value: object) -> bool | None:
    """A switch that is no part of a case while it is off."""
    return True if value is not None and switch(value) else None


def choice(*choices: str) -> Reader[str]:
    """A hyphen and an underscore are one."""
    spelt = {name.replace("-", "_"): name for name in choices}

    def read(value: object) -> str:
        given = str(value).strip().lower().replace("-", "_")
        if given == "false" and "off" in choices:  # YAML tools rewrite a bare `off` as false.
            return "off"
        if given not in spelt:
            raise ValueError(f"cannot be {_shown(value)}; {suggestion(given, choices)}")
        return spelt[given]

    return read


def some_of(*choices: str) -> Reader[tuple[str, ...]]:
    """From a list, or from text such as `p,vz`. They come in the order of `choices`."""

    def read(value: object) -> tuple[str, ...]:
        members = value if isinstance(value, list | tuple) else [value]
        words = (word for each in members for word in text(each).replace(",", " ").split())
        if not (given := set(map(choice(*choices), words))):
            raise ValueError(f"names nothing; give some of {', '.join(choices)}")
        return tuple(name for name in choices if name in given)

    return read


def items(value: object) -> list[Any]:
    """The members of a list, or of text such as `256 256`, `256x256` or `256,256`."""
    if isinstance(value, str):
        return list(filter(None, re.split(r"[\s,xX×]+", value.strip().strip("[]()"))))
    return list(value) if isinstance(value, list | tuple) else [value]


def per_axis(reader: Reader[T], *, or_one: bool = False) -> Reader[tuple[T, ...]]:
    def read(value: object) -> tuple[T, ...]:
        members = items(value)
        if len(members) not in ((1, 2, 3) if or_one else (2, 3)):
            raise ValueError(f"takes two or three values, one an axis, not {len(members)}")
        return tuple(reader(member) for member in members)

    return read


def map_point(value: object) -> tuple[float, ...]:
    if len(members := items(value)) != 2:
        raise ValueError(f"takes an easting and a northing, not {_shown(value)}")
    return tuple(map(number, members))


def moment(value: object) -> tuple[float, ...]:
    components = tuple(map(number, items(value)))
    if len(components) not in (3, 6):
        raise ValueError(
            f"takes xx zz xz in 2-D, or xx yy zz xy xz yz in 3-D, not {len(components)} values"
        )
    if not any(components):
        raise ValueError("is all zero, and would send out nothing")
    return components


def space_order(value: object) -> int:
    order = integer(1)(value)
    if order % 2 or order > 16:
        raise ValueError(f"must be even and from 2 to 16, not {order}")
    return order


def time_order(value: object) -> int:
    order = integer(1)(value)
    if order not in (2, 4):
        raise ValueError(f"must be 2 or 4, not {order}")
    return order


def problem(value: object) -> str:
    name = text(value).strip()
    if not name:
        raise ValueError("must name a problem, such as acoustic")
    return name if name.endswith(".py") else name.lower().replace("-", "_")


def receivers(value: object) -> int | str:
    """A count, `none`, or the name of a file of positions."""
    if value is False or str(value).strip().lower() in ("none", "0"):
        return "none"
    return count_or_file(value)


def count_or_file(value: object) -> int | str:
    try:
        number(value)
    except ValueError:
        return text(value)
    return integer(1)(value)


def shot_numbers(value: object) -> tuple[int, ...]:
    """In order and each once, from a list or from text such as `3,17`."""
    if not (numbers := {integer(1)(word) for each in items(value) for word in items(each)}):
        raise ValueError("names no shot; give numbers, such as 3,17")
    return tuple(sorted(numbers))


def paths(value: object) -> str | tuple[str, ...]:
    """One path is text, however it was given. Several are a tuple."""
    members = tuple(map(text, value if isinstance(value, list | tuple) else [value]))
    if not (members and all(members)):
        raise ValueError("names no file; give a path")
    return members[0] if len(members) == 1 else members


def mute_points(value: object) -> list[tuple[float, float]]:
    """Offsets and times, from `0:200,3000:2200` or from a list of pairs."""
    pairs = [p if isinstance(p, list | tuple) else text(p).split(":") for p in items(value)]
    if {len(pair) for pair in pairs} != {2}:
        raise ValueError(f"takes METRES:MS,..., such as 0:200,3000:2200, not {_shown(value)}")
    points = [(not_negative(offset), number(time)) for offset, time in pairs]
    if any(near >= far for (near, _), (far, _) in itertools.pairwise(points)):
        raise ValueError(
            f"needs offsets that rise from each point to the next, not {_shown(value)}"
        )
    return points


def mute(value: object) -> str:
    return ",".join(f"{offset:.12g}:{time:.12g}" for offset, time in mute_points(value))


def byte_count(value: object) -> int:
    """Bytes from `4GB` (decimal), `4GiB` (binary) or a plain number."""
    if match := re.fullmatch(r"([\d.e+]+?)\s*([kmgt]?)(i?)b?", text(value).strip().lower()):
        amount, prefix, binary = match.groups()
        size = positive(amount) * (1024 if binary else 1000) ** _BYTE_UNITS[prefix]
        if 1 <= size < 2**63:
            return int(size)
    raise ValueError(f"must be a size such as 4GB or 512MiB, not {_shown(value)}")


def block_shapes(value: object) -> tuple[tuple[int, ...], ...]:
    """One shape for all stages, or a list with one a stage."""
    if value and isinstance(value, list | tuple) and all(len(items(one)) > 1 for one in value):
        shapes = [items(member) for member in value]
    else:
        shapes = [items(value)]
    for shape in shapes:
        if len(shape) not in (2, 3, 4, 6):
            raise ValueError(
                f"takes two or three sizes a level, for one or two levels, not {len(shape)} sizes"
            )
    if len({len(shape) for shape in shapes}) > 1:
        raise ValueError("needs the same number of sizes for every stage")
    return tuple(tuple(integer(1)(size) for size in shape) for shape in shapes)


def model_files(value: object) -> dict[str, str]:
    """Files by field name, from a mapping or from `NAME=FILE` texts."""
    if bare := [name for name, path in _entries(value) if path is None]:
        raise ValueError(f"has no file for {bare[0]!r:.60}; put quotes round a value with commas")
    pairs = [(text(name), text(path)) for name, path in _entries(value)]
    if not pairs:
        raise ValueError("names no file; give NAME=FILE, such as vp=model.npy")
    files: dict[str, str] = {}
    for name, path in pairs:
        if not path:
            raise ValueError(f"takes NAME=FILE, such as vp=model.npy, not {name!r:.60}")
        field = word(name)  # A plug-in may have fields of its own, so planning checks the name.
        if field in files:
            raise ValueError(f"names {field} twice; give each field one file")
        files[field] = path
    return files


def schedule(value: object) -> dict[str, int | tuple[int, ...]]:
    """Whole numbers and block shapes by name, from a mapping or from `KEY=VALUE` texts."""
    pairs = _entries(value)
    if not pairs or not all(items(given) for _, given in pairs):
        raise ValueError("takes KEY=VALUE, such as prefetch_bytes=0 or forward0=16x8")
    fixed: dict[str, int | tuple[int, ...]] = {}
    for name, given in pairs:
        key, members = word(name), items(given)
        if key in fixed:
            raise ValueError(f"names {key} twice; give each key one value")
        try:
            fixed[key] = integer(0)(members[0]) if len(members) == 1 else block_shapes([members])[0]
        except ValueError as error:
            raise ValueError(f"{key} {error}") from None
    return dict(sorted(fixed.items()))


def tags(value: object) -> dict[str, str]:
    """Free labels by name, from a mapping or from `KEY=VALUE` texts."""
    labels: dict[str, str] = {}
    for key, given in _entries(value) or [("", "")]:
        name, label = text(key).strip(), "" if given is None else text(given).strip()
        if not (re.fullmatch(r"\w[\w.-]*", name) and label):
            raise ValueError(
                "takes KEY=VALUE, such as commit=4f2a9c1, with a key of letters, digits and "
                f"_ . -, not {f'{name}={label}'!r:.60}"
            )
        if name in labels:
            raise ValueError(f"names {name} twice; give each key one value")
        labels[name] = label
    return dict(sorted(labels.items()))


def _shown(value: object) -> str:
    """Short, and on one line even for an array."""
    return printable(f"{value!r:.60}")


def _entries(value: object) -> list[tuple[Any, Any]]:
    """The keys and values of a mapping, or of `KEY=VALUE` texts."""
    if isinstance(value, Mapping):
        return list(value.items())
    entries = value if isinstance(value, list | tuple) else [value]
    return [text(entry).partition("=")[::2] for entry in entries]


def split_opt(opt: str) -> tuple[str, dict[str, Any]]:
    """The level and options of `--opt`. The text is read as a literal and never evaluated."""
    literal: object = opt.strip()
    if opt.lstrip().startswith(("(", "[", "'", '"')):
        try:
            # Twice, to refuse what would not survive being stored: 1e999 is written as inf.
            with warnings.catch_warnings(action="ignore"):  # Python warns of an escape such as \d.
                literal = ast.literal_eval(repr(ast.literal_eval(opt.strip())))
        except (ValueError, TypeError, SyntaxError, OverflowError, RecursionError, MemoryError):
            literal = None
    parts: list[Any] = list(literal) if isinstance(literal, list | tuple) else [literal]
    options = parts.pop() if len(parts) == 2 and isinstance(parts[1], dict) else {}
    if len(parts) != 1 or not isinstance(parts[0], str) or {type(key) for key in options} - {str}:
        raise ValueError(
            "must be a level, or a literal such as \"('advanced', {'cire-rotate': True})\", "
            f"not {opt!r:.60}"
        )
    level = parts[0].lower()
    if level not in OPT_LEVELS:
        raise ValueError(f"cannot be {level!r:.60}; {suggestion(level, OPT_LEVELS)}")
    return level, options


def opt(value: object) -> str:
    level, options = split_opt(repr(value) if isinstance(value, list | tuple) else text(value))
    return repr((level, dict(sorted(options.items())))) if options else level
