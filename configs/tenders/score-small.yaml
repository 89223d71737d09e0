# Version 2 of the standard suite, for a laptop.
# `seisbench score` runs the folder of the same name, which is this file frozen.
name: score-small
tender: {version: 1}
launches: 1
defaults:
  model: marine
  free_surface: true
  space_order: 8
  sample_interval: 4
  snapshot_every: 8
  memory: 3GB
cases:
  - problem: acoustic
    task: rtm
    shape: 321x161x101
    spacing: 20
    f0: 10
    tn: 2200
    spread: streamer
    cables: 6
    cable_length: 1600
    aperture: 600
    shots: 4
  - problem: tti
    task: rtm
    shape: 257x129x81
    spacing: 25
    nbl: 20
    f0: 8
    tn: 2200
    spread: streamer
    cables: 6
    cable_length: 1400
    aperture: 500
    shots: 2
  - problem: elastic_tti
    task: fwi
    shape: 161x121x51
    spacing: 30
    nbl: 12
    f0: 3.5
    tn: 2000
    spread: nodes
    record: p
    max_offset: 900
    aperture: 200
    shots: 2
