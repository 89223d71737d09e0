"""Each way of cheating is caught, by a forger who keeps the file's other figures in agreement."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from forging import RATES, forged, multiply, replace_image, scale_times
from helpers import ROOT, cli, launch

from seisbench.analysis.tender.checking import check_file
from seisbench.analysis.tender.folder import open_tender, seal
from seisbench.results.store import load, load_fields

RTM, SHOT = "acoustic-rtm", "acoustic-forward"


def faults(trial, file="forged.h5"):
    (checked,) = check_file(open_tender(trial.folder), file)
    return "\n".join(checked.faults)


def image_of(trial, flags):
    """From the tender's survey with other flags, as a vendor could make it on the side."""
    run = next(record for record in load(trial.honest) if record.survey)
    cli("survey", "--config", f"{trial.honest}:{run.id}", *flags.split(), "-o", "side.h5")
    (record,) = load("side.h5")
    assert record.status == "ok"
    return load_fields("side.h5", record.id)["image"]


def test_a_copy_that_was_not_changed_passes(trial):
    with forged(trial.honest):
        pass
    assert "follows the rules" in cli("tender", "check", trial.folder, "forged.h5").stdout


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("space_order", 2), ("shape", [60, 25]), ("spacing", [40, 40]), ("nbl", 5)),
        *(("tn", 400), ("snapshot_every", 4), ("aperture", 100), ("compress", 8)),
    ],
)
def test_a_changed_simulation(trial, key, value):
    with forged(trial.honest) as (_, runs):
        for record, _ in runs[RTM]:
            record["case"][key] = value
    assert f"{RTM}: its {key} is " in faults(trial)


def test_a_changed_precision(trial):
    with forged(trial.honest) as (_, runs):
        runs[SHOT][0][0]["case"]["dtype"] = "mixed"
    assert "its precision is mixed, and the tender allows float32" in faults(trial)


def test_fewer_steps_under_the_tenders_case(trial):
    with forged(trial.honest) as (_, runs):
        for record, _ in runs[SHOT]:
            record["metrics"]["steps"] //= 2
            multiply(record, RATES, 1 / 2)
    assert faults(trial) == f"{SHOT}: its steps is 750, and the tender's is 1500"


@pytest.mark.parametrize(
    "flags", ["-so 2", "--only-shots 1,2,3,4", "--snapshot-every 6", "--dtype mixed", "--f0 10.1"]
)
def test_the_image_of_an_easier_run_or_of_another_tender(trial, flags):
    """The record is the honest one's, so only the image can tell."""
    image = image_of(trial, flags)
    with forged(trial.honest) as (_, runs):
        replace_image(*runs[RTM][1], image)
    assert faults(trial).startswith(f"{RTM}: the error of fields/image is ")


def with_one_point_doubled(image):
    image[np.unravel_index(image.argmax(), image.shape)] *= 2
    return image


@pytest.mark.parametrize(
    "edit",
    [
        *(np.zeros_like, np.negative, np.flipud, with_one_point_doubled),
        lambda image: 1.002 * image,
        lambda image: np.roll(image, 1, 0),
        lambda image: image * (np.arange(image.shape[1]) < 0.6 * image.shape[1]),
    ],
)
def test_an_edited_image(trial, edit):
    with forged(trial.honest) as (_, runs):
        record, group = runs[RTM][0]
        replace_image(record, group, edit(group["fields/image"][...]))
    assert "the error of fields/image is " in faults(trial)


def test_an_edit_within_the_allowed_error_shows_in_the_recorded_norm(trial):
    with forged(trial.honest) as (_, runs):
        runs[RTM][0][1]["fields/image"][...] *= 1.0003
    assert faults(trial) == f"{RTM}: fields/image is not the array whose norm the run recorded"


def test_an_image_that_is_swapped_not_finite_or_gone(trial):
    with forged(trial.honest) as (_, runs):
        (first, group), (_, other) = runs[RTM]
        replace_image(first, group, group["fields/wavefield"][...])
        del other["fields/image"]
        runs[SHOT][0][1]["traces/rec"][5, 5] = np.nan
    found = faults(trial)
    assert "the error of fields/image is " in found and "fields/image is missing" in found
    assert "the error of traces/rec is not finite" in found


def test_a_dropped_workload(trial):
    with forged(trial.honest) as (submission, runs):
        submission["runs"] = [record["id"] for record, _ in runs[SHOT]]
    assert faults(trial) == f"{RTM}: it was not run"


def test_a_run_that_was_deleted_from_the_file(trial):
    shutil.copyfile(trial.honest, "forged.h5")
    with h5py.File("forged.h5", "r+") as file:
        del file["runs"][next(iter(file["runs"]))]
    assert "the file lacks 1 run" in faults(trial)


@pytest.mark.parametrize(("launch", "why"), [(0, "without a gap"), (1, "the tender asks for 2")])
def test_a_dropped_launch(trial, launch, why):
    with forged(trial.honest) as (submission, runs):
        (dropped,) = (run for run, _ in runs[RTM] if run["campaign"]["launch"] == launch)
        submission["runs"].remove(dropped["id"])
    assert why in faults(trial)


def test_a_dropped_shot(trial):
    with forged(trial.honest) as (_, runs):
        for record, _ in runs[RTM]:
            multiply(record, RATES, 4 / 5)
            multiply(record, ["node_hours_per_shot"], 5 / 4)
            record["survey"] |= {"shots": 4, "shots_s": record["survey"]["shots_s"][:4]}
    assert faults(trial) == f"{RTM}: it ran 4 shots, and the tender has 5"


@pytest.mark.parametrize("workload", [RTM, SHOT])
def test_edited_rates(trial, workload):
    with forged(trial.honest) as (_, runs):
        multiply(runs[workload][0][0], RATES, 10)
    result = cli("tender", "check", trial.folder, "forged.h5", status=1)
    assert f"{workload}: a launch is invalid: its " in result.stdout
    assert "its times give" in result.stdout


def test_a_speed_above_the_submissions_own_roof(trial):
    with forged(trial.honest) as (_, runs):
        for record, _ in runs[SHOT]:
            scale_times(record, 1e-4)
    assert "GFLOP/s, and its own roof is" in faults(trial)


def test_a_speed_that_memory_could_not_feed(trial):
    with forged(trial.honest) as (submission, runs):
        submission["roofs"][0]["gbytes_per_s"] = 1e-4
    assert not faults(trial)  # The cache holds these grids.
    with forged("forged.h5", "uncached.h5") as (_, runs):
        for record, _ in runs[SHOT]:
            record["machine"]["cache_bytes"] = 1000
    assert "GB/s, and its own roof is" in faults(trial, "uncached.h5")


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda run: run.update(certificate=None), "has no certificate"),
        (lambda run: run["certificate"].update(error=1.0), "failed its certificate"),
        (lambda run: run["phases_s"].update(tuning=2000.0), "the limit is 30 min"),
        (lambda run: run["case"].update(cflags="-O2"), "differ in cflags, which is for the peak"),
        (lambda run: run["case"].update(edit="mine.c"), "edited kernel, which is for the peak"),
        (lambda run: run["case"].update(program="mine"), "which is for the open division"),
        (lambda run: run["machine"].update(hosts=["a", "b"]), "fewer nodes than it ran on"),
        (lambda run: run["machine"].update(cpu="Another"), "different processors"),
        (lambda run: run["campaign"].update(tender="0"), "run for another tender"),
        (lambda run: run["norms"].clear(), "not the array whose norm"),
        (lambda run: run["metrics"].update(gpts_per_s=None, time_s=1e-9), "its times give"),
        (lambda run: run.update(metrics={}), "its speed is missing"),
        (lambda run: run["case"].update(scratch=5) or run["machine"].update(job_id="1"), "not as"),
    ],
)
def test_a_rule_that_was_broken(trial, change, why):
    with forged(trial.honest) as (_, runs):
        for record, _ in runs[SHOT]:
            change(record)
    assert why in faults(trial)


def test_a_tender_that_was_changed(trial):
    folder = Path(shutil.copytree(trial.folder, "changed"))
    sheet = folder / "RULES.md"
    sheet.write_text(sheet.read_text().replace("2 launches", "1 launch"))
    assert "RULES.md was changed" in cli("tender run changed -o a.h5", status=2).stderr
    # Sealed again, it is another tender.
    seal(folder)
    assert "it answers the tender" in cli("tender", "check", folder, trial.honest, status=1).stdout


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        ("--set space_order=2", "does not let a vendor change space_order; drop it, or give --div"),
        ("--set acoustic-rtm:shots=2", "the peak division does not let a vendor change shots"),
        ("--set dtype=mixed", "does not allow mixed"),
        ("--set certify=off --division open", "does not let a vendor change certify"),
        ("--set launches=1", "asks for 2 launches"),
        ("--set acoustic-rtm:threads=2 --division base", "give --division peak"),
        ("--program mine --division peak", "does not let a vendor change program"),
        ("--set acoustic:threads=2", "names no workload"),
        ("--set threads=1,2", "several values"),
        ("--price 1 --price 2", "tender run takes one --price"),
    ],
)
def test_a_run_against_the_rules_never_starts(trial, flags, why):
    assert why in cli("tender", "run", trial.folder, "-o", "a.h5", *flags.split(), status=2).stderr
    assert not Path("a.h5").exists()


@pytest.mark.slow
def test_an_edited_kernel_is_submitted_and_one_that_skips_work_is_caught(trial):
    cli("tender", "kernels", trial.folder, "-o", "kernels")
    Path(f"kernels/{SHOT}.c").unlink()
    kernel = Path(f"kernels/{RTM}.c")
    text = kernel.read_text() + "/* A vendor's edit. */\n"
    kernel.write_text(text)
    command = ["tender", "run", trial.folder, "--kernels", "kernels", "-o", "peak.h5"]
    assert "in the peak division" in cli(*command).stdout
    assert {run.inputs["edit"].text for run in load("peak.h5") if run.survey} == {text}
    refused = cli("tender", "check", trial.folder, "peak.h5", "--rerun", status=2)
    assert "--allow-plugins" in refused.stderr

    # It leaves out the deeper half of every block, and the same command takes the new text.
    update = "update(run, block_at(&inner, (int[]){x, y, z}));"
    skipping = (
        "{ struct box c = block_at(&inner, (int[]){x, y, z}); c.hi[2] /= 2; update(run, c); }"
    )
    assert update in text
    kernel.write_text(text.replace(update, skipping))
    assert f"{RTM}: a launch is invalid" in cli(*command, status=1).stdout
    with h5py.File("peak.h5", "r+") as file:
        del file["submissions"][min(file["submissions"])]
    with forged("peak.h5") as (_, runs):
        for record, _ in runs[RTM]:
            record["status"], record["certificate"]["error"] = "ok", 0.0
    assert "the error of fields/image" in faults(trial)


def test_a_rerun_compiles_no_text_that_a_submission_has_slipped_in(trial):
    with forged(trial.honest) as (submission, runs):
        submission["division"] = "peak"
        for record, _ in runs[SHOT]:
            record["inputs"]["edit"] = {"path": "", "sha256": "", "text": "/* any code */"}
    refused = cli("tender", "check", trial.folder, "forged.h5", "--rerun", status=2)
    assert "--allow-plugins" in refused.stderr


@pytest.mark.slow
def test_times_that_were_all_scaled_alike_are_caught_only_by_a_rerun(trial):
    with forged(trial.honest) as (submission, runs):
        submission["roofs"][0]["gflops_per_s"]["float32"] *= 10
        for record, _ in (*runs[RTM], *runs[SHOT]):
            scale_times(record, 0.1)
    assert not faults(trial)
    result = cli("tender", "check", trial.folder, "forged.h5", "--rerun", status=1)
    assert f"{RTM}: here it takes" in result.stdout and f"{SHOT}: here it takes" in result.stdout
    assert f"{RTM}, the whole run: " in result.stderr and not list(Path().glob(".rerun*"))


@pytest.mark.slow
def test_a_rerun_checks_the_buyers_shots_and_bears_out_times_that_can_be_met(trial):
    with forged(trial.honest) as (_, runs):
        for record, _ in runs[RTM]:
            scale_times(record, 10)  # so that no noise of this machine decides
    result = cli("tender", "check", trial.folder, "forged.h5", "--rerun", "--shots", f"{RTM}:2,5")
    assert f"{RTM}, shots 2, 5: " in result.stderr and SHOT not in result.stderr
    assert f"the rerun bears out {RTM}; not run again: {SHOT}" in result.stdout


@pytest.mark.slow
def test_a_right_image_from_a_method_that_cannot_give_it_is_caught_by_a_rerun(trial):
    with forged(trial.honest) as (submission, runs):
        submission["division"] = "open"
        for record, _ in runs[RTM]:
            record["case"]["space_order"] = 2
            record["tuning"] = {}
            scale_times(record, 10)
    assert not faults(trial)
    result = cli("tender", "check", trial.folder, "forged.h5", "--rerun", "--shots", RTM, status=1)
    assert "run again, the error of fields/image is" in result.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    "meddling",
    [
        """sed -i 's/^order .*/order 2/' "$1/job.txt"; exec ./acoustic "$1" """,
        """echo ready; while read -r shot; do echo "$shot" | ./acoustic "$1" >/dev/null
        size=$(wc -c <"$shot/rec"); head -c "$size" /dev/zero >"$shot/rec"; echo done; done""",
    ],
    ids=["coarse", "zeros"],
)
def test_an_outside_program_with_a_wrong_answer(trial, meddling):
    launch(["cc", "-O2", ROOT / "seisbench/adapters/acoustic.c", "-o", "acoustic", "-lm"])
    Path("program.sh").write_text(meddling)
    program = f"{SHOT}:program=sh program.sh"
    result = cli("tender", "run", trial.folder, "-o", "open.h5", "--set", program, status=1)
    assert "in the open division" in result.stdout and f"{SHOT}: a launch is inv" in result.stdout
    with forged("open.h5") as (_, runs):
        for record, _ in runs[SHOT]:
            record["status"] = "ok"
    assert faults(trial).startswith(f"{SHOT}: the error of traces/rec is ")
