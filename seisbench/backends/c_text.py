"""Printing C and loading it: what the back ends that write it have in common."""

import ctypes
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from seisbench.backends.lowered import title
from seisbench.backends.protocol import Code
from seisbench.case import real_of
from seisbench.compiler.arrays import WHOLE_AXIS, GridArray
from seisbench.compiler.expressions import Expressions
from seisbench.compiler.graph import StepGraph, Values
from seisbench.machine.cache import key_of
from seisbench.machine.toolchain import Toolchain, c_source, load_library
from seisbench.planning.axes import in_3d
from seisbench.planning.layout import Layout
from seisbench.planning.plan import Plan
from seisbench.runtime.domain import Domain
from seisbench.text import printable

C_TYPES = {"float32": "float", "float64": "double", "mixed": "float"}


def typedefs(dtype: str) -> str:
    """`real` is for arithmetic. Wavefields are stored as `wave`, and coefficients as `medium`."""
    stored = "typedef real wave, medium;"
    if dtype == "mixed":
        stored = "typedef unsigned short wave; /* the bits of a float16 */\ntypedef short medium;"
    return f"#define MIXED {int(dtype == 'mixed')}\ntypedef {C_TYPES[dtype]} real;\n{stored}\n"


def stored_as(array: GridArray, dtype: str) -> str:
    """Which of the `typedefs` an array has. It is `real` wherever that needs no conversion."""
    return {"float16": "wave", "int16": "medium"}.get(array.storage(dtype), "real")


def heading(plan: Plan, author: str, interface: Sequence[object]) -> str:
    """A text's first line names the case and the interface, so that a foreign edit is refused."""
    case = _inside_a_comment(f"{title(plan)} {author}")
    return f"/* {case}, interface {key_of(*interface)[:8]} */"


def preamble(plan: Plan, author: str, graph: StepGraph, arrays: Sequence[GridArray]) -> list[str]:
    interface = c_source("runtime", "c/port_tables.h", "c/run.h")
    names = [f"ARRAY_{array}" for array in arrays]
    return [
        heading(plan, author, (interface, names, [stage.name for stage in graph.stages])),
        "#define _POSIX_C_SOURCE 200809L",
        typedefs(plan.case.dtype),
        f"enum {{ {', '.join(names)} }};",
        interface,
    ]


def _inside_a_comment(text: str) -> str:
    """Text that is safe in a C comment.

    Line breaks are escaped, so that no backslash or trigraph can join a star to a slash.
    """
    return printable(text).replace("*/", "* /").replace("/*", "/ *")


def block(head: str, lines: Iterable[str]) -> Iterator[str]:
    yield f"{head} {{".lstrip()
    yield from (f"  {line}" for line in lines)
    yield "}"


def plus(number: int, unit: str = "") -> str:
    """` + 2*unit`, or nothing for 0."""
    if number == 0:
        return ""
    size = f"{abs(number)}*{unit}" if unit else str(abs(number))
    return f" {'-' if number < 0 else '+'} {size.removeprefix('1*')}"


def strides_of(array: GridArray, usual: tuple[str, str] = ("SX", "SY")) -> tuple[str, str]:
    """What the text calls an array's strides along x and y.

    A slab has its own only along the axes that come before one along which it is thin.
    """
    _, is_thin_in_y, is_thin_in_z = (span != WHOLE_AXIS for span in array.region)
    sx = f"{array}_sx" if is_thin_in_y or is_thin_in_z else usual[0]
    return sx, f"{array}_sy" if is_thin_in_z else usual[1]


def worth_naming(expressions: Expressions, values: Values) -> tuple[int, ...]:
    """The nodes that get a variable, operands first.

    Those are the ones used twice, and the new values, which must all be computed before any is
    stored.
    """
    roots = list(values.values())
    needed, uses = expressions.needed(roots), expressions.uses([*roots, *roots])
    return tuple(n for n in needed if uses[n] > 1 and expressions[n].op not in ("number", "scalar"))


@dataclass
class Arithmetic:
    """Prints nodes as scalar C. A back end says how a load is spelt."""

    expressions: Expressions
    dtype: str
    named: Sequence[int]

    def __post_init__(self) -> None:
        self._names = {number: f"t{place}" for place, number in enumerate(self.named)}
        self._suffix = "" if self.dtype == "float64" else "f"

    def definition(self, number: int, c_type: str) -> str:
        return f"const {c_type} {self._names[number]} = {self._spelt_out(number)};"

    def text(self, number: int) -> str:
        return self._names.get(number) or self._spelt_out(number)

    def load(self, number: int) -> str:
        raise NotImplementedError

    def call(self, number: int) -> str:
        node = self.expressions[number]
        function = "GREATER" if node.op == "max" else node.op + self._suffix
        return f"{function}({', '.join(map(self.text, node.operands))})"

    def quotient(self, above: int, below: int) -> str:
        return f"({self.text(above)} / {self.text(below)})"

    def _spelt_out(self, number: int) -> str:
        node = self.expressions[number]
        if node.op == "number":
            value = np.dtype(real_of(self.dtype)).type(node.value)
            return np.format_float_scientific(value, trim="0") + self._suffix
        if node.op == "scalar":
            return node.name
        if node.op == "load":
            return self.load(number)
        if node.op == "/":
            return self.quotient(*node.operands)
        if node.op in ("+", "-", "*"):
            return f"({self.text(node.operands[0])} {node.op} {self.text(node.operands[1])})"
        return self.call(number)


def layout_macros(layout: Layout) -> dict[str, int]:
    """The rank's points, the strides along x and y, and the halo."""
    values = (*in_3d(layout.shape, 1), *layout.kernel_strides[:2], layout.halo)
    return dict(zip(("NX", "NY", "NZ", "SX", "SY", "HALO"), values, strict=True))


class Libraries:
    """The libraries that one back end has loaded, so that returning to a schedule costs nothing."""

    def __init__(self, toolchain: Toolchain) -> None:
        self._toolchain = toolchain
        self._loaded: dict[tuple[object, ...], ctypes.CDLL] = {}

    def get(self, code: Code, macros: Mapping[str, int], domain: Domain) -> ctypes.CDLL:
        # Loading is collective, so every rank must miss when one does, whatever its own macros.
        key = (code.source, domain.world, domain.shape, domain.box, *macros.items())
        if key not in self._loaded:
            description = " ".join([code.heading, *(f"{name}={n}" for name, n in macros.items())])
            self._loaded[key] = load_library(
                domain.world, self._toolchain, code.source, macros, description
            )
        return self._loaded[key]
