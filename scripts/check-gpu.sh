#!/usr/bin/env bash
# The whole check on a real GPU: the set-up, the correctness sweep, the card's bandwidth, then each
# problem's speed beside Devito's own solver. It ends with a Markdown table, and stops at the first
# step that fails.
#
#   scripts/check-gpu.sh [FOLDER [FLAGS...]]    FLAGS, such as --compiler clang, go to every step
#
# DEVICE, SHAPE, STEPS, PROBLEMS and SWEEP shrink it for a rehearsal.
set -euo pipefail

folder=${1:-gpu-check}
shift || true
flags=(--device "${DEVICE:-gpu}" "$@")
read -ra problems <<<"${PROBLEMS:-acoustic acoustic_sa tti elastic viscoelastic viscoacoustic}"
read -ra sweep <<<"${SWEEP:---full --ranks 1}"

seisbench doctor "${flags[@]}"
mkdir -p "$folder"
seisbench test "${flags[@]}" "${sweep[@]}" -o "$folder/correctness"
seisbench roofline "${flags[@]}" | tee "$folder/roofline.txt"

speeds=$(mktemp -u "$folder/speeds-XXXXXX.h5")
for problem in "${problems[@]}"; do
    variants=(--variant tuned)
    [[ $problem == viscoacoustic ]] || variants+=(--variant reference)
    # An array model, since Devito holds a constant one in scalars and so moves far fewer bytes.
    seisbench run "${flags[@]}" -P "$problem" "${variants[@]}" --model layered -so 8 \
        -d "${SHAPE:-512x512x512}" --steps "${STEPS:-200}" -o "$speeds"
done

echo
seisbench export "$speeds" --format markdown | tee "$folder/speeds.md"
cat "$folder/roofline.txt"
