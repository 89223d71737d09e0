"""A tender as files. Its digest is that of a list of their checksums, which sha256sum can check."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from pydantic import ValidationError

from seisbench.analysis.standard_suite import CONFIGS
from seisbench.analysis.tender.terms import VERSION, Terms
from seisbench.errors import InputError
from seisbench.io.input_file import checksum, reading, stamp
from seisbench.record import Submission, tender_digest

TERMS, SHEET, MANIFEST, INPUTS = "tender.json", "RULES.md", "SHA256SUMS", "inputs"
SHIPPED = CONFIGS / "tenders"
SIZES = ("small", "medium", "large")

_LINE = re.compile(r"([0-9a-f]{64})  (.+)")
_COPY_AGAIN = "copy the buyer's folder again, byte for byte"


@dataclass(frozen=True)
class Tender:
    terms: Terms
    text: str
    """Its terms as they are stored."""
    manifest: str
    folder: Path | None = None
    """A tender that a submission brought has no files."""

    @property
    def digest(self) -> str:
        return tender_digest(self.manifest)

    @property
    def title(self) -> str:
        return f"{self.terms.name} ({self.digest[:12]})"

    @property
    def files(self) -> dict[str, str]:
        """Each file's checksum."""
        return {name: sha256 for sha256, name in _LINE.findall(self.manifest)}

    @classmethod
    def of(cls, text: str, manifest: str, place: object, folder: Path | None = None) -> Self:
        if f"{hashlib.sha256(text.encode()).hexdigest()}  {TERMS}" not in manifest.splitlines():
            raise InputError(f"the terms in {place} were changed after it was made", _COPY_AGAIN)
        try:
            if (version := json.loads(text)["version"]) > VERSION:
                cause = f"{place} is a tender of version {version}, newer than {VERSION}"
                raise InputError(cause, "upgrade seisbench")
            return cls(Terms.model_validate_json(text), text, manifest, folder)
        except (ValidationError, ValueError, LookupError, TypeError, RecursionError):
            raise InputError(f"the terms in {place} are damaged", _COPY_AGAIN) from None

    @classmethod
    def brought_by(cls, submission: Submission) -> Self:
        return cls.of(submission.terms, submission.manifest, f"submission {submission.id}")


def open_tender(name: str | Path) -> Tender:
    """A folder, or else a shipped tender such as score-small. Every file is checked."""
    folder = Path(name)
    if not (folder / TERMS).exists() and str(name) in (f"score-{size}" for size in SIZES):
        folder = SHIPPED / name
    if not (folder / TERMS).exists():
        raise InputError(f"{name} is not a tender's folder", "seisbench tender new makes one")
    with reading(folder / MANIFEST, "a list of checksums"):
        manifest = (folder / MANIFEST).read_bytes().decode()
    with reading(folder / TERMS, "a tender's terms"):
        text = (folder / TERMS).read_bytes().decode()
    tender = Tender.of(text, manifest, name, folder.absolute())
    for file, sha256 in tender.files.items():
        if not is_inside(file) or checksum(stamp(str(folder / file))) != sha256:
            raise InputError(f"{folder / file} was changed after the tender was made", _COPY_AGAIN)
    return tender


def is_inside(path: str) -> bool:
    return not (path.startswith(("/", "~")) or ".." in PurePosixPath(path).parts)


def seal(folder: Path) -> None:
    """List the checksums of all that the folder holds."""
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != MANIFEST)
    lines = (f"{checksum(stamp(str(path)))}  {path.relative_to(folder)}\n" for path in files)
    (folder / MANIFEST).write_bytes("".join(lines).encode())


def size_scored(tender: Tender) -> str | None:
    """Which size of the standard suite a tender is. A name alone does not make it one."""
    manifests = {size: SHIPPED / f"score-{size}" / MANIFEST for size in SIZES}
    return next((size for size in SIZES if manifests[size].read_text() == tender.manifest), None)
