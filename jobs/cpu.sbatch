#!/bin/bash
# One rank a core, on two nodes. Activate seisbench's environment, then:
#   sbatch --partition=NAME --account=NAME cpu.sbatch [flags of seisbench run]
#SBATCH --job-name=seisbench-cpu
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=64
#SBATCH --threads-per-core=1
#SBATCH --exclusive
#SBATCH --time=00:30:00
set -euo pipefail

# The case to run when sbatch is given no flags for it.
(($#)) || set -- -P acoustic -so 8 -d 768 768 768 --steps 200

# srun's MPI plug-in must match your MPI: pmi2 for MPICH, pmix for Open MPI. To override the site's
# default, export SLURM_MPI_TYPE. If the site has no default, this script uses pmi2.
if [[ $(scontrol show config) =~ MpiDefault\ *=\ *(none|\(null\)) ]]; then
    export SLURM_MPI_TYPE="${SLURM_MPI_TYPE:-pmi2}"
fi
export OMP_NUM_THREADS=1

srun --cpus-per-task=1 --cpu-bind=cores --export=ALL --kill-on-bad-exit=1 \
    seisbench run "$@"
