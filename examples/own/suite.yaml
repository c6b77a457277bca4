title: My EEGNet on a Muse headband
dataset:
  name: files
  path: muse-p300/subject{subject}/session{day}/*.csv
  classes: {frequent: 1, rare: 2}
preprocessing: {causal: true, band: [1, 30], scale: microvolts, start: 0, duration: 0.75, incomplete: drop}
split: {by: day, test: [3]}
seeds: [1]
threat: {eps: 0.05uV}
attacks: [{name: pgd, steps: 10, restarts: 1}]
models:
  mine:
    architecture: {name: own, network: MyEEGNet, options: {dropout: 0.25}}
    checkpoint: my-eegnet.pt
    widths: null
    variants:
      Half:
        from: Full
        steps: [{compress: magnitude, by: 50}, {train: clean, epochs: 5, rate: 2e-3, anchor: 0}]
report: {diagnostics: false}
