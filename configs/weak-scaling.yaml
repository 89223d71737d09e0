# Weak scaling: `shape` is one rank's subdomain, so the grid grows with the ranks. For other counts:
#   seisbench sweep weak-scaling --set ranks=1,8,64
name: weak-scaling
weak_scaling: [1, 2, 4, 8]
launches: 3
defaults: {shape: [192, 192, 192], space_order: 8, steps: 100, threads: 1, receivers: none}
sweep:
  problem: [acoustic, tti]
