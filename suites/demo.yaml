# From recordings to a certified decoder in C, in about two minutes on two cores. The data is simulated and
# small, and the training and the attacks are short.
title: Demo on simulated EEG

dataset: {name: simulated, subjects: [1, 2], runs: 4, channels: 8, classes: 2, rate: 128, lapses: 0.1}
preprocessing: {causal: true, scale: fixed, start: 0.5, duration: 2}
# The choice is made on validation trials, and a few dozen would leave it to chance.
split: {by: time, test_fraction: 0.125, validation: 0.45}
threat: {eps: 0.1uV}
seeds: [1]

models:
  eegnet:
    training: {rate: 5e-3, epochs: 60}
    widths: [0, 25, 50]
    random_control: [25]
    qat: {widths: [25], training: {epochs: 1}}
    comparisons:
      - {of: S25-TRADES, against: Full}
      - {of: S25-TRADES, against: S25-raw}
      - {of: S25-TRADES, against: S25-clean}
  shallow:
    architecture: {n_filters_time: 6, n_filters_spat: 4}
    training: {rate: 1e-2, epochs: 30}
    widths: null

recovery: {epochs: 3}
screening: {name: pgd, steps: 10, restarts: 1}
attacks: [{name: pgd, steps: 10, restarts: 1}, {name: apgd-ce, steps: 20}]
report: {examine: {radii: false}}

profiling:
  targets: [{backend: onnxruntime}, {backend: cortex-m, optional: true}]
  runs: 3
  seconds: 0.1
  warm_up: 0.05
