"""What the command line says first, offers in its help, and shows while it works."""

import io
import re
import time
from pathlib import Path

import numpy as np
import pytest
from click.shell_completion import BashComplete
from click.testing import CliRunner
from helpers import cli, run_json
from rich.console import Console

from seisbench.case import KEYS, flag
from seisbench.cli.group import seisbench
from seisbench.report import progress

SMALL = "-P acoustic -d 40 30 -so 4 --steps 60 -a off"


def test_four_ranks_answer_in_fifteen_lines_from_a_cold_cache():
    done = cli(
        "run -P tti", ranks=4, env={"SEISBENCH_CACHE": str(Path("cache").absolute())}, fresh=True
    )
    assert len((done.stdout + done.stderr).splitlines()) <= 15
    assert re.search(r"GPts/s.*verdict\ntti .* ok\n", done.stdout)


def test_details_come_after_the_table_and_only_when_asked_for():
    brief, full = (cli(f"run {SMALL} {more}") for more in ("", "--details"))
    assert "norms" not in brief.stdout and "repeat 3" not in brief.stderr
    assert full.stdout.index("verdict") < full.stdout.index("norms")
    assert "repeat 3 of 3" in full.stderr


def help_of(command):
    return CliRunner().invoke(seisbench, [command, "--help"], catch_exceptions=False).output


def test_every_key_is_offered_under_a_subject():
    texts = help_of("run") + help_of("survey")
    assert not [name for name in KEYS if not re.search(rf"^  (-\w+, )?{flag(name)}\b", texts, re.M)]
    groups = re.split(r"^\S.*:$", help_of("run"), flags=re.M)
    assert max(len(re.findall(r"^  -", group, re.M)) for group in groups) <= 10


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("survey", "--variant --operator --source --repeats --save-traces --save-fields"),
        ("test", "--repeats --warmup --certify --save-traces --details"),
        ("predict", "--variant --certify"),
        ("run-jit-backdoor", "--variant"),
        ("tune", "--autotune --block-shape"),
    ],
)
def test_a_command_does_not_offer_what_it_would_refuse_or_ignore(command, flags):
    offered = re.findall(r"^  (?:-\w+, )?(--[\w-]+)", help_of(command), re.M)
    assert "--shape" in offered
    assert not set(flags.split()) & set(offered)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("run -op jac", ["jacobian", "jacobian_adjoint"]),
        ("run -P visco", ["viscoelastic", "viscoacoustic", "viscous.py"]),
        ("show -P tt", ["tti"]),
        ("doctor --backend vec", ["vector"]),
        ("sweep sm", ["smoke", "small.yaml"]),
        ("submit weak", ["weak-scaling"]),
        ("sweep studies/", ["any file"]),
        ("run --wavelet w", ["any file"]),
    ],
)
def test_completion(typed, offered):
    for name in ("viscous.py", "small.yaml"):
        Path(name).touch()
    *words, start = typed.split()
    items = BashComplete(seisbench, {}, "seisbench", "").get_completions(words, start)
    assert ["any file" if item.type == "file" else item.value for item in items] == offered


def cache_advice(record):
    (advice,) = [warning for warning in record["warnings"] if "fit in the cache" in warning]
    return advice


def test_the_grid_that_is_advised_suits_the_case():
    (preset,) = run_json(SMALL)
    across, down = map(int, cache_advice(preset).partition("try -d ")[2].split())
    assert 3 * 4 * across * down > preset["machine"]["cache_bytes"]  # three arrays of float32
    np.full((40, 30), 2000, "f4").tofile("vp.bin")
    (from_file,) = run_json(SMALL, "--field", "vp=vp.bin", "--scheme", "devito")
    assert "-d" not in cache_advice(from_file)


def wait_for(pattern, stream):
    deadline = time.monotonic() + 20
    while not re.search(pattern, stream.getvalue()):
        assert time.monotonic() < deadline, stream.getvalue()
        time.sleep(0.01)


def test_a_terminal_gets_a_bar_with_the_time_left(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen = io.StringIO()
    with progress.showing_progress(Console(file=screen, force_terminal=True)) as announce:
        announce("[red]shot 2", 7200)
        wait_for(r"━.*\[red\]shot 2, about 2 h 0 min left", screen)


def test_a_log_gets_a_line_now_and_then_and_not_for_each_phase(monkeypatch):
    monkeypatch.setattr(progress, "SHORTEST_SILENCE_S", 0.05)
    log = io.StringIO()
    with progress.showing_progress(Console(file=log, force_terminal=False)) as announce:
        for shot in range(1000):
            announce(f"shot {shot}", 600)
        wait_for("shot 999, about 10 min left\n", log)
    assert len(log.getvalue().splitlines()) < 10
    assert "\x1b" not in log.getvalue()


@pytest.mark.parametrize(
    ("typed", "remedy"),
    [
        ("histroy", "mean history"),
        ("run -P acoustic -op gradient", "jacobian_adjoint"),
        ("compare a b --json --markdown", "give one"),
    ],
)
def test_a_slip_gets_one_line_with_the_right_remedy(typed, remedy):
    (line,) = cli(typed, status=2).stderr.splitlines()
    assert remedy in line
