"""Running the installed command as a user would, not activated; and Devito as the oracle."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import pytest
from forking import FORK_SERVERS

from seisbench import Case
from seisbench.backends.lowered import graph_for
from seisbench.backends.opening import backend_class, open_device
from seisbench.compiler.devito_settings import devito_settings
from seisbench.machine.world import World
from seisbench.results.store import load_contents

BIN = Path(sys.executable).parent
ROOT = Path(__file__).resolve().parent.parent
# A patch under which planning takes a step that blows up, for the verdict to find.
ANY_STEP = "from seisbench.physics.acoustic import Acoustic\nAcoustic.step_limit = lambda *_: 1e9"


def launch(command, ranks=1, env=None, timeout=240, status=0):
    """Run `command`, under mpirun for several ranks, and check its exit status (None: any)."""
    launcher = [BIN / "mpirun", "-n", ranks] if ranks > 1 else []
    words = [str(word) for word in (*launcher, *command)]
    environment = {**os.environ, **(env or {})}
    with subprocess.Popen(
        words, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        except BaseException:
            process.terminate()  # mpirun passes this on to its ranks, which SIGKILL would orphan
            raise
    if status is not None:
        assert process.returncode == status, f"exit {process.returncode}\n{stdout}\n{stderr}"
    return subprocess.CompletedProcess(words, process.returncode, stdout, stderr)


def python(*words, ranks=1, env=None, timeout=240, status=0, fresh=False):
    """`python WORDS`, as `launch` runs it, but each rank is a fork with its imports already done.

    A test of start-up, imports, limits or memory asks for a `fresh` process.
    """
    if fresh or not FORK_SERVERS.suit({**os.environ, **(env or {})}):
        return launch([sys.executable, *words], ranks, env, timeout, status)
    command = [*FORK_SERVERS.python(0), *words]
    if ranks > 1:
        each = ([":", "-n", 1, *FORK_SERVERS.python(rank), *words] for rank in range(1, ranks))
        command = [BIN / "mpirun", "-n", 1, *command, *chain(*each)]
    return launch(command, 1, env, timeout, status)


def call_in(test_file, code, **options):
    """Run `code` among the names of a test file, in a process of its own or on several ranks."""
    file = Path(test_file)
    folders = [str(file.parent), str(ROOT / "tests"), str(ROOT)]
    python(
        "-c", f"import sys; sys.path[:0] = {folders}; from {file.stem} import *; {code}", **options
    )


def cli(*arguments, **options):
    """`seisbench ARGUMENTS`; a lone string is split at spaces."""
    words = arguments[0].split() if len(arguments) == 1 else arguments
    return python(BIN / "seisbench", *words, **options)


def run_json(flags, *more, **options):
    """The records of `seisbench run FLAGS --json`."""
    return json.loads(cli("run", *flags.split(), *more, "--json", **options).stdout)


def patched_run(patch, flags, **options):
    """`seisbench run FLAGS`, after the Python statements of `patch`."""
    program = f"{patch}\nfrom seisbench.cli import main\nmain()"
    return python("-c", program, "run", *flags.split(), **options)


def changed(flags, changes):
    """`flags`, with those of `changes` in the place of any that are spelt alike."""
    old, new = (re.findall(r"(-\S+)((?: +[^-\s]\S*)*)", text) for text in (flags, changes))
    return " ".join(flag + values for flag, values in (dict(old) | dict(new)).items())


def require(present, what):
    """Skip where `what` is missing, except in CI, which installs it."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def require_pocl():
    require(Path("/etc/OpenCL/vendors/pocl.icd").exists(), "PoCL (pocl-opencl-icd)")


def device_of(case):
    return open_device(case, World())


def source_of(plan):
    """The C of a plan's back end, which needs no device to write."""
    return backend_class(plan.offers[0]).write(plan, graph_for(plan)).source


def load_checks(*paths):
    return load_contents(*paths).checks


@contextmanager
def plain_devito():
    """Devito's kernels leave denormals flushed, which `threads` undoes for the other tests."""
    with device_of(Case(problem="acoustic")).team.threads(), devito_settings(language="C"):
        yield
