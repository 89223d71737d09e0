# Version 2 of the standard suite, for a node or a GPU: the small size's surveys, on finer grids.
# `seisbench score --size medium` runs the folder of the same name, which is this file frozen.
name: score-medium
tender: {version: 1, answers: off, least_time: 60s}
launches: 1
defaults:
  model: marine
  free_surface: true
  space_order: 8
  sample_interval: 2
  snapshot_every: 8
  shots: 8
cases:
  - problem: acoustic
    task: rtm
    shape: 961x481x301
    spacing: 6.25
    f0: 30
    tn: 2200
    spread: streamer
    cables: 6
    cable_length: 1600
    aperture: 600
  - problem: tti
    task: rtm
    shape: 769x385x241
    spacing: 8
    nbl: 30
    f0: 24
    tn: 2200
    spread: streamer
    cables: 6
    cable_length: 1400
    aperture: 500
  - problem: elastic_tti
    task: fwi
    shape: 481x361x151
    spacing: 10
    nbl: 20
    f0: 10
    tn: 2000
    spread: nodes
    record: p
    shot_spacing: 25
    max_offset: 900
    aperture: 200
