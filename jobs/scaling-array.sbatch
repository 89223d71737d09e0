#!/bin/bash
# Strong scaling as a job array: task N uses N of the nodes. Activate seisbench's environment, then:
#   sbatch --partition=NAME --account=NAME scaling-array.sbatch [flags of seisbench run]
# Every task of an array holds the same allocation, so small tasks leave nodes idle.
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

# The plug-in must fit your MPI. Export SLURM_MPI_TYPE to replace the site's: pmi2 for MPICH, pmix
# for Open MPI. Where the site has none, this takes MPICH's.
if [[ $(scontrol show config) =~ MpiDefault\ *=\ *(none|\(null\)) ]]; then
    export SLURM_MPI_TYPE="${SLURM_MPI_TYPE:-pmi2}"
fi
export OMP_NUM_THREADS="$SLURM_CPUS_PER_TASK"
nodes="$SLURM_ARRAY_TASK_ID"

# Given a folder, each task writes a file of its own; `seisbench report` draws the curve.
srun --nodes="$nodes" --ntasks="$((nodes * SLURM_NTASKS_PER_NODE))" \
    --cpus-per-task="$SLURM_CPUS_PER_TASK" --cpu-bind=cores --export=ALL --kill-on-bad-exit=1 \
    seisbench run -o results/scaling "$@"
