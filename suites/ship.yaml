# A decoder to put on a device: a causal front end, a threat at the electrodes, everyday faults.
# Extend it with your own `dataset`, `split` and window; docs/recipes.md shows how.
title: A decoder to ship

dataset:
  name: physionet
  # The most decodable of subjects 1 to 23, so scores on them flatter the data set.
  subjects: [1, 2, 4, 7, 10, 12, 15, 19, 22]
  runs: [3, 4, 7, 8, 11, 12]
  channels: [Fz, FC3, FC1, FCz, FC2, FC4, C5, C3, C1, Cz, C2, C4, C6, CP3, CP1, CPz, CP2, CP4, P1, Pz, P2, POz]
split: {by: subject, validation: 0.1}
# Across subjects, moving standardisation did far better than `scale: fixed`.
preprocessing: {causal: true}
threat: {eps: 0.1uV}

# Nothing is mirrored, and the answer says so, unless the data has both classes and symmetric 10-20 channels.
recovery:
  rate: 2e-3
  schedule: cosine
  epochs: 10
  patience: null
  anchor: 0
  mirror: &pairs [[left_hand, right_hand]]
  noise: 0.3

models:
  # For rhythms, as in motor imagery.
  shallow:
    architecture: {n_filters_time: 6, n_filters_spat: 4, filter_time_length: 49, pool_time_stride: 25}
    training:
      <<: &priors {symmetric: true, sparsity: 0.02, segments: 6}
      rate: 1e-2
      weight_decay: 0.05
      epochs: 100
      patience: null
      mirror: *pairs
      shift: 0.05
      noise: 0.3
    widths: null
    variants:
      # It stays near Full, for recordings on which Robust gives up too much accuracy.
      Gentle: {from: Full, steps: [{<<: *priors, train: fgsm}]}
      # An epoch at the electrodes costs over three times as much, so most are trained on the network's input.
      Robust:
        steps:
          - &on-input {train: {name: fgsm, eps: 0.01, ramp: 0.9}}
          - &at-electrodes {<<: *priors, train: {name: fgsm, factor: 2}}
      Half-electrodes: {from: Robust, steps: [{compress: electrodes, by: 50}, *at-electrodes]}
    comparisons:
      - {of: Gentle, against: Full}
      - {of: Robust, against: Full}

  # For evoked potentials, as in a P300 speller.
  eegnet:
    architecture: {F1: 4}
    training: {rate: 5e-3, epochs: 60, patience: null, mirror: *pairs, noise: 0.3, segments: 4}
    widths: null
    variants:
      Robust: {steps: [*on-input, {train: {name: fgsm, factor: 2}}]}
    comparisons:
      - {of: Robust, against: Full}

profiling:
  targets: [{backend: onnxruntime}, {backend: cortex-m, optional: true}]
  runs: 3
  seconds: 0.2
  warm_up: 0.1
  graphs: [folded]
