"""Prints a labels file with a range for each tensor of some safetensors files.

    python3 examples/safetensors_labels.py model.safetensors > labels.csv
    faultmap run -o misses.csv --labels labels.csv -- python3 infer.py
    faultmap report misses.csv --by tag

It reads only each file's header, and needs no module from outside Python.
"""

import argparse
import csv
import glob
import json
import sys
from pathlib import Path

# A file starts with the length of its JSON header. Tensors' offsets count from the header's end.
LENGTH_BYTES = 8
MAX_HEADER_BYTES = 100_000_000


def ranges(path: Path) -> list[tuple[int, int, str]]:
    """Returns the offset, length and name of the header, and of each tensor that has bytes."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(LENGTH_BYTES), "little")
        if length > min(MAX_HEADER_BYTES, path.stat().st_size):
            raise ValueError("it does not start with the length of a header")
        header = dict(json.loads(file.read(length)))
    header.pop("__metadata__", None)
    data = LENGTH_BYTES + length
    found = [(0, data, "[header]")]
    for name, tensor in header.items():
        start, end = tensor["data_offsets"]
        if end > start:
            found.append((data + start, end - start, name))
    return sorted(found)


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints faultmap labels for safetensors files.")
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    rows: list[tuple[str, int, int, str]] = []
    for path in parser.parse_args().files:
        # The kernel knows a file by its real path, and model caches are full of symbolic links.
        cell = glob.escape(str(path.resolve())).replace("\\", r"\x5c")
        try:
            rows += [(cell, *found) for found in ranges(path)]
        except (OSError, ValueError, KeyError, TypeError) as error:
            sys.exit(f"{path}: cannot read it as safetensors: {error}")
    out = csv.writer(sys.stdout, lineterminator="\n")
    out.writerow(["path", "offset", "length", "label"])
    out.writerows(rows)


if __name__ == "__main__":
    main()
