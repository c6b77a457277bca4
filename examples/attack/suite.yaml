title: Attack tutorial
dataset: {name: simulated, subjects: [1, 2], channels: 6, classes: 2, rate: 100, runs: 1, lapses: 0}
preprocessing: {start: 0, duration: 2}
seeds: [1]
models:
  shallow:
    architecture: {name: shallow, n_filters_time: 8, n_filters_spat: 8}
    training: {rate: 1e-2, epochs: 30}
recovery: {objectives: [trades], epochs: 2}
threat: {eps: 0.03}
attacks: [pgd, apgd-ce, apgd-dlr, fab]
report: {diagnostics: false}
