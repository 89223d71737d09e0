"""Records with chosen figures, for testing what reads results without running a kernel."""

from seisbench.case import Case
from seisbench.record import CheckResult, Record, spread

POINTS = 10**7
STEPS = 100


def record(speed=1.0, *, ranks=1, status="ok", repeats=(0.99, 1, 1.01), case=(), **parts):
    """A run of 10⁹ point updates at `speed` GPts/s; `parts` are merged into the record's."""
    time_s = POINTS * STEPS / speed / 1e9
    samples = [time_s * factor for factor in repeats]
    inputs = {"problem": "acoustic", "shape": (200, 200, 250), "space_order": 8, "steps": STEPS}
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
    return Record(**fields)


def check(verdict="passed", problem="acoustic", name="adjoint", **fields):
    defaults = {"subject": "dot test", "error": 1e-13, "tolerance": 1e-10}
    case = Case(problem=problem).to_mapping()
    return CheckResult(check=name, verdict=verdict, case=case, **{**defaults, **fields})
