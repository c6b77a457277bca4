# Robust recipes and further compressors beside the paper's, under the PhysioNet board's conditions.
# The recipes were settled on subjects 24 to 43, and docs/recipes.md has that evidence.
# Each was named before it was run on these nine: shallow-8/Symmetric as the best of any size, and
# shallow-8/Tiny as the best of at most 1,100 parameters.
extends: physionet.yaml
title: Robust decoders on PhysioNet, left against right

models:
  # The paper's way: usual training, then pruning and a short recovery.
  eegnet:
    widths: null
    random_control: []
    qat: null
    variants:
      S50-TRADES: {from: Full, steps: [{compress: magnitude, by: 50}, {train: trades}]}
    comparisons:
      - {of: S50-TRADES, against: Full}
      - {of: shallow-8/Tiny, against: S50-TRADES}

  shallow: null
  shallow-8:
    architecture: {name: shallow, n_filters_time: 8, n_filters_spat: 8, filter_time_length: 49, pool_time_stride: 25}
    training: {rate: 1e-2, epochs: 50, patience: null}
    widths: null
    variants:
      Robust:
        steps: &recipe
          - &attacked
            train: {name: fgsm, factor: 2, ramp: 0.9}
            epochs: 120
            weight_decay: &decay 0.05
            mirror: &pairs [[left_hand, right_hand]]
            shift: &shift 0.05
            noise: &noise 0.3
      Tiny: {architecture: {n_filters_time: 6, n_filters_spat: 4}, steps: *recipe}
      Symmetric:
        architecture: {n_filters_time: 6, n_filters_spat: 4, pool_time_length: 150, pool_time_stride: 75, drop_prob: 0.25}
        steps: [{<<: *attacked, symmetric: true, sparsity: 0.02, segments: 6}]
      # Half the width, by three rankings. Their control is that width, trained from scratch.
      Half:
        from: Robust
        steps:
          - {compress: magnitude, by: 50}
          - &recovery
            train: {name: fgsm, factor: 2}
            epochs: 15
            rate: 4e-3
            schedule: cosine
            patience: null
            anchor: 0
            weight_decay: *decay
            mirror: *pairs
            shift: *shift
            noise: *noise
        sweep: {compress: [magnitude, folded, taylor]}
      Half-scratch: {architecture: {n_filters_time: 4, n_filters_spat: 4}, steps: *recipe}
      Half-electrodes: {from: Robust, steps: [{compress: electrodes, by: 50}, *recovery]}
      Tiny-INT8: {from: Tiny, steps: [{compress: ptq}]}
    comparisons:
      - {of: Robust, against: Full}
      - {of: Symmetric, against: Tiny}
      - {of: Half-magnitude, against: Half-scratch}
      - {of: Half-folded, against: Half-scratch}
      - {of: Half-taylor, against: Half-scratch}
      - {of: Half-electrodes, against: Robust}

  csp: {}
  tangent-space: {}

# `ship` has the everyday faults.
faults: []
profiling: {runs: 3, seconds: 0.2, warm_up: 0.1, graphs: [folded]}
