# The paper's whole study on simulated recordings of the same shape. It needs no download.
extends: orbital.yaml
title: ORBITAL on simulated EEG
dataset: {name: simulated}
