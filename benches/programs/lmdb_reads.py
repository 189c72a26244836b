"""lmdb_reads.py make|query FILE: random lookups in a real LMDB store, without readahead."""

import os
import random
import sys
import time

import lmdb

ROWS = 200_000

with lmdb.open(sys.argv[2], 1 << 30, subdir=False, readahead=False) as store:
    if sys.argv[1] == "make":
        with store.begin(write=True) as writer:
            for row in range(ROWS):
                writer.put(b"%08d" % row, os.urandom(900), append=True)
    else:
        random.seed(1)
        start = time.monotonic_ns()
        with store.begin() as reader:
            for _ in range(60_000):
                reader.get(b"%08d" % random.randrange(ROWS))
        print(f"work_ns={time.monotonic_ns() - start}")
