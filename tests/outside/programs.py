"""The programs that the tests time, and the cases that they share."""

import json
import shlex
import sys
from pathlib import Path

from helpers import cli

DEVITO = shlex.join([sys.executable, "-m", "seisbench.adapters.devito_acoustic"])
SHOT = "run -P acoustic -so 8 -d 40 30 -t 400 --no-certify"
SURVEY = "survey -P acoustic -so 8 -d 90 40 -t 900 --shots 3 --no-certify"


def script(text):
    """A shell script as a program. `$1` is its job's folder."""
    path = Path("program.sh").absolute()
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def after_each_shot(solver, meddling):
    """The solver, with a shell command that runs before its `done`. `$shot` is the folder."""
    return script(
        f"""echo ready
        while read -r shot; do
            echo "$shot" | {solver} "$1" >/dev/null
            {meddling}
            echo done
        done"""
    )


def timed(flags, program, **options):
    return cli(*flags.split(), "--program", program, "-o", "out.h5", "--json", **options)


def record_of(flags, program, **options):
    (record,) = json.loads(timed(flags, program, **options).stdout)
    return record
