#!/bin/bash
# Strong scaling as a job array: task N uses N of the nodes. Activate seisbench's environment, then:
#   sbatch --partition=NAME --account=NAME scaling-array.sbatch [flags of seisbench run]
# Every task of an array is given the same number of nodes, so small tasks leave some idle.
# `seisbench submit strong-scaling` asks only for what each size needs.
#SBATCH --job-name=seisbench-scaling
#SBATCH --array=1,2,4,8
#SBATCH --nodes=8
#SBATCH --ntasks-per-node=8
#SBATCH --cpus-per-task=16
#SBATCH --threads-per-core=1
#SBATCH --exclusive
#SBATCH --time=00:30:00
set -euo pipefail

# The case to run when sbatch is given no flags for it.
(($#)) || set -- -P acoustic -so 8 -d 1024 1024 1024 --steps 200
[[ " $*" =~ \ (--output|-o[^p]) ]] || set -- -o results/scaling "$@"

# srun's MPI plug-in must match your MPI: pmi2 for MPICH, pmix for Open MPI. To override the site's
# default, export SLURM_MPI_TYPE. If the site has no default, this script uses pmi2.
if [[ $(scontrol show config) =~ MpiDefault\ *=\ *(none|\(null\)) ]]; then
    export SLURM_MPI_TYPE="${SLURM_MPI_TYPE:-pmi2}"
fi
export OMP_NUM_THREADS="$SLURM_CPUS_PER_TASK"
nodes="$SLURM_ARRAY_TASK_ID"

# Each task writes its own file in the folder. `seisbench report results/scaling` draws the curve.
srun --nodes="$nodes" --ntasks="$((nodes * SLURM_NTASKS_PER_NODE))" \
    --cpus-per-task="$SLURM_CPUS_PER_TASK" --cpu-bind=cores --export=ALL --kill-on-bad-exit=1 \
    seisbench run "$@"
