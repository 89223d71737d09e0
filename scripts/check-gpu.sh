#!/usr/bin/env bash
# Compares the programming models on a real GPU. Each back end that works here is checked for its
# answers, and then timed on every problem, in mixed precision too if it has that. It ends with a
# Markdown table and the card's roofs, and stops at the first wrong answer.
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
read -ra problems <<<"${PROBLEMS:-acoustic acoustic_sa tti elastic elastic_tti viscoelastic viscoacoustic}"
read -ra sweep <<<"${SWEEP:---check invariance -so 8 -d 11 13 17}"

mkdir -p "$folder"
working=()
for backend in "${backends[@]}"; do
    if seisbench doctor --backend "$backend" "${flags[@]}" &>"$folder/doctor-$backend.txt"; then
        working+=("$backend")
    else
        echo "$backend does not work here; see $folder/doctor-$backend.txt"
    fi
done
((${#working[@]})) || exit 3

seisbench roofline --backend "${working[0]}" "${flags[@]}" | tee "$folder/roofline.txt"
speeds=$(mktemp -u "$folder/speeds-XXXXXX.h5")
for backend in "${working[@]}"; do
    chosen=(--backend "$backend" "${flags[@]}" "${problems[@]/#/--problem=}")
    seisbench test "${chosen[@]}" --ranks 1 "${sweep[@]}" -o "$folder/correctness"
    for dtype in "${dtypes[@]}"; do
        if [[ $dtype == mixed ]]; then
            [[ $backend =~ ^(cuda|hip|opencl)$ ]] || continue
            seisbench test "${chosen[@]}" --dtype mixed --ranks 1 "${sweep[@]}" -o "$folder/correctness-mixed"
        fi
        seisbench run "${chosen[@]}" --dtype "$dtype" -so 8 -d "${SHAPE:-320x320x320}" \
            --steps "${STEPS:-100}" -a basic -o "$speeds"
    done
done

echo
seisbench export "$speeds" --format markdown | tee "$folder/speeds.md"
cat "$folder/roofline.txt"
