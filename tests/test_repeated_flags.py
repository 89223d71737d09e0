"""No flag of any command drops one of the values that it is given."""

import click
import pytest

from seisbench import sweep
from seisbench.cli.group import COMMANDS, seisbench
from seisbench.errors import InputError


def resolved(*words):
    return seisbench.resolve_command(click.Context(seisbench), list(words))[1]


def refusal(words):
    with pytest.raises((click.UsageError, InputError)) as refused:
        seisbench(words.split(), standalone_mode=False)
    return str(refused.value)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_keeps_both_values_or_refuses_them(name):
    for option in (each for each in resolved(name).params if isinstance(each, click.Option)):
        short, long = min(option.opts, key=len), max(option.opts, key=len)
        if option.secondary_opts:
            assert "contradict" in refusal(f"{name} {option.secondary_opts[0]} {long}")
            resolved(name, long, long)
        elif not (option.is_flag or option.multiple):
            assert f"one {long}, not 1 and 2; " in refusal(f"{name} {short} 1 {long}=2")
            resolved(name, short, "1", long, "1")


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("run -P acoustic --source 100 20 --source 100 40", "100 20 and 100 40; for several"),
        ("run -P acoustic -d 30 30 -d 30 30 30", "one --shape"),
        ("run-jit-backdoor -P acoustic --dump-norms --dump-norms file", "none and file"),
        ("run -P acoustic --field vp=a.npy --field VP=b.npy", "vp twice"),
        ("run -P acoustic --tag run=a --tag run=b", "run twice"),
        ("run -P acoustic --schedule time_tile=1 --schedule time-tile=2", "time_tile twice"),
        ("sweep smoke --tag run=a --tag run=b", "run twice"),
        ("sweep smoke --set space_order=4 --set Space-Order=8", "KEY=A,B"),
        ("sweep smoke --set steps=4 --set tn=80", "contradict"),
        ("submit smoke --set weak_scaling=1,2 --set ranks=4", "contradict"),
        ("compare a b --weight problem=tti:3 --weight problem=tti:1", "contradict"),
    ],
)
def test_two_values_for_one_thing_are_refused(words, named):
    assert named in refusal(words)


@pytest.mark.parametrize(
    "words",
    [
        "run -P acoustic -P tti -so 4 -so 8 -bs 8 8 -bs 16 16 --source 100 20 --source 100 20",
        "run -P acoustic --arch --steps --steps 4",
        "sweep smoke --set space_order=4 --set ranks=2 --set ranks=2",
        "compare a b --weight problem=tti:3 --weight problem=elastic:1",
        "show results --where ranks=1 --where ranks=2",
    ],
)
def test_repeats_that_lose_nothing_pass(words):
    name, *rest = words.split()
    assert resolved(name, *rest).make_context(name, rest).params


def test_a_python_caller_cannot_set_a_key_twice_either():
    with pytest.raises(InputError, match="contradict"):
        sweep("smoke", overrides=["space_order=4", "space_order=8"])
