"""Running commands and checks on the stand-in for a GPU, each in a process of its own."""

import platform
import re
from pathlib import Path

import pytest
from helpers import python
from offloading import clang
from stand_in.building import driver, environment

# hip-python has wheels only for x86-64. The stand-in needs clang for HIP, and only g++ for CUDA.
NAMES = ("cuda", "hip") if platform.machine() == "x86_64" else ("cuda",)
HIP = [pytest.param(name, marks=pytest.mark.slow) for name in NAMES[1:]]
BACKENDS = ["cuda", *HIP]


def python_on(backend, code, *words, env=None, **options):
    """`python -c CODE WORDS`. CUDA's driver is loaded by its path, so that a fork will do."""
    variables = environment(backend) | (env or {})
    if backend == "cuda":
        del variables["LD_LIBRARY_PATH"]
        code = f"import ctypes; ctypes.CDLL({str(driver())!r})\n{code}"
    else:
        clang()
    return python("-c", code, *words, env=variables, **options)


def cli_on(backend, command, patch="", **options):
    """`seisbench COMMAND`, after the Python statements of `patch`."""
    program = f"{patch}\nfrom seisbench.cli import main\nmain()"
    return python_on(backend, program, *command.split(), **options)


def check_on(backend, check, *arguments, **options):
    """Call a test file's function with a `Probe` and these arguments."""
    folders = [str(folder) for folder in Path(__file__).parents[:2]]
    code = f"import sys; sys.path[:0] = {folders}; import probing, {check.__module__} as tests\n"
    code += f"tests.{check.__name__}(probing.Probe({backend!r}), *{arguments})"
    return python_on(backend, code, **options)


def counts(done):
    """What each process of a command asked of the stand-in, such as its `waits` and `replays`."""
    lines = re.findall(r"stand-in: (\d+ waits, .*? refused)", done.stderr)
    return [{name: int(n) for n, name in map(str.split, line.split(", "))} for line in lines]
