"""Running commands and checks on the stand-in for a GPU, each in a process of its own."""

import platform
import re
from pathlib import Path

import pytest
from helpers import python
from offloading import clang
from stand_in.building import driver, environment

# hip-python has wheels only for x86-64. The stand-in needs clang for HIP, and only g++ for CUDA.
HIP = [pytest.param("hip", marks=pytest.mark.slow)] if platform.machine() == "x86_64" else []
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


def call_on(backend, test_file, code, **options):
    """Run `code` among the names of a test file."""
    file = Path(test_file)
    folders = [str(file.parent), str(file.parent.parent)]
    imports = f"import sys; sys.path[:0] = {folders}; from {file.stem} import *"
    return python_on(backend, f"{imports}; {code}", **options)


def counts(done):
    """What each process of a command asked of the stand-in, such as its `waits` and `replays`."""
    lines = re.findall(r"stand-in: (\d+ waits, .*? refused)", done.stderr)
    return [{name: int(n) for n, name in map(str.split, line.split(", "))} for line in lines]
