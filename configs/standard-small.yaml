# The small size of the standard suite, for a laptop.
# Its score is the geometric mean of GPts/s. Choose the ranks and threads that suit the machine:
#   seisbench sweep standard --set ranks=2
name: standard-small
suite: {version: 1, norms: norms/standard.yaml}
defaults:
  shape: [192, 192, 192]
  # The source is central, half a cell under the first interface. Its waves reach no edge and no
  # other interface, so every size of the suite has the same wavefield and the same expected norms.
  source: [1910, 1910, 1290]
  model: layered
  receivers: none
  space_order: 8
  steps: 100
sweep:
  problem: [acoustic, acoustic_sa, tti, elastic, viscoelastic]
