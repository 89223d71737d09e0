"""One earth, written in each way that people ship a model. Each writer gives `FILE[:WORDS]`."""

import struct
from pathlib import Path

import h5py
import numpy as np
from earth_files import (
    earth,
    fortran,
    gzipped,
    hdf5,
    matlab,
    netcdf,
    npy,
    npz,
    patched,
    raw,
    rsf,
    segy,
    su,
    text,
)

VP, CUBE = earth(), earth((6, 5, 20))
NX, NZ = VP.shape
FEET = VP / 0.3048
IN_FEET = {3254: b"\0\2"}
TRACE_BYTES = 240 + 4 * NZ


def judi(values=VP, **more):
    grid = {"n": values.shape, "d": [25.0] * values.ndim, "o": [0.0] * values.ndim}
    return hdf5({"m": (1e3 / values.T) ** 2, **grid, **more})


def revision_2(further=0, texts=(), changes=(), trailers=0, code="ascii"):
    """`texts` are extended text headers, and `further` the trace headers after the first."""
    plain = Path(segy(VP, 1)).read_bytes()
    traces = [plain[start:][:TRACE_BYTES] for start in range(3600, len(plain), TRACE_BYTES)]
    body = b"".join(trace[:240] + bytes(240 * further) + trace[240:] for trace in traces)
    between = "".join(line.ljust(3200) for line in texts).encode(code)
    Path("model.sgy").write_bytes(plain[:3600] + between + body + bytes(3200 * trailers))
    return patched("model.sgy", {3500: b"\2\0", **dict(changes)})


def lines_at(inline, crossline, by_crossline=False, kind=">i"):
    places = sorted(np.ndindex(CUBE.shape[:2]), key=lambda at: at[:: -1 if by_crossline else 1])
    changes = {
        3600 + trace * TRACE_BYTES + byte - 1: struct.pack(kind, 10 + number)
        for trace, place in enumerate(places)
        for byte, number in zip((inline, crossline), place, strict=True)
    }
    return patched(segy(CUBE, 1, "big", by_crossline, lines=[(0, 0)] * len(places)), changes)


def with_scales(values, **axes):
    """As NetCDF-4 and xarray write it."""
    with h5py.File("model.nc4", "w") as file:
        file["vp"] = values
        for number, (name, (coordinates, said)) in enumerate(axes.items()):
            file[name] = coordinates
            file[name].attrs.update(said)
            file[name].make_scale()
            file["vp"].dims[number].attach_scale(file[name])
    return "model.nc4"


def copied_without_scales():
    with h5py.File(with_scales(VP, x=(X, {}), z=(Z, {}))) as old, h5py.File("copy.h5", "w") as new:
        old.copy("vp", new)
    return "copy.h5"


def written(content, name="model.txt"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def rows(delimiter, form="{:g}", end="\n"):
    return "".join(delimiter.join(map(form.format, row)) + end for row in VP)


X, Z = 10.0 * np.arange(NX), 5.0 * np.arange(NZ)

# Read rightly with no word and no -d.
PLAIN = {
    "npz": lambda: npz({"vp": VP, "x": np.arange(NX), "z": np.arange(NZ), "title": "a model"}),
    "npz deflated": lambda: npz({"velocity": VP, "wavelet": X, "mask": VP > 0}, compressed=True),
    "npz with coordinates": lambda: npz({"model": VP.T[::-1], "x": X, "z": Z[::-1]}),
    "matlab": lambda: matlab({"title": "a model", "notes": {"by": 1}, "Vp": VP, "vs": VP / 2}),
    "matlab deflated": lambda: matlab({"v": VP.astype("i2"), "h": 5}, do_compression=True),
    "matlab with coordinates": lambda: matlab({"marm": VP.T, "x": X, "z": Z}),
    "netcdf": lambda: netcdf(VP, "xz", mode="anything", fp="at all"),
    "netcdf depth first": lambda: netcdf(VP.T, ("depth", "distance")),
    "netcdf of y and x": lambda: netcdf(VP.T, "yx"),
    "netcdf in records": lambda: netcdf(VP.astype("f4"), by_record=True),
    "netcdf packed": lambda: netcdf((2 * VP - 4000).astype("i2"), scale_factor=0.5, add_offset=2e3),
    "netcdf elevation": lambda: netcdf(VP.T[::-1], "zx", coordinates={"z": (-Z[::-1], {})}),
    "netcdf-4": lambda: with_scales(VP.T[::-1], level=(Z, {"positive": "up"}), x=(X, {})),
    "judi": judi,
    "judi with a start": lambda: judi(m0=np.full(VP.T.shape, 0.2)),
    "hdf5 in feet": lambda: hdf5({"vp": FEET}, attributes={"vp": {"units": "feet per second"}}),
    "hdf5 file in feet": lambda: hdf5({"vp": FEET}, attributes={"/": {"Units": np.bytes_("ft/s")}}),
    "npz in feet": lambda: npz({"vp": FEET, "units": "ft/s"}),
    "hdf5 slowness": lambda: hdf5({"s": 1 / VP}, attributes={"s": {"unit": "s m-1"}}),
    "hdf5 axes": lambda: hdf5({"vp": VP.T}, attributes={"vp": {"axes": "z, x"}}),
    "hdf5 labels": lambda: hdf5(
        {"vp": VP.T}, attributes={"vp": {"DIMENSION_LABELS": np.array([b"z", b"x"])}}
    ),
    "hdf5 copied": copied_without_scales,
    "hdf5 with a sea bed": lambda: hdf5({"vp": VP, "x": X, "depth": 100 + X / 10}),
    "text after a header": lambda: text(VP, header=f"{NX} {NZ} 12.5", comments=""),
    "one channel": lambda: npy(VP[None, None]),
    "one crossline": lambda: npy(VP[:, None]),
    "rsf": lambda: rsf(VP),
    "rsf packed": lambda: rsf(VP, form="xdr_float", packed=True),
    "rsf as text": lambda: rsf(VP, form="ascii_float"),
    "rsf of shorts": lambda: rsf(VP, form="native_short", packed=True),
    "rsf labelled": lambda: rsf(VP.T, 'label1="Distance" label2="Depth (km)"'),
    "rsf in feet": lambda: rsf(FEET, "d1=25 d2=25 unit1=ft unit2=ft"),
    "su": lambda: su(VP),
    "su big-endian": lambda: su(VP, ">", "no suffix"),
    "segy by another name": lambda: segy(VP, 1, name="model.seg"),
    "segy in feet": lambda: patched(segy(FEET), IN_FEET),
    "segy with two texts": lambda: revision_2(texts="ab", changes={3504: b"\0\2"}),
    "segy open-ended": lambda: revision_2(
        texts=["a", "((SEG: EndText))"], changes={3500: b"\1\0", 3504: b"\xff\xff"}, code="cp037"
    ),
    "segy 2.0 further": lambda: revision_2(further=1, changes={3506: b"\0\0\0\1"}),
    "segy 2.1 further": lambda: revision_2(further=2, changes={3501: b"\1", 3506: b"\0\2\0\5"}),
    "segy 2 offset and trailer": lambda: revision_2(
        texts="a", trailers=1, changes={3520: struct.pack(">Qi", 6800, 1)}
    ),
    "segy with rubbish": lambda: patched(segy(VP), {3504: b"\x33\x44\x55\x66"}),
    "segy gzipped": lambda: gzipped(segy(VP, 1)),
    "npy gzipped": lambda: gzipped(npy(VP)),
    "npy by another name": lambda: str(Path(npy(VP)).rename("model.h5")),
    "text": lambda: text(VP),
    "text of eight bytes": lambda: text(VP, fmt="%7.2f"),
    "text with a title": lambda: written(f"Velocities\n# m/s\n{NX} {NZ}\n" + rows("\t") + "\n"),
    "text from a spreadsheet": lambda: written("\ufeff" + rows(";", "{:g},0", "\r\n")),
    "text from Fortran": lambda: written(rows(" ", "{:.4E}").replace("E", "D")),
    "csv": lambda: text(VP, "model.csv", delimiter=", "),
    "text after its sizes": lambda: text(VP.reshape(-1, 5), header=f"{NX} {NZ}", comments=""),
}

# These need their words, and without them say which.
WORDED = {
    "depth first": lambda: npy(np.ascontiguousarray(VP.T)) + ":depth-first",
    "bottom up": lambda: npy(VP[:, ::-1]) + ":bottom-up",
    "both": lambda: hdf5({"velocity_model": VP.T[::-1]}) + ":depth-first,bottom-up",
    "matlab": lambda: matlab({"vp": VP.T}) + ":depth-first",
    "npz": lambda: npz({"vp": VP.T}) + ":depth-first",
    "text": lambda: text(VP.T) + ":depth-first",
    "rsf": lambda: rsf(VP.T) + ":depth-first",
    "segy": lambda: segy(VP[:, ::-1]) + ":bottom-up",
    "slowness": lambda: npy(1e3 / VP) + ":s/km",
    "squared slowness": lambda: npy((1e3 / VP.T) ** 2) + ":s2/km2,depth-first",
    "sonic slowness": lambda: npy(304800 / VP) + ":us/ft",
    "in metres": lambda: npy(VP**-2) + ":s2/m2",
    "batch": lambda: npy(np.stack([VP.T[None], VP.T[None] + 9])) + ":index=0,depth-first",
    "one of a batch": lambda: npy(VP.T[None]) + ":depth-first",
    "squeezed batch": lambda: npy(np.stack([VP.T] * 9)) + ":index=0,depth-first",
    "batch, depth last": lambda: (
        npy(np.stack([VP + step for step in (0, 300, 90, 420, 10, 250, 380, 60)])) + ":index=0"
    ),
    "flagged as feet": lambda: patched(segy(VP), IN_FEET) + ":m/s",
    "labelled as feet": lambda: netcdf(VP, units="ft/s") + ":m/s",
    "batch with named axes": lambda: netcdf(np.stack([VP.T] * 4), ("time", "z", "x")) + ":index=0",
}

# These need -d.
SIZED = {
    "Fortran": lambda: fortran(VP),
    "Fortran, a record a trace": lambda: fortran(VP, ">f8", records=NX, sizes_first=True),
    "Fortran with long marks": lambda: fortran(VP, "<i4", mark="u8"),
    "text, a value a line": lambda: text(VP.reshape(-1, 1)),
    "text, wrapped": lambda: text(VP.reshape(-1, 6)),
    "raw, depth first": lambda: raw(VP.T) + ":depth-first",
    "raw slowness": lambda: raw(VP**-2.0, ">f8") + ":s2/m2",
    "raw batch": lambda: raw([VP + 1, VP + 2, VP]) + ":index=2",
    "raw gzipped": lambda: gzipped(raw(VP)),
}

CUBES = {
    "bytes 9 and 21": lambda: lines_at(9, 21),
    "bytes 221 and 225": lambda: lines_at(221, 225, by_crossline=True),
    "other bytes": lambda: lines_at(233, 237) + ":iline=233,xline=237",
    "short fields": lambda: lines_at(171, 173, kind=">h") + ":iline=171,xline=173",
    "depth first": lambda: npy(CUBE.T) + ":depth-first",
    "named axes": lambda: matlab({"vp": CUBE.transpose(2, 0, 1)}) + ":axes=zxy",
    "labelled rsf": lambda: rsf(CUBE.transpose(1, 0, 2), "label1=z label2=Inline label3=Crossline"),
    "netcdf": lambda: netcdf(CUBE.transpose(2, 0, 1), "zxy"),
    "judi": lambda: judi(CUBE),
    "of a batch": lambda: npy(np.stack([CUBE + 5, CUBE])) + ":index=1",
}
