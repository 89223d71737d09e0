"""Writing model files in every format, with each format's own library."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import segyio

from seisbench.earth.file_model import FileModel
from seisbench.errors import InputError


def velocities(shape, seed=0):
    """Whole m/s, which every type holds exactly, and different from point to point."""
    return np.random.default_rng(seed).integers(1500, 4700, shape).astype(np.float64)


def whole(model, name="vp"):
    return model.read(tuple(map(range, model.shape)))[name]


def refusal(files, names=None, shape=None):
    with pytest.raises(InputError) as caught:
        FileModel(files, names or list(files), shape)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def raw(values, dtype="<f4", name="model.bin"):
    Path(name).write_bytes(np.asarray(values).astype(dtype).tobytes())
    return name


def npy(values, name="model.npy"):
    np.save(name, values)
    return name


def hdf5(datasets, name="model.h5", **options):
    with h5py.File(name, "w") as file:
        for key, values in datasets.items():
            file.create_dataset(key, data=values, **options)
    return name


def segy(values, code=5, endian="big", by_crossline=False, name="model.sgy", lines=None):
    """`lines` is each trace's (inline, crossline); by default a cube has them and a line none."""
    places = list(np.ndindex(values.shape[:-1]))
    if by_crossline:
        places.sort(key=lambda place: place[::-1])
    if lines is None and values.ndim == 3:
        lines = [(100 + 2 * x, 7 + y) for x, y in places]
    spec = segyio.spec()
    spec.samples, spec.tracecount = range(values.shape[-1]), len(places)
    spec.format, spec.endian = code, endian
    with segyio.create(name, spec) as file:
        for number, place in enumerate(places):
            inline, crossline = lines[number] if lines else (0, 0)
            file.header[number] = {segyio.su.iline: inline, segyio.su.xline: crossline}
            file.trace[number] = values[place].astype(file.dtype)
    return name
