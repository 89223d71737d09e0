"""Changing a copy of a submission, as a vendor might who took care that its figures agree."""

import json
import shutil
from contextlib import contextmanager

import h5py
import numpy as np

RATES = ("gpts_per_s", "total_gpts_per_s", "gflops_per_s", "gbytes_per_s", "shots_per_hour")
TIMES = ("time_s", "total_s", "wall_s", "node_hours_per_shot", "shots_s", "totals_s")


@contextmanager
def forged(original, copy="forged.h5"):
    """Gives the copy's submission, its records by workload, and each one's HDF5 group."""
    shutil.copyfile(original, copy)
    with h5py.File(copy, "r+") as file:
        groups = [*file["submissions"].values(), *file["runs"].values()]
        submission, *records = entries = [json.loads(group["json"][()]) for group in groups]
        runs = {}
        for record, group in zip(records, groups[1:], strict=True):
            runs.setdefault(record["campaign"]["workload"], []).append((record, group))
        yield submission, runs
        for group, entry in zip(groups, entries, strict=True):
            del group["json"]
            group["json"] = np.bytes_(json.dumps(entry))


def multiply(record, names, factor):
    for part in filter(None, map(record.get, ("metrics", "survey", "gradient"))):
        for name in part.keys() & names:
            part[name] = _times(part[name], factor)


def scale_times(record, factor):
    multiply(record, TIMES, factor)
    multiply(record, RATES, 1 / factor)
    for name in ("samples_s", "sections_s"):
        record[name] = _times(record[name], factor)


def replace_image(record, group, values):
    group["fields/image"][...] = values
    record["norms"]["image"] = float(np.linalg.norm(group["fields/image"][...].astype(float)))


def _times(value, factor):
    if isinstance(value, dict):
        return {name: each * factor for name, each in value.items()}
    if isinstance(value, list):
        return [each * factor for each in value]
    return value and value * factor
