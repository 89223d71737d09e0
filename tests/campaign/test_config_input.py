"""Configs as people save them, the limits on them, and that none can run code."""

import sys
from pathlib import Path

import pytest
from helpers import BIN, cli, launch

from seisbench.errors import InputError
from seisbench.record import BEFORE_IT_WAS_A_KEY, Record, Tuning
from seisbench.results.store import open_output
from seisbench.studies.campaign.case_file import read_case
from seisbench.studies.campaign.config import read_config
from seisbench.studies.campaign.expansion import expand

CLEAN = """\
name: étude
defaults:
  shape: [256, 256, 256]
  steps: 1000
  autotune: "off"
sweep:
  problem: [acoustic_sa]
  space_order: [4, 8]
"""


def write(content, name="study.yaml"):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def launches(content, *overrides):
    return expand(read_config(write(content), overrides))


def test_the_clean_file():
    cases = [item.case for item in launches(CLEAN)]
    assert [(c.problem, c.shape, c.steps, c.autotune, c.space_order) for c in cases] == [
        ("acoustic_sa", (256, 256, 256), 1000, "off", order) for order in (4, 8)
    ]


UNTIDY = {
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")},
    "a comment in windows-1252": CLEAN.encode() + "# café au lait".encode("cp1252"),
    "big-endian utf-16": f"\N{BYTE ORDER MARK}{CLEAN}".encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace("  ", "\t").replace(": ", ":\t"),
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "letter case": CLEAN.upper().replace("ÉTUDE", "étude"),
    "hyphens": CLEAN.replace("_", "-"),
    "bare off": CLEAN.replace('"off"', "off"),
    "false": CLEAN.replace('"off"', "false"),
    "exponent": CLEAN.replace("1000", "1e3"),
    "leading zero": CLEAN.replace("1000", "01000"),
    "quoted numbers": CLEAN.replace("1000", "'1000'").replace("[4, 8]", '["4", "8"]'),
    "scalar for a list": CLEAN.replace("[acoustic_sa]", "acoustic_sa"),
    "list without brackets": CLEAN.replace("[4, 8]", "4, 8"),
    "shape with x": CLEAN.replace("[256, 256, 256]", "256x256x256"),
    "one shape swept": CLEAN.replace("  shape: [256, 256, 256]\n", "") + "  shape: [256, 256, 256]",
    "document marks": f"---\n{CLEAN}...\n---\n",
    "merge key": CLEAN.replace("steps: 1000", "<<: {steps: 1000, autotune: max}"),
    "an anchor defined again": CLEAN.replace("[256, 256, 256]", "[&n 256, *n, *n]").replace(
        "[4, 8]", "[&n 4, *n, 8]"
    ),
    "a value twice": CLEAN.replace("[4, 8]", "[4, 8, 4.0]"),
}


@pytest.mark.parametrize("content", UNTIDY.values(), ids=UNTIDY)
def test_untidy_files_give_the_clean_result(content):
    assert launches(content) == launches(CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "  Space-Order: 2\n", r"line 9: Space-Order is given twice \(first on line 8"),
        (CLEAN + "\tnbl: 2\n", "line 9: tabs and spaces"),
        (CLEAN.encode("cp1252"), "line 1: .* save it as UTF-8"),
        (CLEAN + "  nbl: [1\n", "bad YAML.*line 9"),
        (CLEAN + "  rank: 2\n", "line 9: unknown key 'rank'; did you mean ranks"),
        (CLEAN + "  operator:\n  - forward\n  - ajoint\n", "line 11: operator .* mean adjoint"),
        (CLEAN + "  topology: [2, 1]\n", "line 9: .* write 2x1"),
        (CLEAN + "  nbl: []\n", "line 9: nbl has an empty list"),
        (CLEAN + "nbl: 3\n", "line 9: nbl belongs under"),
        (CLEAN + "exlude: []\n", "line 9: .* did you mean exclude"),
        (CLEAN + "exclude: {problem: acoustic_sa}\n", "leaves no case"),
        (CLEAN + "timeout: soon\n", "line 9: timeout must be a time"),
        (CLEAN + "strong_scaling: 1\nweak_scaling: 1\n", "line 10: .* keep one"),
        (CLEAN + "---\nname: b\n", "line 10: a second YAML document"),
        ("", "names no problem"),
        ("- acoustic\n", "expected lines of `key: value`"),
        ("a: &a [*a]\n", r"line 1: \*a has no anchor"),
        ("a: 1\nb: *c\n", r"line 2: \*c has no anchor"),
        (b"\x89HDF\r\n\x1a\n\0\0\0", "not a text file"),
    ],
)
def test_mistakes_name_their_line(content, message):
    with pytest.raises(InputError, match=message):
        launches(content)


BOMBS = {
    "bytes": ("#" * 5_000_000, "1,000,000 bytes"),
    "nesting": ("sweep: " + "[" * 400_000, "nest"),
    "aliases": (
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(15)),
        "200,000 values",
    ),
    "long text in aliases": (f"a: &a {'x' * 500_000}\nb: [{'*a,' * 100_000}]", "200,000 values"),
    "nesting by aliases": (
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(500)),
        "20 levels",
    ),
    "cases": (
        CLEAN + "".join(f"  {key}: {list(range(1, 999))}\n" for key in ("nbl", "f0", "ranks")),
        "limit is 100,000",
    ),
    "launches": (CLEAN + "launches: 2e9", "limit is 100,000"),
    "exclusions": (CLEAN + "exclude:\n" + "- nbl: 1\n" * 5000, "200 exclusions"),
}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
@pytest.mark.parametrize(("content", "message"), BOMBS.values(), ids=BOMBS)
def test_limits_refuse_under_a_cap_on_memory_and_time(content, message):
    capped = ["prlimit", f"--data={2**29}", "--cpu=10", BIN / "seisbench"]
    result = launch([*capped, "sweep", write(content), "--dry-run"], status=2)
    assert message in result.stderr
    assert result.stderr.count("\n") == 1


DANGEROUS = [
    {"problem": "mine.py"},
    {"compiler": "./cc"},
    {"compiler": "sh"},
    {"compiler": "gcc -fplugin=a.so"},
    *({"cflags": f"-O3 {flag}"} for flag in ("-fplugin=a.so", "-B.", "@flags", "-Wl,a.o", "a.c")),
    *({"cflags": flag} for flag in ("-include a.h", "-Dfloor=abort", "-mllvm -load=a", "-specs=a")),
    {"opt": "('advanced', {'par-tile': ('1); abort(',)})"},
]


@pytest.mark.parametrize("keys", DANGEROUS, ids=str)
def test_what_can_run_code_needs_the_flag_in_every_kind_of_file(keys):
    case = {"problem": "acoustic", **keys}
    open_output("run.h5").add(Record(status="ok", case=case))
    readers = [
        lambda allow: read_case(write(str(case)), allow),
        lambda allow: read_case("run.h5", allow),
        lambda allow: read_config(write(f"cases: [{case}]"), (), allow).cases[0],
        lambda allow: read_config(write(f"sweep: {case}"), (), allow).sweep,
    ]
    for read in readers:
        with pytest.raises(InputError, match="--allow-plugins"):
            read(False)
        assert read(True).keys() - BEFORE_IT_WAS_A_KEY.keys() == case.keys()


def test_plain_compilers_and_flags_need_no_flag():
    keys = {"compiler": "gcc-12", "cflags": "-O3 -march=znver3 -fno-math-errno -mno-avx512f"}
    assert read_case(write(str(keys)), False) == keys


@pytest.mark.parametrize("command", ["sweep", "submit"])
@pytest.mark.parametrize(
    "problem", ["mine.py", "!!python/object/apply:os.mkdir [made]"], ids=["plug-in", "tag"]
)
def test_nothing_is_run_by_reading_a_campaign(command, problem):
    write("import os; os.mkdir('made')", "mine.py")
    result = cli(command, write(f"defaults:\n  problem: {problem}"), "--dry-run", status=2)
    assert "line 2" in result.stderr
    assert not Path("made").exists()


def test_paths_start_at_the_file_that_names_them(tmp_path):
    path = write("field: {VP: vp é.npy}\nreceivers: line.csv\nsteps:\n", "my study/case.yaml")
    assert read_case(path, False) == {
        "field": {"vp": str(tmp_path / "my study/vp é.npy")},
        "receivers": str(tmp_path / "my study/line.csv"),
    }


def test_options_of_opt_keep_their_types():
    path = write("opt: [advanced, {cire-rotate: false, par-tile: [8, 4]}]")
    assert read_case(path, False)["opt"] == str(
        ("advanced", {"cire-rotate": False, "par-tile": (8, 4)})
    )


def test_a_replay_takes_the_last_run_or_the_named_one_with_its_blocks():
    tuning = Tuning(block_shapes={"z": [16, 8], "a": [4, 32]})
    first = Record(status="ok", case={"problem": "tti", "from_the_future": 1}, tuning=tuning)
    output = open_output("runs.h5")
    output.add(first)
    output.add(Record(status="ok", case={"problem": "elastic"}))
    as_it_ran = {"scheme": "devito", "free_surface": False, "snapshot_every": 1}
    as_it_ran |= {"weights": "taylor", "time_correction": False}
    assert read_case("runs.h5", False) == {"problem": "elastic", **as_it_ran}
    for name in (first.id, first.id[-6:]):
        replayed = read_case(f"runs.h5:{name}", False)
        assert replayed == {"problem": "tti", "block_shape": ((16, 8), (4, 32)), **as_it_ran}
    with pytest.raises(InputError, match="has no run nope"):
        read_case("runs.h5:nope", False)
