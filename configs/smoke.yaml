# Checks that cases start, compile and give an answer. It takes about a minute, and the grids are
# too small for the speeds to mean much.
name: smoke
defaults: {shape: [48, 48, 48], space_order: 4, steps: 40, autotune: "off", threads: 1}
cases:
  - {problem: acoustic}
  - {problem: acoustic, ranks: 2}
  - {problem: acoustic, operator: adjoint}
  - {problem: tti}
  - {problem: elastic, ranks: 2}
