#!/bin/bash
# One rank a GPU. Activate seisbench's environment, with its cuda or hip extra, then:
#   sbatch --partition=NAME --account=NAME gpu.sbatch [flags of seisbench run]
#SBATCH --job-name=seisbench-gpu
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=8
#SBATCH --threads-per-core=1
#SBATCH --time=00:30:00
set -euo pipefail

# The case to run when sbatch is given no flags for it.
(($#)) || set -- -P acoustic -so 8 -d 1024 1024 1024 --steps 200
[[ " $*" == *" --device"* ]] || set -- --device gpu "$@"

# srun's MPI plug-in must match your MPI: pmi2 for MPICH, pmix for Open MPI. To override the site's
# default, export SLURM_MPI_TYPE. If the site has no default, this script uses pmi2.
if [[ $(scontrol show config) =~ MpiDefault\ *=\ *(none|\(null\)) ]]; then
    export SLURM_MPI_TYPE="${SLURM_MPI_TYPE:-pmi2}"
fi
export OMP_NUM_THREADS="$SLURM_CPUS_PER_TASK"

# Every rank sees all of its node's GPUs, and the node's nth rank takes the nth GPU.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --cpu-bind=cores --export=ALL --kill-on-bad-exit=1 \
    seisbench run "$@"
