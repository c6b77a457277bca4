"""Counts what the pruned decoder gets right in each class on day 3."""

from pathlib import Path

import numpy as np

import orbital_bench as ob

decoder = ob.load("runs/mine", "Half")
answers, truth = [], []
for path in Path("muse-p300").glob("subject1/session3/*.csv"):
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    cues = np.flatnonzero(table[:-192, 6])
    answers += list(decoder.predict(table[:, 1:5].T, cues).argmax(1))
    truth += list(table[cues, 6] - 1)
for index, name in enumerate(decoder.classes):
    right = np.array(answers)[np.array(truth) == index] == index
    print(f"{name}: {right.sum()} of {len(right)}")
