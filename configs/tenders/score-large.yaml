# Version 2 of the standard suite, for a cluster: surveys of 30 by 15 km, down to 6 km.
# `seisbench score --size large` runs the folder of the same name, which is this file frozen.
name: score-large
tender: {version: 1, answers: off, least_time: 10m}
launches: 1
defaults:
  model: marine
  free_surface: true
  space_order: 8
  sample_interval: 4
  snapshot_every: 8
  tn: 7000
cases:
  - problem: acoustic
    task: rtm
    shape: 2401x1201x481
    spacing: 12.5
    f0: 15
    spread: streamer
    cable_length: 6000
    aperture: 2000
    shots: 128
  - problem: tti
    task: rtm
    shape: 2401x1201x481
    spacing: 12.5
    nbl: 40
    f0: 15
    spread: streamer
    cable_length: 6000
    aperture: 2000
    shots: 64
  - problem: elastic_tti
    task: fwi
    shape: 1201x601x241
    spacing: 25
    nbl: 20
    f0: 4
    spread: nodes
    record: [p, vx, vy, vz]
    max_offset: 4000
    aperture: 500
    shots: 32
