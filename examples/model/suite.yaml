title: Model tutorial
dataset: {name: simulated, subjects: [1, 2], channels: 6, classes: 2, rate: 100, runs: 4, lapses: 0}
preprocessing: {start: 0, duration: 2}
seeds: [1]
models:
  bandpower:
    training: {rate: 2e-2, epochs: 30}
    widths: [50]
recovery: {objectives: [trades], rate: 1e-2, anchor: 0, epochs: 5}
threat: {eps: 0.03}
attacks: [{name: pgd, steps: 20, restarts: 1}, {name: fab, steps: 20}]
report: {diagnostics: false}
