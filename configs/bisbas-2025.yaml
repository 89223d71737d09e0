# Strong scaling after Bisbas et al., "Automated MPI-X code generation for scalable
# finite-difference solvers", IPDPS 2025: 1024³ points, order 8, 512 ms, and 8 ranks of 16 threads
# a node, here on 1 to 128 nodes. Every other key has seisbench's default, so check the absorbing
# layer and the spacing against the paper before you compare with its figures.
#   seisbench submit bisbas-2025 --site site.yaml
name: bisbas-2025
strong_scaling: [8, 16, 32, 64, 128, 256, 512, 1024]
defaults:
  shape: [1024, 1024, 1024]
  space_order: 8
  tn: 512
  ranks_per_node: 8
  threads: 16
  repeats: 1
sweep:
  problem: [acoustic, tti, elastic, viscoelastic]
  mpi_mode: [basic, diag2, full]
  variant: [reference, tuned]
