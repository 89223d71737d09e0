#!/bin/bash
# The correctness sweep across two nodes: run it on a new machine, compiler or MPI before you
# trust a speed. Activate seisbench's environment, then:
#   sbatch --partition=NAME --account=NAME correctness.sbatch [more flags of seisbench test]
#SBATCH --job-name=seisbench-test
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=2
#SBATCH --threads-per-core=1
#SBATCH --time=01:00:00
set -euo pipefail

# srun's MPI plug-in must match your MPI: pmi2 for MPICH, pmix for Open MPI. To override the site's
# default, export SLURM_MPI_TYPE. If the site has no default, this script uses pmi2.
if [[ $(scontrol show config) =~ MpiDefault\ *=\ *(none|\(null\)) ]]; then
    export SLURM_MPI_TYPE="${SLURM_MPI_TYPE:-pmi2}"
fi
export OMP_NUM_THREADS="$SLURM_CPUS_PER_TASK"

# The job fails if any check does.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --cpu-bind=cores --export=ALL --kill-on-bad-exit=1 \
    seisbench test "$@"
