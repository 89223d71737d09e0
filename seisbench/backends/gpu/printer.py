"""A kernel as text, in the terms of this folder's headers. It decides nothing."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import cast

from seisbench.backends.c_text import Arithmetic, block, plus, stored_as, strides_of, worth_naming
from seisbench.backends.gpu.kernels import Kernel
from seisbench.backends.gpu.streaming import NO_MARGIN, Computation, Margin, Plane, Queue, Stream
from seisbench.compiler.arrays import GridArray
from seisbench.compiler.expressions import HERE, Load
from seisbench.compiler.graph import Stage, Values
from seisbench.planning.axes import X, Y, Z


def print_kernel(kernel: Kernel, dtype: str) -> Iterator[str]:
    """One kernel's text, under a macro that selects it, since each is compiled alone."""
    written = kernel.stage.written
    stream = kernel.stream
    yield f"#ifdef WITH_{kernel.name}"
    yield f"#define THREAD_MARGIN {_margin(stream.threads if stream else NO_MARGIN)}"
    yield f"KERNEL {kernel.name}("
    for array in kernel.arrays:
        kind = stored_as(array, dtype)
        yield f"  GLOBAL {kind if array in written else f'const {kind}'} *__restrict {array},"
    yield from (f"  SLAB({array})," for array in kernel.slabs.values())
    yield from (f"  FACE({face.name})," for face in kernel.stage.after)
    yield from (f"  real {factor}," for factor in kernel.factors)
    body = ["FIND_TILE;", "const place me = column_of(THREAD, THREAD_MARGIN);"]
    others = (a for a in kernel.arrays if a.is_slab and a not in kernel.slabs.values())
    body += (f"SLAB_LIKE({array}, {kernel.slabs[array.region]});" for array in others)
    body += _marching(stream, dtype) if stream else _plain(kernel, dtype)
    yield from ("  GEOMETRY)", *block("", body))
    yield "#endif"


def _marching(stream: Stream, dtype: str) -> Iterator[str]:
    """The first loop only starts the loads that the first steps will wait for."""
    first = f"x0{plus(-stream.run_up)}"
    queues = {queue.array: queue for queue in (*stream.kept, *stream.loaded)}
    yield from _declare_landings(stream, dtype)
    yield from _declare_planes(stream)
    yield f"position i = corner + ({first} - AHEAD) * sx + me.y * sy + me.z;"
    yield from block(
        f"NOT_UNROLLED for (int x = {first} - AHEAD; x < {first}; x++, i += sx)",
        _fetch(stream, queues, dtype),
    )
    yield from _load_steady_profiles(stream)
    for queue in stream.kept:
        yield f"QUEUE(cell, q_{queue.array}, {queue.length});"
    for queue in stream.loaded:
        yield from _start_queue(queue, -stream.run_up, dtype)
    yield from block(
        f"NOT_UNROLLED for (int x = {first}; x < x1; x++, i += sx)", _step(stream, queues, dtype)
    )


def _step(stream: Stream, queues: dict[GridArray, Queue], dtype: str) -> Iterator[str]:
    yield from (f"ADVANCE(q_{array});" for array in queues)
    yield "AWAIT_LOADS;"
    yield from (f"NEWEST(q_{q.array}) = LANDED(q_{q.array}, 0);" for q in stream.loaded)
    for plane in stream.planes:
        name, entry = _name(plane), plane.dx - queues[plane.array].planes.low
        own = _unpacked(plane.array, f"q_{plane.array}[{entry}]", dtype)
        yield f"if ({_near(plane.margin)}) SHARE({name}, spot, {own});"
        if plane.has_fringe:
            beyond = _unpacked(plane.array, f"LANDED(f_{name}, n)", dtype)
            yield f"EACH_CELL_OF(f_{name}) SHARE({name}, f_{name}_spot[n], {beyond});"
    yield from _fetch(stream, queues, dtype)
    if stream.planes:
        yield "BARRIER();"
    for computation in stream.computations:
        yield from _compute(stream, computation, queues, dtype)
    if stream.planes:
        yield "LEAVE_PLANES;"


def _declare_landings(stream: Stream, dtype: str) -> Iterator[str]:
    rooms = [(q.array, f"q_{q.array}", "THREADS") for q in stream.loaded]
    rooms += (
        (p.array, f"f_{_name(p)}", f"CELLS_ROUND({_margin(p.margin)})") for p in stream.fringes
    )
    if rooms:
        yield "typedef struct {"
        yield from (f"  ROOM_FOR({_cell_type(a, dtype)}, {name}, {n});" for a, name, n in rooms)
        yield "} landing;"
    yield "LANDINGS;" if rooms else "NO_LANDINGS;"


def _declare_planes(stream: Stream) -> Iterator[str]:
    rows = 0
    for number, plane in enumerate(stream.planes):
        yield f"enum {{ {_name(plane)} = {number} * TILE_Y + {rows + plane.margin.rows_before} }};"
        rows += plane.margin.rows_before + plane.margin.rows_after
    if stream.planes:
        widest = stream.widest
        yield f"PLANES({len(stream.planes)} * TILE_Y + {rows}, {widest.before}, {widest.after});"
        yield "const int spot = SPOT(me);"
    for plane in stream.fringes:
        yield f"FRINGE(f_{_name(plane)}, {_strides(plane.array)[Y]}, {_margin(plane.margin)})"


def _load_steady_profiles(stream: Stream) -> Iterator[str]:
    margins: dict[Load, list[Margin]] = defaultdict(list)
    for each in stream.computations:
        for load in stream.stage.expressions.loads(each.statement.values.values()):
            if load.array.axis in (Y, Z):
                margins[load].append(each.margin)
    for load, wanted in margins.items():
        name, near = _steady_name(load), _near(Margin.round_all(wanted))
        if load.array.axis == Y:
            yield f"const real {name} = {near} ? {_in_profile(load)} : 0;"
        else:
            yield f"cell {name} = zero_cell();"
            yield f"if ({near}) EACH_LANE {name}[lane] = {_in_profile(load)};"


def _start_queue(queue: Queue, first: int, dtype: str) -> Iterator[str]:
    """Declare a queue, and load what the first step would find had the march started earlier."""
    name, (low, high) = f"q_{queue.array}", queue.planes
    if queue.array.axis == X:
        yield f"real {name}[{queue.length}] = {{0}};"
    else:
        yield f"QUEUE({_cell_type(queue.array, dtype)}, {name}, {queue.length});"
    for dx in range(low, high):
        if first + dx >= queue.needed.low:
            address = _address(queue.array, dx, dtype, x=f"x0{plus(first)}")
            yield f"if ({_near(queue.margin)}) {name}[{dx - low + 1}] = LOAD({address});"


def _fetch(stream: Stream, queues: dict[GridArray, Queue], dtype: str) -> Iterator[str]:
    """All of a plane's loads are on their way before anything waits for one."""
    loads: dict[str, list[str]] = defaultdict(list)
    for queue in stream.loaded:
        array, dx = queue.array, queue.planes.high
        load = "LOAD_ONCE" if queue.is_read_once else "LOAD"
        loads[f"{_is_needed(queue, dx, 'AHEAD')} && {_near(queue.margin)}"].append(
            f"FETCH(q_{array}, 0, {load}, {_address(array, dx, dtype, 'AHEAD')});"
        )
    for plane in stream.fringes:
        fringe = f"f_{_name(plane)}"
        address = _address(plane.array, plane.dx, dtype, "AHEAD", f" + {fringe}_offset[n]")
        loads[_is_needed(queues[plane.array], plane.dx, "AHEAD")].append(
            f"EACH_CELL_OF({fringe}) FETCH({fringe}, n, LOAD, {address});"
        )
    for queue in stream.loaded:
        if queue.array.axis is None:
            is_needed = _is_needed(queue, queue.planes.high, "EARLY")
            loads[f"PREFETCH && {is_needed} && {_near(NO_MARGIN)}"].append(
                f"PREFETCH_ROW({_address(queue.array, queue.planes.high, dtype, 'EARLY')});"
            )
    for condition, lines in loads.items():
        yield from block(f"if ({condition})", lines)
    if stream.loaded:
        yield "SEND_LOADS;"


def _compute(
    stream: Stream, computation: Computation, queues: dict[GridArray, Queue], dtype: str
) -> Iterator[str]:
    statement, expressions = computation.statement, stream.stage.expressions
    named = worth_naming(expressions, statement.values)
    point = _Streamed(expressions, dtype, named, queues, computation.lead)
    if statement is stream.stage.update:
        faces = (line for face in stream.stage.after for line in _face(face, stream, point))
        update = _update(point, statement.values, faces)
        yield from block(f"if (x >= x0 && {_near(NO_MARGIN)})", update)
        return
    lines = [point.definition(number, "real") for number in named]
    lines += [f"NEWEST(q_{a})[lane] = {point.text(root)};" for a, root in statement.values.items()]
    yield from block(f"if ({_near(computation.margin)}) EACH_LANE", lines)


def _update(point: Arithmetic, values: Values, faces: Iterable[str] = ()) -> Iterator[str]:
    yield f"cell {', '.join(f'new_{array}' for array in values)};"
    lines = [point.definition(number, "real") for number in point.named]
    lines += [f"new_{array}[lane] = {point.text(root)};" for array, root in values.items()]
    yield from block("EACH_LANE", lines)
    yield from faces
    yield from (_store(array, "inside", point.dtype) for array in values)


def _face(face: Stage, stream: Stream, update: "_Streamed") -> Iterator[str]:
    """It changes the update's new values before they are stored, and stores its others itself."""
    expressions, values, whole = face.expressions, face.update.values, stream.stage
    at_hand = set(expressions.loads(whole.update.values.values()))
    at_hand -= {Load(array, HERE) for array in whole.written}
    named = worth_naming(expressions, values)
    point = _OnAFace(expressions, update.dtype, named, update, at_hand, whole.update.values)
    own = [array for array in values if array not in whole.update.values]
    lanes = [point.definition(number, "real") for number in named]
    for array, root in values.items():
        only_there = "" if array in own else "if (IS_LANE_OF(on_face)) "
        lanes.append(f"{only_there}new_{array}[lane] = {point.text(root)};")
    lines = [*(f"cell new_{array};" for array in own), *_prefetch_slabs(face, update.dtype)]
    lines += block("EACH_LANE", lanes)
    lines += (_store(array, "on_face", update.dtype) for array in own)
    yield from block(f"ON_FACE_{'XYZ'[cast(int, face.face_axis)]}({face.name})", lines)


def _prefetch_slabs(face: Stage, dtype: str) -> Iterator[str]:
    """A face's own arrays have no landings, so they are at least brought into the cache."""
    end = f"{face.name}_hi" if face.face_axis == X else "x1"
    slabs = sorted((array for array in face.arrays if array.is_slab), key=str)
    lines = [f"PREFETCH_LINE({_address(array, 0, dtype, 'EARLY')});" for array in slabs]
    if lines:
        yield from block(f"if (x + EARLY < {end})", lines)


def _plain(kernel: Kernel, dtype: str) -> Iterator[str]:
    expressions, values = kernel.stage.expressions, kernel.stage.update.values
    named = worth_naming(expressions, values)
    update = _update(_InMemory(expressions, dtype, named), values)
    yield "long i = corner + x0 * plane + me.y * sy + me.z;"
    yield from block(f"if ({_near(NO_MARGIN)}) for (int x = x0; x < x1; x++, i += sx)", update)


class _OnADevice(Arithmetic):
    def call(self, number: int) -> str:
        node = self.expressions[number]
        function = "GREATER" if node.op == "max" else node.op  # overloaded, in all three
        return f"{function}({', '.join(map(self.text, node.operands))})"

    def quotient(self, above: int, below: int) -> str:
        top = self.expressions[above]
        if top.op == "number" and top.value == 1:
            return f"RECIPROCAL({self.text(below)})"
        return super().quotient(above, below)

    def load(self, number: int) -> str:
        (load,) = self.expressions.loads([number])
        return self.value_of(load)

    def value_of(self, load: Load) -> str:
        raise NotImplementedError


@dataclass
class _Streamed(_OnADevice):
    queues: dict[GridArray, Queue]
    lead: int

    def value_of(self, load: Load) -> str:
        array, (dx, dy, dz) = load
        if array.axis in (Y, Z):
            return _steady_name(load) + ("[lane]" if array.axis == Z else "")
        if dy or dz:
            return f"BESIDE({_name_at(array, self.lead + dx)}, {dy}, {dz})"
        entry = self.lead + dx - self.queues[array].planes.low
        if (kind := stored_as(array, self.dtype)) != "real":
            return f"{kind}_in(q_{array}[{entry}], lane)"
        return f"q_{array}[{entry}]" + ("[lane]" if array.axis is None else "")


class _InMemory(_OnADevice):
    def value_of(self, load: Load) -> str:
        array, (dx, dy, dz) = load
        if array.axis is not None:
            return _in_profile(load)
        plane, rows = _index(array, dx), plus(dy, _strides(array)[Y])
        if (kind := stored_as(array, self.dtype)) != "real":
            return f"IN_MEMORY({kind}, {array}, {plane}{rows}, lane{plus(dz)})"
        return f"{array}[{plane} + lane{rows}{plus(dz)}]"


@dataclass
class _OnAFace(_InMemory):
    """What only a face needs is read where it lies, so that it takes no registers elsewhere."""

    update: _Streamed
    at_hand: Collection[Load]
    in_registers: Collection[GridArray]

    def value_of(self, load: Load) -> str:
        if load.array in self.in_registers:
            return f"new_{load.array}[lane]"
        return self.update.value_of(load) if load in self.at_hand else super().value_of(load)


def _strides(array: GridArray) -> tuple[str, str]:
    return strides_of(array, usual=("sx", "sy"))


def _index(array: GridArray, dx: int = 0, x: str = "x") -> str:
    """The index of the thread's cell, `dx` planes on from plane `x`, where `i` points."""
    return (f"IN_SLAB({array}, {x})" if array.is_slab else "i") + plus(dx, _strides(array)[X])


def _address(
    array: GridArray, dx: int, dtype: str, ahead: str = "", aside: str = "", x: str = "x"
) -> str:
    """Of the thread's cell. `ahead` names a macro of further planes, and `aside` adds an offset."""
    if array.axis == X:
        return f"{array} + profile_origin + {x}{plus(dx)}{ahead and f' + {ahead}'}"
    index = _index(array, dx, x) + (ahead and f" + {ahead} * {_strides(array)[X]}") + aside
    return f"CELL_AT({_cell_type(array, dtype)}, {array}, {index})"


def _cell_type(array: GridArray, dtype: str) -> str:
    if array.axis == X:
        return "real"
    return "cell" if stored_as(array, dtype) == "real" else "packed"


def _unpacked(array: GridArray, cell: str, dtype: str) -> str:
    kind = stored_as(array, dtype)
    return cell if kind == "real" else f"unpack_{kind}({cell})"


def _store(array: GridArray, part: str, dtype: str) -> str:
    return f"store_{stored_as(array, dtype)}({array} + {_index(array)}, new_{array}, me, {part});"


def _in_profile(load: Load) -> str:
    axis = load.array.axis
    assert axis is not None
    index = ("x", "y0 + me.y", "z0 + me.z + lane")[axis]
    return f"{load.array}[profile_origin + {index}{plus(load.offset[axis])}]"


def _is_needed(queue: Queue, dx: int, ahead: str) -> str:
    """Nothing is read beyond the planes that the stage needs, which is as deep as the halo."""
    plane, (low, high) = f"x + {ahead}{plus(dx)}", queue.needed
    return f"{plane} >= x0{plus(low)} && {plane} < x1{plus(high)}"


def _near(margin: Margin) -> str:
    return f"NEAR({_margin(margin)})"


def _margin(margin: Margin) -> str:
    return "NO_MARGIN" if margin == NO_MARGIN else ", ".join(str(int(size)) for size in margin)


def _name(plane: Plane) -> str:
    return _name_at(plane.array, plane.dx)


def _steady_name(load: Load) -> str:
    return _name_at(load.array, sum(load.offset))


def _name_at(array: GridArray, offset: int) -> str:
    return f"{array}_at_{offset}".replace("-", "m")
