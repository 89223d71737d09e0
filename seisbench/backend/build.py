"""From a plan to a program and its library, through the cache."""

import ctypes
import hashlib
from functools import cache as once
from importlib import metadata
from pathlib import Path

import seisbench
from seisbench.backend.device.kernel import TiledLibrary
from seisbench.backend.devito_settings import import_devito
from seisbench.backend.program import Program, Request
from seisbench.backend.runtime import Runtime
from seisbench.errors import InputError, SeisbenchError
from seisbench.physics.registry import BUILT_IN
from seisbench.planning.layout import Layout
from seisbench.planning.plan import Plan
from seisbench.planning.tiles import Tile, tiles, whole_tile
from seisbench.runtime import cache
from seisbench.runtime.toolchain import load_library


def program_for(plan: Plan) -> Program:
    """A hit spares even the import of Devito. A plug-in's code is unknown, so it never hits."""
    request = Request.of(plan)
    if plan.case.problem not in BUILT_IN:
        return _lower_plugin(plan, request)
    key = cache.key_of(request, generator_version())
    entry = cache.get("source", key)
    if entry is None:
        payload = _lower(plan, request).model_dump_json().encode()
        entry = cache.put("source", key, payload, str(request))
    return Program.model_validate_json(entry.payload)


def library_for(plan: Plan, source: str, layout: Layout, runtime: Runtime) -> ctypes.CDLL:
    """Specialised to this rank's arrays."""
    if runtime.gpu:
        first = whole_tile(
            (plan.case.block_shape or tiles(plan.setting.ndim))[0], plan.setting.ndim
        )
        return TiledLibrary(
            lambda tile: _load(plan, source, device_macros(layout, tile), runtime), first
        )
    sizes = {}
    if not plan.devito_loops:
        strides = (layout.strides[0], sum(layout.strides[1:-1]))
        sizes = {"NZ": layout.shape[-1], "SX": strides[0], "SY": strides[1], "HALO": layout.halo}
    return _load(plan, source, sizes, runtime)


def device_macros(layout: Layout, tile: Tile) -> dict[str, int]:
    """A 2-D grid is one point wide in y."""
    own, allocated, tile = (
        sizes if len(sizes) == 3 else (sizes[0], 1, sizes[1])
        for sizes in (layout.shape, layout.allocated, tile)
    )
    names = ("NX", "NY", "NZ", "ROWS", "ROW", "TILE_X", "TILE_Y", "TILE_Z")
    return dict(zip(names, (*own, *allocated[1:], *tile), strict=True))


def _load(plan: Plan, source: str, sizes: dict[str, int], runtime: Runtime) -> ctypes.CDLL:
    description = " ".join([str(Request.of(plan)), *(f"{k}={v}" for k, v in sizes.items())])
    return load_library(runtime.world, runtime.toolchain, source, sizes, description)


@once
def generator_version() -> str:
    """Of all the code that has a say in the C."""
    package = Path(seisbench.__file__).parent
    patterns = ("physics/*.py", "backend/program.py", "backend/lowering/*.py", "backend/c/*")
    digest = hashlib.sha256(metadata.version("devito").encode())
    for path in sorted(path for pattern in patterns for path in package.glob(pattern)):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _lower(plan: Plan, request: Request) -> Program:
    import_devito()
    from seisbench.backend.lowering.lower import lower

    return lower(plan.equation, request)


def _lower_plugin(plan: Plan, request: Request) -> Program:
    try:
        return _lower(plan, request)
    except SeisbenchError:
        raise
    except Exception as error:
        raise InputError(f"the plug-in {plan.case.problem} fails to lower: {error!r}") from error
