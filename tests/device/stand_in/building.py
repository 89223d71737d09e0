"""Builds the stand-in's libraries, and says how a process finds them in the place of a vendor's."""

import fcntl
import hashlib
import os
import platform
import subprocess
import sys
from functools import cache
from pathlib import Path

HERE = Path(__file__).resolve().parent
DRIVER, COMPILER = "libcuda.so.1", "libnvrtc.so.13"
FLAGS = ("-std=c++17", "-O1", "-shared", "-fPIC", "-Wl,-Bsymbolic")


@cache
def driver():
    """The driver's library. It is built once for each state of this folder."""
    sources = sorted(path for path in HERE.iterdir() if path.is_file())
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]
    home = Path(os.environ.get("SEISBENCH_TEST_CACHE") or HERE.parents[2] / ".test-cache")
    folder = home.absolute() / f"stand-in-{platform.machine()}-{digest}" / "lib"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "libamdhip64.so").exists():
            version = f"-DSOURCES_DIGEST={10_000 + int(digest, 16) % 90_000}"
            _build(folder / COMPILER, version, "rtc.cc")
            # cuda.bindings prefers an NVRTC that is loaded already, so the driver brings its own.
            brings = ("-Wl,--no-as-needed,-rpath,$ORIGIN", folder / COMPILER)
            _build(folder / DRIVER, version, "driver.cc", "threads.cc", *brings)
            _link(folder / "libhiprtc.so", COMPILER)
            _link(folder / "libamdhip64.so", DRIVER)
    return folder / DRIVER


def environment(backend):
    """The variables under which `--backend cuda` or `hip` finds the stand-in."""
    folder = driver().parent
    found_by = {"ROCM_PATH": str(folder.parent)}
    if backend == "cuda":
        searched = filter(None, (str(folder), os.environ.get("LD_LIBRARY_PATH")))
        found_by = {"LD_LIBRARY_PATH": ":".join(searched)}
    compiler = {"STAND_IN_PYTHON": sys.executable, "STAND_IN_COMPILER": str(HERE / "compiler.py")}
    return found_by | compiler


def _build(library, *words):
    command = ["g++", *FLAGS, f"-Wl,-soname,{library.name}", *words, "-o", library]
    subprocess.run(command, cwd=HERE, check=True)


def _link(name, target):
    name.unlink(missing_ok=True)
    name.symlink_to(target)
