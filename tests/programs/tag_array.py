"""tag_array.py FILE: tags 20 pages of a mapped numpy array, reads 12 of them, and 5 others."""

import ctypes
import mmap
import sys

import numpy

with open(sys.argv[1], "rb") as file:
    mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
mapped.madvise(mmap.MADV_RANDOM)
pages = numpy.frombuffer(mapped, numpy.uint8).reshape(-1, mmap.PAGESIZE)

weights = pages[10:30]
tag = getattr(ctypes.CDLL(None), "faultmap_tag", None)
if tag:
    tag.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p, ctypes.c_void_p]
    assert tag(weights.ctypes.data, weights.nbytes, b"weights", None) == 0
print(f"found={int(bool(tag))}")
print(f"sum={weights[:12, 0].sum() + pages[40:45, 0].sum()}")
