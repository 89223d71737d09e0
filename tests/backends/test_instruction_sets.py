"""The kernels for other CPUs: their code for AVX-512, and their answers on an emulated Arm."""

import platform
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import require, source_of

from seisbench import Case
from seisbench.backends.c_text import layout_macros
from seisbench.backends.opening import open_backend
from seisbench.compiler.arrays import ArrayRole
from seisbench.earth.noise import noise
from seisbench.machine.world import World
from seisbench.planning.plan import plan_case
from seisbench.runtime.phases import Phases
from seisbench.workloads.build import build_workload, solve
from seisbench.workloads.workload import Inputs

pytestmark = pytest.mark.slow

CASE = Case(problem="tti", shape=(7, 5, 59), nbl=3, space_order=8, model="random", steps=1)
FLAGS = ["-O3", "-fopenmp", "-ffp-contract=fast", "-fno-math-errno"]
SCHEDULE = {"JAM": 2, "SHUFFLE": 1, "SPLIT": 1, "PREFETCH_BYTES": 384, "PREFETCH_ROWS": 1}


def compiled(compiler, source, plan, *flags, **more):
    macros = {**layout_macros(plan.layout()), "GHOSTS": 0, "ROW_GHOSTS": 0, **SCHEDULE, **more}
    Path("kernel.c").write_text(source)
    defines = [f"-D{name}={value}" for name, value in macros.items()]
    subprocess.run([compiler, *FLAGS, *defines, "kernel.c", *flags], check=True)


@pytest.mark.parametrize("shuffle", [0, 1])
@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_avx512_code_is_full_width_when_tuned_for_intel(compiler, shuffle):
    require(shutil.which(compiler), compiler)
    target = ["--target=x86_64-linux-gnu"] * (compiler != "gcc")
    if platform.machine() != "x86_64":
        compiler = compiler.replace("gcc", "x86_64-linux-gnu-gcc")
        require(shutil.which("x86_64-linux-gnu-gcc"), "gcc-x86-64-linux-gnu")
    plan, flags = plan_case(CASE), [*target, "-march=skylake-avx512", "-S"]
    compiled(compiler, source_of(plan), plan, *flags, SHUFFLE=shuffle)
    widths = re.findall(r"vfn?m(?:add|sub)\d+ps[^#\n]*%([xyz])mm\d+", Path("kernel.s").read_text())
    assert len(widths) > 50 and set(widths) == {"z"}


@pytest.mark.parametrize(
    ("problem", "dtype", "sve_bits"),
    [
        ("tti", "float32", 0),
        ("elastic", "float64", 0),
        ("acoustic_sa", "float32", 256),
        ("tti", "float64", 256),
        ("elastic", "float32", 512),
    ],
)
def test_neon_and_sve_give_the_plain_loops_answer(problem, dtype, sve_bits):
    compiler, qemu = map(shutil.which, ("aarch64-linux-gnu-gcc", "qemu-aarch64"))
    require(compiler and qemu, "gcc-aarch64-linux-gnu and qemu-user")
    case = CASE.replace(problem=problem, dtype=dtype)
    plan, start = (
        plan_case(case),
        Inputs(initial=noise, wavelet=np.zeros(plan_case(case).time.samples)),
    )
    propagator = build_workload(plan, open_backend(plan, World()), World(), Phases()).propagator
    propagator.reset(noise)
    arrays, layout = propagator.code.arrays, plan.layout()
    before = np.zeros((len(arrays), layout.size), dtype)
    for row, array in zip(before, arrays, strict=True):
        values = propagator.loops.buffer(array).ravel()
        row[: len(values)] = values

    source = propagator.code.source + Path(__file__).with_name("stages_alone.c").read_text()
    sve = ["-march=armv8.2-a+sve", f"-msve-vector-bits={sve_bits}"] * bool(sve_bits)
    macros = {"ARRAYS": len(arrays), "VALUES": layout.size, "DT": plan.dt, "F0": plan.setting.f0}
    stages = ",".join(stage.name for stage in propagator.graph.stages)
    compiled(
        compiler,
        source,
        plan,
        *sve,
        "-static",
        "-save-temps",
        "-w",
        "-lm",
        "-o",
        "kernel",
        **macros,
        STAGES=stages,
    )
    register = "z" if sve_bits else "v"
    assert (
        len(re.findall(rf"fn?m(?:la|ls|ad|sb)\s+{register}\d+\.", Path("kernel.s").read_text()))
        > 20
    )
    cpu = (
        f"max,sve{sve_bits}=on,sve-default-vector-length={sve_bits // 8}"
        if sve_bits
        else "cortex-a72"
    )
    done = subprocess.run(
        [qemu, "-cpu", cpu, "kernel"], input=before.tobytes(), capture_output=True, timeout=100
    )
    assert (done.returncode, int(done.stderr)) == (0, sve_bits // 8 or 16)

    after = np.frombuffer(done.stdout, dtype).reshape(len(arrays), *layout.allocated)
    expected = solve(plan_case(case.replace(opt="noop")), World(), start).fields
    newest = {
        array.name: values[layout.owned]
        for array, values in zip(arrays, after, strict=True)
        if array.role == ArrayRole.FORWARD and array.before == plan.equation.second_order
    }
    equation = plan.equation
    newest = {
        equation.label("forward", name): sum(w * newest[n] for n, w in equation.shown(name).items())
        for name in newest
    }
    assert newest.keys() == expected.keys()
    tolerance = 1e-5 if dtype == "float32" else 1e-12
    for name, values in expected.items():
        assert np.abs(newest[name] - values).max() <= tolerance * np.abs(values).max(), name
