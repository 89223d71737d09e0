# A site file for `seisbench submit --site`. Only cores_per_node is required.
cores_per_node: 128       # physical cores
gpus_per_node: 0
partition: compute
account: my-project
time: "02:00:00"          # the limit of each job; if one runs out, submit again to resume
modules: [gcc, openmpi]
mpi: pmix                 # one of `srun --mpi=list`: pmix for Open MPI, pmi2 for MPICH
