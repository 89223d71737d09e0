"""Writing model files in every format, with each format's own library."""

import gzip
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import segyio

from seisbench.earth.file_model import FileModel
from seisbench.errors import InputError


def velocities(shape, seed=0):
    """Whole m/s, which every type holds exactly, and different from point to point."""
    return np.random.default_rng(seed).integers(1500, 4700, shape).astype(np.float64)


def earth(shape=(30, 20)):
    """Whole m/s: water over rock that gets faster with depth, and differs along every axis."""
    *across, down = np.ogrid[tuple(map(slice, shape))]
    rock = 1700 + 2300 * down // shape[-1] + sum(n * axis for n, axis in enumerate(across, 1))
    return np.where(down < 2, 1500.0, rock)


def model_of(file, shape=None):
    return FileModel({"vp": file}, ["vp"], shape)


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


def hdf5(datasets, name="model.h5", attributes=None, **options):
    """`attributes` are by the name of their dataset, or / for the file."""
    with h5py.File(name, "w") as file:
        for key, values in datasets.items():
            file.create_dataset(key, data=values, **options)
        for key, entries in (attributes or {}).items():
            file[key].attrs.update(entries)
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


def patched(name, changes):
    """The file with other bytes at these offsets."""
    data = bytearray(Path(name).read_bytes())
    for offset, new in changes.items():
        data[offset : offset + len(new)] = new
    Path(name).write_bytes(data)
    return name


def npz(arrays, name="model.npz", compressed=False):
    (np.savez_compressed if compressed else np.savez)(name, **arrays)
    return name


def matlab(variables, name="model.mat", **options):
    scipy.io.savemat(name, variables, appendmat=False, **options)
    return name


def netcdf(values, axes=None, name="model.nc", by_record=False, coordinates=(), **attributes):
    """`coordinates` holds, for any of the `axes`, its values and its attributes."""
    axes = axes or "abc"[: values.ndim]
    with scipy.io.netcdf_file(name, "w", version=1 + by_record) as file:
        for number, (axis, size) in enumerate(zip(axes, values.shape, strict=True)):
            file.createDimension(axis, None if by_record and not number else size)
        variables = {"speed": (values, attributes), **dict(coordinates)}
        if by_record:  # a second variable lies between the records of the first
            variables["count"] = np.arange(len(values), dtype="i4"), {}
        for key, (data, said) in variables.items():
            spans = {"speed": tuple(axes), "count": tuple(axes[:1])}.get(key, (key,))
            variable = file.createVariable(key, data.dtype, spans)
            variable[:] = data
            for entry in said.items():
                setattr(variable, *entry)
    return name


def rsf(values, header="", name="model.rsf", form="native_float", packed=False):
    sizes = " ".join(f"n{axis}={size}" for axis, size in enumerate(values.shape[::-1], 1))
    types = {"native_float": "=f4", "xdr_float": ">f4", "native_short": "=i2"}
    data = values.astype(types.get(form, "f8")).tobytes()
    if form == "ascii_float":
        data = "".join(f"{v:g}" + " \n"[n % 8 == 7] for n, v in enumerate(values.flat)).encode()
    where = "stdin" if packed else f"/another/machine/{name}@"
    lines = f'sfspike\tdemo:\n\tn1=7 in="old"\n\nsfput\n\t{sizes} {header}\n'
    lines += f'\tdata_format="{form}" in="{where}"\n'
    Path(name).write_bytes(lines.encode() + (b"\f\f\x04" + data) * packed)
    if not packed:
        Path(f"{name}@").write_bytes(data)
    return name


def su(values, order="<", name="model.su", steps=(0, 0)):
    """`steps` are d1, down a trace, and d2."""
    samples = values.shape[-1]
    words = {"tracl": ("i4", 0), "ns": ("u2", 114), "d1": ("f4", 180), "d2": ("f4", 188)}
    fields = {key: (order + kind, at) for key, (kind, at) in words.items()}
    traces = np.zeros(values.size // samples, {**fields, "data": ((f"{order}f4", samples), 240)})
    traces["tracl"], traces["ns"] = np.arange(1, len(traces) + 1), samples
    (traces["d1"], traces["d2"]), traces["data"] = steps, values.reshape(-1, samples)
    traces.tofile(name)
    return name


def text(values, name="model.txt", **options):
    np.savetxt(name, values, **{"fmt": "%.1f", **options})
    return name


def fortran(values, dtype="<f4", name="model.dat", records=1, mark="u4", sizes_first=False):
    with scipy.io.FortranFile(name, "w", dtype[0] + mark) as file:
        if sizes_first:
            file.write_record(np.array(values.shape, dtype[0] + "i4"))
        for record in values.astype(dtype).reshape(records, -1):
            file.write_record(record)
    return name


def gzipped(name):
    """In two streams, as parallel compressors write it."""
    data = Path(name).read_bytes()
    Path(f"{name}.gz").write_bytes(gzip.compress(data[:50]) + gzip.compress(data[50:]))
    return f"{name}.gz"
