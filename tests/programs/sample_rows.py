"""sample_rows.py FEATURES LABELS: draws training batches from two files with numpy.memmap."""

import sys

import numpy as np

features = np.memmap(sys.argv[1], dtype=np.float32, mode="r").reshape(-1, 256)
labels = np.memmap(sys.argv[2], dtype=np.int64, mode="r")
generator = np.random.default_rng(1)
for _ in range(20):
    batch = generator.integers(len(features), size=64)
    print(features[batch].max(), labels[batch].max())
