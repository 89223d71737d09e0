"""A case's model, and the grid that it is computed on: its own, or one that it is averaged onto."""

import re
from collections.abc import Mapping

from numpy.typing import ArrayLike

from seisbench.case import DEFAULT_SHAPE, Case
from seisbench.earth.acquisition import extent_of
from seisbench.earth.file_axes import DEFAULT_SPACING
from seisbench.earth.file_model import FileModel, open_model
from seisbench.earth.marine import MarineModel
from seisbench.earth.model import Model
from seisbench.earth.presets import LayeredModel, RandomModel
from seisbench.earth.resampled_model import ResampledModel, covering_shape
from seisbench.errors import InputError
from seisbench.physics.equation import WaveEquation
from seisbench.physics.registry import own_rules
from seisbench.planning.decomposition import Shape
from seisbench.text import value_text

_SHAPE_FLAG = re.compile(r" -d\b")


def own_model(case: Case, kind: type[WaveEquation], arrays: Mapping[str, ArrayLike]) -> Model:
    """On its own grid. `arrays` take the place of the case's fields."""
    if not case.model_spacing:
        if case.model_shape:
            raise InputError("--model-shape is for another grid", "give --model-spacing too")
        return _opened(case, kind, arrays, case.shape)
    if case.shape and not case.model_shape:
        raise InputError("with --model-spacing, -d is not the model's shape", "give --model-shape")
    try:
        return _opened(case, kind, arrays, case.model_shape)
    except InputError as error:
        if not _SHAPE_FLAG.search(str(error)):
            raise
        raise InputError(_SHAPE_FLAG.sub(" --model-shape", str(error))) from error


def on_its_grid(case: Case, own: Model) -> tuple[Case, Model]:
    """The case with its grid's shape and spacing filled in, and the model on that grid."""
    ndim = len(own.shape)
    if not case.model_spacing:
        spacing = _per_axis(case.spacing, ndim)
        if isinstance(own, FileModel) and not case.spacing:
            spacing = own.spacing()
        return case.replace(shape=own.shape, spacing=spacing), own
    own_spacing = _per_axis(case.model_spacing, ndim)
    spacing = _per_axis(case.spacing or own_spacing, ndim)
    shape = covering_shape(extent_of(own.shape, own_spacing), spacing)
    if case.shape not in (None, shape):
        raise InputError(
            f"under --model-spacing, the model and --spacing make {value_text(shape)} points",
            "drop -d, and give the model's own points as --model-shape",
        )
    case = case.replace(shape=shape, spacing=spacing)
    case = case.replace(model_shape=own.shape, model_spacing=own_spacing)
    return case, ResampledModel(own, own_spacing, (0.0,) * ndim, spacing, shape)


def _opened(
    case: Case, kind: type[WaveEquation], arrays: Mapping[str, ArrayLike], shape: Shape | None
) -> Model:
    own = own_rules(case.problem)
    if arrays:
        return FileModel(case.field or {}, kind.needs, shape, own, arrays)
    if case.field:
        return open_model(case.field, kind.needs, shape, own)
    shape = shape or DEFAULT_SHAPE
    preset = case.model or kind.default_model
    if preset == "marine":
        spacing = _per_axis(case.model_spacing or case.spacing, len(shape))
        return MarineModel(shape, spacing, kind.needs, own)
    if preset == "random":
        return RandomModel(shape, kind.needs, own)
    layers = kind.layers if preset == "layered" else [kind.constant]
    return LayeredModel(shape, kind.needs, layers, own)


def _per_axis(spacing: tuple[float, ...] | None, ndim: int) -> tuple[float, ...]:
    return ((spacing or (DEFAULT_SPACING,)) * 3)[:ndim]
