"""The private Slurm, and stand-ins for programs whose answers it cannot give."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import ROOT, require

# Over UCX, MPICH 5 sends stray bytes after its address, and at times too many for Slurm's PMI.
OVER_TCP = ("MPIR_CVAR_CH4_NETMOD=ofi", "FI_PROVIDER=tcp", "FI_TCP_IFACE=lo")


@pytest.fixture(scope="module")
def cluster():
    """The words that go before a command to run it on the cluster's login node."""
    path = f"{os.environ['PATH']}:/usr/sbin"
    programs = ("slurmctld", "slurmd", "munged", "sbatch", "ip", "nsenter")
    require(all(shutil.which(name, path=path) for name in programs), "slurm-wlm, munge, iproute2")
    hold = 'echo "$$ $SLURM_CONF"; exec cat'
    with subprocess.Popen(
        [ROOT / "scripts/private-slurm.sh", "sh", "-c", hold],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        ready = process.stdout.readline().split()
        require(ready, "a private Slurm that starts")
        pid, conf = ready
        spaces = [
            f"--{space}"
            for space in ("user", "net", "uts")
            if Path(f"/proc/{pid}/ns/{space}").readlink()
            != Path(f"/proc/self/ns/{space}").readlink()
        ]
        enter = ["nsenter", f"--target={pid}", "--preserve-credentials", *spaces] if spaces else []
        yield [*enter, "env", f"SLURM_CONF={conf}", *OVER_TCP]


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    """Puts a shell script of a given name first on the PATH."""
    folder = tmp_path / "stand-ins"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    def write(name, body):
        (folder / name).write_text(f"#!/bin/bash\n{body}\n")
        (folder / name).chmod(0o755)

    return write
