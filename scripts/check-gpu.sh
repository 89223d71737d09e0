#!/usr/bin/env bash
# Checks and times a real GPU, with what matters most first. Each step adds to FOLDER/report.md as
# it ends, so the script may be stopped at any time. It exits with 1 if any step failed.
#
#   scripts/check-gpu.sh [FOLDER [FLAGS...]]    FLAGS, such as --compiler clang, go to every step
#
# DEVICE, BACKENDS, DTYPES, SHAPE, STEPS, PROBLEMS and SWEEP change what it covers. SWEEP=--full
# checks all.
set -euo pipefail

folder=${1:-gpu-check}
shift || true
flags=(--device "${DEVICE:-gpu}" "$@")
read -ra backends <<<"${BACKENDS:-cuda hip opencl openmp openacc}"
read -ra dtypes <<<"${DTYPES:-float32 mixed}"
read -ra problems <<<"${PROBLEMS:-acoustic tti elastic acoustic_sa viscoacoustic viscoelastic elastic_tti}"
read -ra sweep <<<"${SWEEP:---check invariance -so 8 -d 11 13 17}"

mkdir -p "$folder"
report=$folder/report.md
speeds=$(mktemp -u "$folder/speeds-XXXXXX.h5")
# A remembered schedule would keep the tuner from timing its choices.
SEISBENCH_CACHE=$(mktemp -d)
export SEISBENCH_CACHE
trap 'rm -r "$SEISBENCH_CACHE"' EXIT
failed=()

step() { # TITLE COMMAND...
    printf '\n## %s\n\n```text\n' "$1" | tee -a "$report"
    "${@:2}" 2>&1 | tee -a "$report" || failed+=("$1")
    printf '```\n\nEnded after %s s.\n' $SECONDS | tee -a "$report"
}

answers() { # BACKEND DTYPE PROBLEM...
    local each=("${@:3}") precision=()
    [[ $2 != mixed ]] || precision=(--dtype mixed)
    step "Answers: $*" seisbench test --backend "$1" "${flags[@]}" "${precision[@]}" \
        "${each[@]/#/--problem=}" --ranks 1 "${sweep[@]}" -o "$folder/correctness"
}

speed() { # BACKEND DTYPE PROBLEM TUNING
    step "Speed: $1 $2 $3, tuning $4" seisbench run --backend "$1" "${flags[@]}" --dtype "$2" -P "$3" \
        -so 8 -d "${SHAPE:-512x512x512}" --steps "${STEPS:-100}" -a "$4" -o "$speeds"
    [[ ! -e $speeds ]] || seisbench export "$speeds" --format markdown >"$folder/speeds.md"
}

gains() { # PROBLEM
    seisbench export "$speeds" -P "$1" | python3 -c '
import json, statistics, sys
tuning, first = json.load(sys.stdin)[0]["tuning"], {}
for trial in tuning["trials"]:
    if trial["samples_s"]:
        seconds = statistics.median(trial["samples_s"])
        print("{nest}={choice}: {:.2f}".format(first.setdefault(trial["nest"], seconds) / seconds, **trial))
print("the winner:", tuning["schedule"])'
}

check() { # BACKEND TUNING
    local dtype=${dtypes[0]} problem
    answers "$1" "$dtype" "${problems[0]}"
    [[ $2 == basic ]] || step Roofs seisbench roofline --backend "$1" "${flags[@]}"
    for problem in "${problems[@]:0:3}"; do
        speed "$1" "$dtype" "$problem" "$2"
        [[ $2 == basic ]] || step "Each choice's speed over the default's: $problem" gains "$problem"
    done
    for problem in "${problems[@]:3}"; do speed "$1" "$dtype" "$problem" basic; done
    ((${#problems[@]} == 1)) || answers "$1" "$dtype" "${problems[@]:1}"
    for dtype in "${dtypes[@]:1}"; do
        [[ $dtype != mixed || $1 =~ ^(cuda|hip|opencl)$ ]] || continue
        for problem in "${problems[@]}"; do speed "$1" "$dtype" "$problem" basic; done
        answers "$1" "$dtype" "${problems[@]}"
    done
}

echo "# A check of the GPU, $(date)" | tee -a "$report"
tuning=aggressive # Only the first back end that works gets the roofs and the long search.
for backend in "${backends[@]}"; do
    if seisbench doctor --backend "$backend" "${flags[@]}" &>"$folder/doctor-$backend.txt"; then
        check "$backend" $tuning
        tuning=basic
    else
        echo "$backend does not work here; see $folder/doctor-$backend.txt"
    fi
done
[[ $tuning == basic ]] || exit 3

[[ ! -e $speeds ]] || tee -a "$report" <"$folder/speeds.md"
if ((${#failed[@]})); then
    printf 'failed: %s\n' "${failed[@]}" | tee -a "$report"
    exit 1
fi
