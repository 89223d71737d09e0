# Strong scaling: one grid on more and more ranks, with three halo modes. For other rank counts:
#   seisbench sweep strong-scaling --set ranks=1,2,4,8,16,32
name: strong-scaling
strong_scaling: [1, 2, 4, 8]
launches: 3
defaults: {shape: [256, 256, 256], space_order: 8, steps: 100, threads: 1, receivers: none}
sweep:
  problem: [acoustic, tti]
  mpi_mode: [basic, diag2, full]
