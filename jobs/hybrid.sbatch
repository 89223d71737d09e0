#!/bin/bash
# MPI and OpenMP: one rank a NUMA domain, one thread a core. Activate seisbench's environment, then:
#   sbatch --partition=NAME --account=NAME hybrid.sbatch [flags of seisbench run]
#SBATCH --job-name=seisbench-hybrid
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --cpus-per-task=16
#SBATCH --threads-per-core=1
#SBATCH --exclusive
#SBATCH --time=00:30:00
set -euo pipefail

# The case to run when sbatch is given no flags for it.
(($#)) || set -- -P acoustic -so 8 -d 1024 1024 1024 --steps 200

# srun's MPI plug-in must match your MPI: pmi2 for MPICH, pmix for Open MPI. To override the site's
# default, export SLURM_MPI_TYPE. If the site has no default, this script uses pmi2.
if [[ $(scontrol show config) =~ MpiDefault\ *=\ *(none|\(null\)) ]]; then
    export SLURM_MPI_TYPE="${SLURM_MPI_TYPE:-pmi2}"
fi
export OMP_NUM_THREADS="$SLURM_CPUS_PER_TASK"

# --cpus-per-task is repeated because some releases of srun do not inherit it, and would then put
# all of a rank's threads on one core.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --cpu-bind=cores --export=ALL --kill-on-bad-exit=1 \
    seisbench run "$@"
