#!/bin/bash
# The correctness sweep across two nodes: run it on a new machine, compiler or MPI before you
# trust a speed. Activate seisbench's environment, then:
#   sbatch --partition=NAME --account=NAME correctness.sbatch [more flags of seisbench test]
#SBATCH --job-name=seisbench-test
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=2
#SBATCH --time=01:00:00
set -euo pipefail

# The plug-in must fit your MPI: pmi2 for MPICH, pmix for Open MPI. See `srun --mpi=list`.
export SLURM_MPI_TYPE="${SLURM_MPI_TYPE:-pmi2}"
export OMP_NUM_THREADS="$SLURM_CPUS_PER_TASK"

# The job fails if any check does.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --cpu-bind=cores --kill-on-bad-exit=1 \
    seisbench test -o results "$@"
