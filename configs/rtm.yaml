# A small 2-D migration of the layered model, to find the best number of ranks a shot.
# Like any survey it runs in the physical scheme, which gives it a CPML.
# To run it on a larger node, and get its cost at a price for each node-hour:
#   seisbench sweep rtm --set ranks=16 --set shots=64 --set ranks_per_shot=1,2,4 --set price=2.5
name: rtm
defaults:
  problem: acoustic
  task: rtm
  shots: 16
  total_shots: 10000
  shape: [151, 181]
  spacing: 10
  space_order: 8
  tn: 1600
  f0: 15
  free_surface: true
  snapshots: disk
  snapshot_every: 4
  ranks: 2
  threads: 1
sweep:
  ranks_per_shot: [1, 2]
