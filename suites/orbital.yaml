# The study of ORBITAL (Rehman and Shafique, arXiv:2610.36411).
# "ours" marks a choice where the paper is silent; docs/protocol.md gives the reasons.
title: ORBITAL on BCI Competition IV-2a

# Nine subjects, 22 channels, four classes, 250 Hz.
dataset: {name: moabb, code: BNCI2014_001}
preprocessing:
  band: [4, 38]
  scale: standardised  # ours, and so the unit of the radius
  start: -0.5          # ours
  duration: 4.5
# 230 training and 58 validation trials from the first day, 288 test trials from the second.
split: {by: day, validation: 0.2}
seeds: [1, 48, 550]

models:
  eegnet:
    training: {rate: 1e-3, batch: 32, epochs: 300, patience: 50}  # ours
    widths: [0, 10, 20, 25, 30, 40, 50, 60]
    random_control: [25]
    comparisons:
      - {of: Full-TRADES, against: Full}
      - {of: S25-TRADES, against: Full}
      - {of: S25-TRADES, against: Full-TRADES}
      - {of: S25-TRADES, against: S25-raw}
      - {of: S25-TRADES, against: S25-clean}
      - name: "TRADES gain: S25 vs. full width"
        of: [S25-TRADES, S25-clean]
        against: [Full-TRADES, Full-clean]
      - name: S25 magnitude vs. random
        of: S25-TRADES
        against: S25-random-TRADES
  shallow:
    training: {rate: 6.25e-4, batch: 64, epochs: 100, patience: 50}  # ours
    widths: [0, 25, 50]
    comparisons:
      - {of: S25-TRADES, against: Full, metric: clean}
      - {of: S25-TRADES, against: Full}

pruning: magnitude
recovery:
  objectives:
    - clean
    - {name: trades, beta: 2, steps: 10, step_size: 0.25}  # a quarter of the radius: 0.00125
  anchor: 1
  rate: 5e-5
  epochs: 30
  batch: 32     # ours
  patience: 10  # ours

threat: {norm: linf, eps: 0.005}
screening: {name: pgd, steps: 20, restarts: 1}
screen_on: validation  # ours
tolerances:
  clean: 0.03
  robust: 0.02
  union: 0.02  # ours
attacks:
  - {name: pgd, steps: 100, restarts: 10}
  - apgd-ce
  - apgd-dlr
  - fab
