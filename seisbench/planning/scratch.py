"""The folder that takes snapshots: which it is, what it lies on, and how much room it has."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import psutil

from seisbench.errors import InputError

_IN_MEMORY = ("tmpfs", "ramfs", "devtmpfs")
_SHARED = ("nfs", "nfs4", "lustre", "gpfs", "beegfs", "ceph", "cifs", "smb3", "panfs", "wekafs")

LESS_SCRATCH = "give another --scratch, a higher --snapshot-every, or --compress with fewer bits"


@dataclass(frozen=True)
class Scratch:
    """As one node sees it."""

    folder: Path
    file_system: str
    free_bytes: int

    @property
    def is_in_memory(self) -> bool:
        return self.file_system in _IN_MEMORY

    @property
    def is_shared(self) -> bool:
        """Whether all nodes draw on the same room."""
        return self.file_system in _SHARED


def find_scratch(given: str | None) -> Scratch:
    """The folder need not exist yet, but its parent must, or a slip would pick the wrong disk."""
    folder = Path(given or os.environ.get("TMPDIR") or "/tmp")
    try:
        existing = (folder if folder.exists() else folder.parent).resolve(strict=True)
        free = shutil.disk_usage(existing).free
        why = "" if existing.is_dir() else "not a folder"
    except OSError as error:
        why = str(error.strerror).lower()
    if why:
        raise InputError(
            f"{'--scratch' if given else '$TMPDIR'} {folder} cannot hold snapshots: {why}",
            "give --scratch a folder that every node has",
        )
    return Scratch(folder, _file_system(existing), free)


def _file_system(folder: Path) -> str:
    """Of mounts at the same place, the last one hides the others."""
    kinds = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    return next((kinds[place] for place in (folder, *folder.parents) if place in kinds), "unknown")
