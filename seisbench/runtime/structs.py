"""The structs of `c/`, as ctypes has them."""

from ctypes import Structure, addressof, c_double, c_int, c_long, c_void_p
from typing import Any

import numpy as np


def _fields(kind: Any, *names: str) -> tuple[tuple[str, Any], ...]:
    return tuple((name, kind) for name in names)


class CBox(Structure):
    _fields_ = _fields(c_int * 3, "lo", "hi")


class CRun(Structure):
    _fields_ = (
        *_fields(c_void_p, "array", "block", "poll", "in_flight"),
        *_fields(c_double, "dt", "f0"),
        ("factor", c_void_p),
        ("origin", c_long),
        ("slab", c_void_p),
        *_fields(c_int * 3, "grid", "first"),
        ("patches", c_int * 2),
        ("pass_", c_long),
        ("phase", c_int),
    )


SPARE_WEIGHTS = 16
POINT = np.dtype([("column", "i4"), ("corner", "i4", 3), ("count", "i2", 3)], align=True)


class CSpread(Structure):
    _fields_ = (
        *_fields(c_long, "origin", "sx", "sy"),
        *_fields(c_int, "y", "z", "stride"),
        *_fields(c_int * 2, "lo", "hi", "before", "after", "start", "stop"),
        *_fields(c_int, "bottom", "is_level"),
    )


class CPort(Structure):
    _fields_ = (
        *_fields(c_long, "points", "step_bytes", "columns", "lanes"),
        *_fields(c_void_p, "trace", "spread_there", "point", "first", "weight", "scale"),
        ("spread", CSpread),
    )


class CPiece(Structure):
    _fields_ = (
        ("array", c_long),
        ("size", c_long * 3),
        ("stride", c_long * 2),
        *_fields(c_long, "start", "packed"),
    )


PRIMITIVES = (
    "sample",
    "inject",
    "sample_box",
    "inject_box",
    "move_piece",
    "copy_to_host",
    "copy_to_device",
)


class CPrimitives(Structure):
    _fields_ = _fields(c_void_p, *PRIMITIVES)


class CMessage(Structure):
    _fields_ = (
        ("piece", c_void_p),
        *_fields(c_long, "pieces", "values", "bytes"),
        *_fields(c_void_p, "packed", "staged"),
        *_fields(c_int, "peer", "tag"),
    )


class CRound(Structure):
    _fields_ = (
        *_fields(c_void_p, "message", "request", "status", "comm"),
        *_fields(c_int, "receives", "sends"),
        ("times", c_long),
        *_fields(c_double, "to_host_s", "to_device_s"),
    )


class CStage(Structure):
    _fields_ = (("update", c_void_p), ("block", c_int * 6), ("timer", c_int))


class CAction(Structure):
    _fields_ = (
        *_fields(c_int, "kind", "array", "other"),
        ("box", CBox),
        *_fields(c_void_p, "port", "stage", "round"),
    )


class CLoop(Structure):
    _fields_ = (
        ("action", c_void_p),
        *_fields(c_int, "actions", "backwards"),
        ("between", c_void_p),
    )


class CState(Structure):
    _fields_ = (
        ("run", CRun),
        ("primitives", CPrimitives),
        *_fields(c_void_p, "timer", "history"),
        *_fields(c_int, "every", "memos", "arrays", "timers"),
    )


class CPhase(Structure):
    _fields_ = (
        ("action", CAction),
        ("step", c_int),
        ("trails", c_int),
        *_fields(c_int * 2, "lag", "lead"),
        ("array", c_void_p),
    )


class CCuts(Structure):
    _fields_ = _fields(c_void_p, "edge", "first")


class CTile(Structure):
    _fields_ = (
        ("exchange", CLoop),
        ("phase", c_void_p),
        *_fields(c_int, "phases", "steps", "backwards"),
        ("overrun", c_int * 2),
        ("cuts", CCuts * 2),
    )


def c_array(kind: Any, values: list[Any]) -> Any:
    return (kind * len(values))(*values)


class Holder:
    """Gives the address of a ctypes object, and keeps the object for as long as it lives itself."""

    def __init__(self) -> None:
        self._held: list[Any] = []

    def __call__(self, memory: Any) -> int:
        self._held.append(memory)
        return addressof(memory)
