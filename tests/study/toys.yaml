title: Toys
dataset: {name: blobs, subjects: [1, 2]}
preprocessing: {band: null, scale: stored}
seeds: [1, 2]
threat: {eps: 0.15}
models:
  perceptron:
    training: {rate: 0.01, epochs: 10}
    widths: [25, 50]
    random_control: [25]
    comparisons: [{of: S25-TRADES, against: Full}]
recovery: {epochs: 2, objectives: [clean, {name: trades, steps: 3}]}
tolerances: {clean: 0.1, robust: 0.1}
report: {diagnostics: false}
attacks: [{name: pgd, steps: 10, restarts: 2}, {name: fab, steps: 5}]
