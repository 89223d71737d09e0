"""What the suite does to save time changes no test's outcome."""

import signal
from pathlib import Path

import pytest
from helpers import python
from kept_kernels import KeptKernels


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("", 0),
        ("sys.exit(3)", 3),
        ("sys.exit('no')", 1),
        ("os.kill(os.getpid(), 9)", -signal.SIGKILL),
    ],
)
def test_a_fork_says_and_ends_as_a_fresh_process_does(ending, status):
    code = (
        "import atexit, os, sys; atexit.register(print, 'last')\n"
        "print(sys.argv, os.getcwd(), os.environ['SEISBENCH_WORD'], flush=True)\n"
        f"os.write(2, b'from C'); {ending}"
    )
    forked, fresh = (
        python("-c", code, "a b", env={"SEISBENCH_WORD": "é"}, status=status, fresh=fresh)
        for fresh in (False, True)
    )
    assert (forked.stdout, forked.stderr) == (fresh.stdout, fresh.stderr)


def test_forks_are_the_ranks_of_one_job_and_differ_in_their_hashes():
    code = (
        "from seisbench.machine.world import current_world\n"
        "hashes = current_world().gather(hash('a word'))\n"
        "if hashes: print(len(hashes), len(set(hashes)))"
    )
    assert python("-c", code, ranks=3, timeout=60).stdout == "3 2\n"


def test_a_variable_that_is_read_at_the_start_gets_a_fresh_process():
    code = "import sys; print('seisbench' in sys.modules)"
    assert python("-c", code).stdout == "True\n"
    assert python("-c", code, env={"LD_LIBRARY_PATH": "elsewhere"}).stdout == "False\n"


def test_kernels_are_kept_until_their_code_changes_and_measurements_never(tmp_path, monkeypatch):
    monkeypatch.delenv("SEISBENCH_TEST_CACHE", raising=False)
    for folder in ("seisbench/machine", "first", "same", "lowering", "compiling"):
        Path(folder).mkdir(parents=True)
    for kind in ("source", "library", "tuning", "roofline", "speed"):
        Path(f"first/key.{kind}").touch()
    KeptKernels(tmp_path).take_from(Path("first"))

    def lent_to(cache):
        KeptKernels(tmp_path).lend_to(Path(cache))
        return {path.name for path in Path(cache).iterdir()}

    assert lent_to("same") == {"key.source", "key.library"}
    Path("seisbench/case.py").write_text("changed")
    assert lent_to("lowering") == {"key.library"}
    Path("seisbench/machine/toolchain.py").write_text("changed")
    assert lent_to("compiling") == set()
