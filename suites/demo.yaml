# Every stage in about two minutes on two cores. The data is simulated and small, and the training short.
title: Demo on simulated EEG

dataset: {name: simulated, subjects: [1, 2], runs: 3, channels: 12, classes: 2, rate: 128, lapses: 0.1}
preprocessing: {start: 0.5, duration: 3}
seeds: [1]

models:
  eegnet:
    training: {rate: 3e-3, epochs: 200}
    widths: [0, 25, 50]
    random_control: [25]
    qat: {widths: [25], training: {epochs: 1}}
    comparisons:
      - {of: S25-TRADES, against: Full}
      - {of: S25-TRADES, against: S25-raw}
      - {of: S25-TRADES, against: S25-clean}
  shallow:
    training: {rate: 6.25e-4, epochs: 30}
    widths: [0, 50]

recovery: {epochs: 3}
profiling: {runs: 3, seconds: 0.1, warm_up: 0.05}
