"""Looks up random keys in a cold LMDB database, which it makes if it is absent.

It knows nothing of faultmap. To record it:

    LD_PRELOAD=$PWD/target/release/libfaultmap_preload.so python3 examples/query_lmdb.py
    faultmap report faultmap.*.csv

It needs the lmdb module: `apt install python3-lmdb` or `pip install lmdb`.
"""

import argparse
import os
import random
import resource
from pathlib import Path

import lmdb

RECORDS = 100_000
VALUE_BYTES = 900


def key(number: int) -> bytes:
    return b"order-%08d" % number


def create(directory: Path) -> None:
    """Fills the database in one transaction, unless it holds records already."""
    with lmdb.open(str(directory), map_size=1 << 30) as database:
        if database.stat()["entries"]:
            return
        with database.begin(write=True) as transaction:
            for number in range(RECORDS):
                transaction.put(key(number), os.urandom(VALUE_BYTES), append=True)


def evict(path: Path) -> None:
    """Drops this one file from the page cache. Only clean pages can be dropped."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def query(directory: Path, lookups: int) -> int:
    """Returns how many of the keys were found."""
    numbers = random.Random(1).choices(range(RECORDS), k=lookups)
    with (
        lmdb.open(str(directory), readonly=True, readahead=False) as database,
        database.begin() as transaction,
    ):
        return sum(transaction.get(key(number)) is not None for number in numbers)


def main() -> None:
    parser = argparse.ArgumentParser(description="Look up random keys in a cold LMDB database.")
    parser.add_argument(
        "database",
        nargs="?",
        type=Path,
        default=Path("orders.lmdb"),
        help="a directory on a disk, not tmpfs (default: %(default)s)",
    )
    parser.add_argument("--lookups", type=int, default=50_000, help="default: %(default)s")
    arguments = parser.parse_args()

    create(arguments.database)
    evict(arguments.database / "data.mdb")
    found = query(arguments.database, arguments.lookups)
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_majflt
    print(f"found {found} of {arguments.lookups} keys, with {faults} major faults")


if __name__ == "__main__":
    main()
