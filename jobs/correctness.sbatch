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

# The plug-in must fit your MPI. Export SLURM_MPI_TYPE to replace the site's: pmi2 for MPICH, pmix
# for Open MPI. Where the site has none, this takes MPICH's.
if [[ $(scontrol show config) =~ MpiDefault\ *=\ *(none|\(null\)) ]]; then
    export SLURM_MPI_TYPE="${SLURM_MPI_TYPE:-pmi2}"
fi
export OMP_NUM_THREADS="$SLURM_CPUS_PER_TASK"

# The job fails if any check does.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --cpu-bind=cores --export=ALL --kill-on-bad-exit=1 \
    seisbench test -o results "$@"
