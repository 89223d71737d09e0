#!/bin/bash
# A migration, with the shots shared among groups of ranks. Activate seisbench's environment, then:
#   sbatch --partition=NAME --account=NAME rtm.sbatch [flags of seisbench survey]
# If the job is killed or runs out of time, the same command resumes from its finished shots.
# To find the best --ranks-per-shot first, see `seisbench submit rtm`.
#SBATCH --job-name=seisbench-rtm
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --cpus-per-task=16
#SBATCH --threads-per-core=1
#SBATCH --exclusive
#SBATCH --time=01:00:00
set -euo pipefail

# The survey to run when sbatch is given no flags for it. Each shot runs on half a node, and a node
# needs about 35 GB of scratch space.
(($#)) || set -- -P acoustic --task rtm --shots 16 --ranks-per-shot 4 --total-shots 10000 \
    -d 401 401 151 -s 10 -so 8 -t 1600 --f0 15 --receivers 10000 \
    --free-surface --snapshots disk --snapshot-every 4 --compress 12

# srun's MPI plug-in must match your MPI: pmi2 for MPICH, pmix for Open MPI. To override the site's
# default, export SLURM_MPI_TYPE. If the site has no default, this script uses pmi2.
if [[ $(scontrol show config) =~ MpiDefault\ *=\ *(none|\(null\)) ]]; then
    export SLURM_MPI_TYPE="${SLURM_MPI_TYPE:-pmi2}"
fi
export OMP_NUM_THREADS="$SLURM_CPUS_PER_TASK"

# Snapshots go to $TMPDIR, which should be each node's own disk; otherwise give --scratch.
# Every node must be able to write to the results folder, which also holds the finished shots.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --cpu-bind=cores --export=ALL --kill-on-bad-exit=1 \
    seisbench survey "$@"
