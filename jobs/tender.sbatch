#!/bin/bash
# A vendor's run of a tender, a buyer's rerun, or the score, on all the job's nodes. Activate
# seisbench's environment, then give sbatch the words that follow `seisbench`:
#   sbatch --partition=NAME --nodes=8 tender.sbatch tender run DIR -o ours.h5 --arch LABEL
#   sbatch --partition=NAME --nodes=8 tender.sbatch score --size large -o score.h5
# If the job is killed or runs out of time, the same command goes on from its finished shots.
#SBATCH --job-name=seisbench-tender
#SBATCH --nodes=1
#SBATCH --threads-per-core=1
#SBATCH --exclusive
#SBATCH --time=04:00:00
set -euo pipefail

# srun's MPI plug-in must match your MPI: pmi2 for MPICH, pmix for Open MPI. To override the site's
# default, export SLURM_MPI_TYPE. If the site has no default, this script uses pmi2.
if [[ $(scontrol show config) =~ MpiDefault\ *=\ *(none|\(null\)) ]]; then
    export SLURM_MPI_TYPE="${SLURM_MPI_TYPE:-pmi2}"
fi

# seisbench launches the ranks itself, so no srun goes before it. exec lets SIGTERM reach it.
export SEISBENCH_LAUNCHER="${SEISBENCH_LAUNCHER:-srun --cpu-bind=cores}"
exec seisbench "$@"
