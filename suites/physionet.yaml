# The paper's study on PhysioNet's EEG Motor Movement/Imagery recordings: left fist against right.
extends: orbital.yaml
title: ORBITAL on PhysioNet, left against right

dataset:
  name: physionet
  # The most decodable of subjects 1 to 23, so scores on them flatter the data set.
  subjects: [1, 2, 4, 7, 10, 12, 15, 19, 22]
  # Executed and imagined movements, pooled: 90 trials a subject.
  runs: [3, 4, 7, 8, 11, 12]
  # The 22 channels of BCI Competition IV-2a.
  channels: [Fz, FC3, FC1, FCz, FC2, FC4, C5, C3, C1, Cz, C2, C4, C6, CP3, CP1, CPz, CP2, CP4, P1, Pz, P2, POz]
# Leave one subject out. Of the other eight, seven train and one validates.
split: {by: subject, validation: 0.1}

# A fixed 50 epochs with no early stop, since one subject's validation loss is too noisy to choose by.
models:
  eegnet:
    training: {rate: 2e-3, batch: 30, epochs: 50, patience: null}
  shallow:
    training: {epochs: 50, patience: null}

profiling:
  targets: [{backend: onnxruntime}]
  seconds: 1
  warm_up: 0.5
