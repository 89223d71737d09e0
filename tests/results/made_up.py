"""Records with chosen figures, for testing what reads results without running a kernel."""

import zlib
from datetime import UTC, datetime, timedelta

from seisbench.case import DEVITO_DEFAULTS, Case
from seisbench.record import CheckResult, Record, spread
from seisbench.results.store import Run, open_output
from seisbench.results.upgrade import upgraded

POINTS = 10**7
STEPS = 100


def record(speed=1.0, *, ranks=1, status="ok", repeats=(0.99, 1, 1.01), case=(), **parts):
    """A run of 10⁹ point updates at `speed` GPts/s; `parts` are merged into the record's."""
    time_s = POINTS * STEPS / speed / 1e9
    samples = [time_s * factor for factor in repeats]
    inputs = {"problem": "acoustic", "shape": (200, 200, 250), "space_order": 8, "steps": STEPS}
    inputs |= {"scheme": "devito", **DEVITO_DEFAULTS}
    fields = {
        "status": status,
        "case": Case(**{**inputs, **dict(case)}).to_mapping(),
        "metrics": {
            "steps": STEPS,
            "dt_ms": 1.5,
            "points": POINTS,
            "time_s": time_s,
            "spread": spread(samples),
            "gpts_per_s": speed,
            "gflops_per_s": 40 * speed,
            "oi": 2.5,
        },
        "samples_s": samples,
        "norms": {"rec": 459.1678, "u": 12.5},
        "machine": {"ranks": ranks, "threads": 2, "cpu": "Test CPU", "compiler": "gcc 12"},
    }
    for name, part in parts.items():
        fields[name] = {**fields[name], **part} if isinstance(fields.get(name), dict) else part
    return upgraded(Record(**fields))  # which fills in the totals and the back end


def survey(shots_per_hour=360.0, *, ranks=2, case=(), figures=(), **parts):
    """A migration of 12 shots on one node, each of 10⁹ point updates."""
    case = {"task": "rtm", "shots": 12, "ranks_per_shot": 1, **dict(case)}
    wall_s = 12 * 3600 / shots_per_hour
    parts["survey"] = {
        "task": case["task"],
        "shots": 12,
        "groups": ranks // case["ranks_per_shot"],
        "wall_s": wall_s,
        "shots_per_hour": shots_per_hour,
        "node_hours_per_shot": parts.get("machine", {}).get("nodes", 1) / shots_per_hour,
        "time_s": {"forward": 0.3 * wall_s, "backward": 0.6 * wall_s, "idle": 0.1 * wall_s},
        **dict(figures),
    }
    metrics = {"time_s": wall_s, "spread": None, **parts.pop("metrics", {})}
    parts = {"samples_s": [wall_s], **parts}
    if "gradient" in parts:
        parts["gradient"] = {**parts["gradient"], "totals_s": [wall_s]}
    return record(12 / wall_s, ranks=ranks, case=case, metrics=metrics, **parts)


def check(verdict="passed", problem="acoustic", name="adjoint", **fields):
    defaults = {"subject": "dot test", "error": 1e-13, "tolerance": 1e-10}
    case = Case(problem=problem).to_mapping()
    return CheckResult(check=name, verdict=verdict, case=case, **{**defaults, **fields})


def full_record():
    """Every part of a record filled in. tests/results/format-1.h5 holds exactly this."""
    return record(
        0.5,
        ranks=2,
        id="20260101T000000-0f0f0f0f",
        created="2026-01-01T00:00:00.000000+00:00",
        case={"operator": "jacobian_adjoint", "field": "vp=modèle.npy", "save_traces": True},
        command="seisbench run -P acoustic",
        warnings=["noisy samples"],
        checked=["finite"],
        metrics={"peak_memory_bytes": 3 * 10**9, "imbalance": 0.04},
        machine={"versions": {"devito": "4.8.23"}, "gpu": {"name": "Test GPU"}, "hosts": ["a"]},
        phases_s={"setup": 0.25, "compiling": 1.5},
        sections_s={"stencil": 1.5, "halo": 0.5},
        tuning={
            "origin": "searched",
            "block_shapes": {"nest0": [16, 8]},
            "trials": [
                {"nest": "nest0", "choice": "16x8", "samples_s": [0.01, 0.011]},
                {"nest": "nest0", "choice": "8x8", "samples_s": [0.02]},
                {"nest": "nest0", "choice": "4x8", "samples_s": [], "rejected": "wrong answer"},
            ],
        },
        inputs={"vp": {"path": "modèle.npy", "sha256": "ab" * 32, "read_as": "npy, m/s"}},
        gradient={
            "strategy": "checkpoints",
            "forward_s": 1.0,
            "recompute_s": 1.5,
            "backward_s": 2.0,
            "recompute_factor": 2.5,
            "checkpoints": 7,
            "bytes_held": 10**9,
        },
        transfers={
            "to_device_bytes": 2000,
            "to_host_bytes": 1000,
            "seconds": 0.1,
            "each": [{"field": "u", "direction": "to_host", "bytes": 1000, "seconds": 0.05}],
        },
        roofline={
            "bandwidth_gbytes_per_s": 50,
            "peak_gflops_per_s": 200,
            "share": 0.16,
            "bound": "memory",
            "in_cache": False,
        },
        campaign={"name": "frozen", "key": "k", "scaling": "strong"},
    )


def stored(path, *records, checks=(), traces=None):
    open_output(path).add_all([Run(each, traces or {}) for each in records], checks)
    return path


def launched(speed, launch, *, invocation="one", load=0.0, name="study", case=(), **parts):
    """A launch of a campaign, in the round `launch`."""
    key = f"{zlib.crc32(repr(case).encode())}-{launch}"
    stamp = {"name": name, "key": key, "launch": launch, "invocation": invocation}
    stamp |= parts.pop("campaign", {})
    return record(speed, case=case, campaign=stamp, calibration={"load": load}, **parts)


def night(number, speed, *, minute=0, case=(), **parts):
    """A run of the night `number`, tagged with that night's commit."""
    moment = datetime(2026, 1, 1, 3, tzinfo=UTC) + timedelta(days=number, minutes=minute)
    case = {"tag": {"commit": f"c{number}"}, **dict(case)}
    return record(speed, created=moment.isoformat(), case=case, **parts)
