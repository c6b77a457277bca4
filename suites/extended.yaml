# Threats that EEG faces, further attacks and PGD training, on one PhysioNet subject's later runs.
# A run has one threat. This one is a transmitter near the motor strip that emits in the mu and beta bands.
# docs/suites.md shows the others, each as a --set that reuses the trained decoders.
title: EEG threats on PhysioNet, left against right

dataset:
  name: physionet
  subjects: [7]
  runs: [3, 4, 7, 8, 11, 12]
  channels: [Fz, FC3, FC1, FCz, FC2, FC4, C5, C3, C1, Cz, C2, C4, C6, CP3, CP1, CPz, CP2, CP4, P1, Pz, P2, POz]
split: {by: run, test: [11, 12]}
seeds: [1]

models:
  eegnet:
    training: {rate: 2e-3, batch: 30, epochs: 200, patience: null}
    widths: [0, 25]
    comparisons:
      - {of: S25-PGD, against: S25-raw}
      - {of: S25-TRADES, against: S25-PGD}

recovery:
  # Fixed, so that another threat retrains nothing.
  objectives:
    - {name: pgd, eps: 0.005, norm: linf, relative: false}
    - {name: trades, eps: 0.005, norm: linf, relative: false}

threat: {eps: 0.05, relative: true, channels: [C3, Cz, C4], band: [8, 30]}
attacks:
  - {name: pgd, restarts: 2}
  - apgd-ce
  - {name: square, queries: 500}
  - {name: transfer, source: Full}
  - noise
