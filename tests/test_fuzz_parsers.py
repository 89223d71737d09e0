"""Any bytes give a result or one clear line. SEISBENCH_FUZZ_ROUNDS makes the run longer."""

import io
import os
import warnings
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT
from mutations import mutants

from seisbench import Case
from seisbench.case import read_value
from seisbench.earth.acquisition import receiver_positions
from seisbench.earth.map_frame import MapFrame
from seisbench.earth.wavelet import read_wavelet
from seisbench.errors import SeisbenchError
from seisbench.gathers import open_gathers
from seisbench.gathers.gathers import Request
from seisbench.gathers.geometry_file import open_geometry
from seisbench.io.formats import trace_headers
from seisbench.studies.campaign.case_file import read_case
from seisbench.studies.campaign.config import read_config
from seisbench.studies.campaign.expansion import expand
from seisbench.studies.campaign.slurm.scripts import read_site

LONGEST_MESSAGE = 1000


@pytest.fixture
def fuzz(request, capfd):
    """Gives `read` the name of a file that holds `seed`, and then each mutant of it."""

    def run(read, seed, suffix=".txt"):
        path = Path(f"input{suffix}")
        path.write_bytes(seed)
        read(str(path))
        for count, mutant in enumerate(mutants(seed, request.node.name)):
            path.write_bytes(mutant)
            os.utime(path, (count, count))  # The readers cache a file by its size and time.
            try:
                with warnings.catch_warnings(record=True) as caught:
                    warnings.simplefilter("always")
                    try:
                        read(str(path))
                    except SeisbenchError as error:
                        assert str(error).splitlines() == [str(error)]
                        assert len(str(error)) < LONGEST_MESSAGE
                assert [str(warning.message) for warning in caught] == []
            except Exception as error:
                error.add_note(f"round {count}, which is kept in {path.absolute()}")
                raise
        assert capfd.readouterr() == ("", "")

    return run


def named(seeds):
    return pytest.mark.parametrize("seed", seeds.values(), ids=seeds)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@named(
    {
        "counted": b"# line 7\n3\n100 20\n2.5D2 30 ! kept\n#300 20\n400 70\n",
        "named": b'Survey 2\nname,depth,rec_x\n,ft,km\n"A, 1",20,0.1\n"#2",30,0.2\n',
        "semicolons": "X (m);Elevation (m)\r\n10,5;-20\r\n1.250,5;-30\r\n".encode("utf-8-sig"),
        "traces": b"shot,sx,sz,rx,rz\n1,5,1,10,2\n1,5,1,30,2\n2,9,1,10,2\n2,9,1,30,2\n",
        "tabs": b"id\tx\ty\tz\nA 1\t10\t5\t20\nB\t30\t5\t20\n\t70\t5\t20\nD\t110\t5\t60\n",
        "npy": npy(np.array([[100, 20], [250, 30]], np.float32)),
    }
)
def test_positions(fuzz, seed):
    def read(name):
        positions = receiver_positions(name, (201, 11), (10, 10))
        assert positions.shape[1] == 2 and ((positions >= 0) & (positions <= 2000)).all()

    fuzz(read, seed)


SPS = (
    "H201Factor to metre             1.0;",
    "S      7.00      1.00  1A1     7.5   0    64.8    100.0      50.0   0.0  1120000",
    "R      1.00    101.00  1G1    20.0   0    64.8    200.0     100.0   0.0  1120000",
    "R      1.00    102.00  1G1    21.0   0    64.8    250.0     100.0   0.0  1120000",
    "X     1       111      7.00      1.001    1    21      1.00    101.00    102.001",
)


@named(
    {
        "table": b"shot,sx,sy,sz,rx,ry,relev\n1,5,0,1,10,5,-2\n1,5,0,1,30,5,-2\nB,9,1,1,10,5,-2\n",
        "npy": npy(np.array([[1, 5, 0, 1, 10, 5, 2], [2, 9, 0, 1, 30, 5, 2]], np.float32)),
        "SPS": "\n".join(SPS).encode(),
    }
)
def test_geometry(fuzz, seed):
    def read(name):
        for request in (Request(3), Request(3, MapFrame((5, 5), 30), by_node=True)):
            geometry = open_geometry(name, request)
            assert geometry.receiver_counts().all() and np.isfinite(geometry.bounds()).all()

    fuzz(read, seed)


@named(
    {
        "seconds": b"time,amplitude\ns,Pa\n0,0\n0.002,1.5\n0.004,-3\n0.006,1\n0.008,0\n",
        "three samples": b"# t (ms) value\n0 0\n3 1.5\n8 0\n",
        "values alone": b"value\n0\n1.5\n-3\n1\n0\n",
        "npy": npy(np.array([[0, 2, 4, 6, 8], [0, 1.5, -3, 1, 0]])),
    }
)
def test_wavelets(fuzz, seed):
    def read(name):
        samples = read_wavelet(name).sampled(5, 2.0)
        assert samples.shape == (5,) and np.isfinite(samples.astype(np.float32)).all()

    fuzz(read, seed)


def segy(order, sample_format, sample_type, codes=(1, 1), **file_words):
    """Two shots of two traces, with six samples each."""
    header_type = trace_headers.header_type
    header = np.zeros(1, header_type(trace_headers.FILE_WORDS, 3600, order))
    words = {"samples": 6, "interval_us": 4000, "sample_format": sample_format, **file_words}
    for name, value in words.items():
        header[name] = value
    trace_header = header_type(trace_headers.TRACE_WORDS, 240, order)
    traces = np.zeros(4, [("header", trace_header), ("data", order + sample_type, 6)])
    traces["data"] = np.arange(24).reshape(4, 6)
    geometry = {"field_record": [1, 1, 2, 2], "source_x": 100, "receiver_x": 300, "code": codes * 2}
    depths = {"source_depth": 10, "receiver_elevation": -20, "elevation_scalar": -10}
    for name, value in {**geometry, **depths, "samples": 6, "delay_ms": 8}.items():
        traces["header"][name] = value
    return header.tobytes() + traces.tobytes()


KINDS = "".join(trace_headers.KIND_LINE.format(code=101 + n, kind=f"p{n} ") for n in range(2))


@named(
    {
        "IBM": segy(">", 1, "f4"),
        "little-endian integers": segy("<", 3, "i2", measurement_system=2),
        "two kinds": segy(">", 5, "f4", (101, 102), text=KINDS.encode("cp037").ljust(3200, b"@")),
        "revision 2": segy(">", 6, "f8", revision=2, extended_samples=6, extended_interval_us=62.5),
    }
)
def test_segy_gathers(fuzz, seed):
    def read(name):
        gathers = open_gathers(name)
        assert 0 < gathers.interval_ms < np.inf and np.isfinite(gathers.sources).all()
        for shot in range(len(gathers.sources)):
            count = len(gathers.receivers(shot))
            assert 0 < count <= gathers.most_receivers and gathers.samples
            for traces in gathers.read(shot).values():
                assert traces.shape == (gathers.samples, count) and np.isfinite(traces).all()

    fuzz(read, seed, ".sgy")


FLAGS = {
    "shape": "256x128, 64",
    "spacing": "12.5 20",
    "space_order": "8",
    "receivers": "120",
    "memory": "4.5 GiB",
    "block_shape": "16 8 32",
    "field": "vp=model.bin:float32",
    "schedule": "forward0=16x8",
    "tag": "commit=4f2a9c1",
    "opt": "('advanced', {'cire-rotate': True, 'par-tile': (8, 4), 'name': 'x'})",
    "mpi_mode": "diag",
    "warmup": "yes",
}


@pytest.mark.parametrize("key", FLAGS)
def test_flag_values(fuzz, key):
    def read(name):
        canonical = read_value(key, os.fsdecode(Path(name).read_bytes()))
        assert read_value(key, canonical) == canonical

    fuzz(read, FLAGS[key].encode())


def test_values_that_mutation_seldom_reaches():
    for key, value in [("opt", f"('noop', {{'a': {10**400}+1j}})"), ("problem", np.eye(2))]:
        with pytest.raises(SeisbenchError, match=r"\A.*must be.*\Z"):
            read_value(key, value)


CASE = b"""problem: tti
shape: [40, 30]
source: 100 20.5
receivers: line.csv
field: {vp: ~/vp.npy}
opt: [advanced, {cire-rotate: true, par-tile: [8, 4]}]
block-shape: [[16, 8], "8x8"]
schedule: {prefetch_bytes: 0}
cflags: "-O2 -g"
memory: 4GB
tag: {night: '12'}
"""
CAMPAIGN = b"""name: "nightly"
timeout: 10m
precision: 2%
defaults: &base {problem: acoustic, shape: 40x30}
cases:
  - {<<: *base, steps: 20}
  - problem: elastic
sweep:
  space_order: 4, 8
exclude:
  - {problem: elastic, space_order: [8]}
strong_scaling: [1, 2]
"""
SUITE = b'suite: {version: 1, norms: "norms.yaml"}\ndefaults: {problem: tti}\nlaunches: 2\n'


def test_case_files(fuzz):
    fuzz(lambda name: Case.from_mapping(read_case(name, allow_plugins=False)), CASE, ".yaml")


@named({"scaling": CAMPAIGN, "suite": SUITE})
def test_campaign_files(fuzz, seed):
    Path("norms.yaml").write_text("- {case: {problem: tti}, norms: {u: 1.5}}")
    fuzz(lambda name: expand(read_config(Path(name))), seed, ".yaml")


def test_site_files(fuzz):
    seed = (ROOT / "configs/sites/example.yaml").read_bytes()
    fuzz(lambda name: read_site(Path(name)), seed, ".yaml")
