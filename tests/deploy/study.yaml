title: A study with every kind of profiled variant
dataset: {name: simulated, subjects: [1], runs: 1, channels: 6, classes: 2, rate: 100, suppression: 0.9}
preprocessing: {start: 0.5, duration: 2}
seeds: [1]
models:
  eegnet:
    training: {rate: 0.01, epochs: 5, patience: null}
    widths: [0, 50]
    qat: {widths: [50], objective: clean, training: {epochs: 1}}
recovery: {epochs: 1, objectives: [clean]}
threat: {eps: 0.05}
attacks: [{name: pgd, steps: 2, restarts: 1}]
certify: false
report: {diagnostics: false}
profiling:
  targets:
    - backend: {name: tensorrt, grouped: false}
      otherwise: {backend: onnxruntime}
  graphs: [folded, unfolded]
  runs: 2
  seconds: 0.02
  warm_up: 0
  jetson: {power_mode: MAXN_SUPER}
