# The large size of the standard suite, for a cluster.
# Its score is the geometric mean of GPts/s. Choose the ranks and threads that suit the machine:
#   seisbench submit standard-large --site site.yaml --set ranks=128
name: standard-large
suite: {version: 1, norms: norms/standard.yaml}
defaults:
  shape: [1536, 1536, 1536]
  # The source is central, half a cell under the first interface. Its waves reach no edge and no
  # other interface, so every size of the suite has the same wavefield and the same expected norms.
  source: [15350, 15350, 10250]
  model: layered
  receivers: none
  space_order: 8
  steps: 100
  ranks: 64
  ranks_per_node: 8
sweep:
  problem: [acoustic, acoustic_sa, tti, elastic, viscoelastic]
