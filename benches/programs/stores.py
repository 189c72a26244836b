"""stores.py lmdb|sqlite|numpy make|query FOLDER: real programs that each map several files."""

import os
import random
import sqlite3
import sys
from pathlib import Path

ROWS = {"orders": 120_000, "customers": 30_000}


def use_lmdb(folder: Path, make: bool) -> None:
    """Looks up orders without readahead, and their customers with it."""
    import lmdb

    stores = [
        (lmdb.open(str(folder / name), 1 << 30, subdir=False, readahead=name != "orders"), rows)
        for name, rows in ROWS.items()
    ]
    if make:
        for store, rows in stores:
            with store.begin(write=True) as writer:
                for row in range(rows):
                    writer.put(b"%08d" % row, os.urandom(900), append=True)
        return
    readers = [(store.begin(), rows) for store, rows in stores]
    for _ in range(5000):
        for reader, rows in readers:
            reader.get(b"%08d" % random.randrange(rows))


def use_sqlite(folder: Path, make: bool) -> None:
    """Looks up rows of two attached databases, and then scans the smaller."""
    connection = sqlite3.connect(":memory:", isolation_level=None)
    for name, rows in ROWS.items():
        connection.execute(f"ATTACH ? AS {name}", [str(folder / name)])
        connection.execute(f"PRAGMA {name}.mmap_size = {1 << 30}")
        if make:
            connection.execute(
                f"CREATE TABLE {name}.t AS WITH RECURSIVE n(i) AS "
                f"(SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows}) "
                "SELECT randomblob(900) AS details FROM n"
            )
    if make:
        return
    for _ in range(2000):
        for name, rows in ROWS.items():
            query = f"SELECT details FROM {name}.t WHERE rowid = ?"
            connection.execute(query, [random.randrange(rows)]).fetchall()
    connection.execute("SELECT max(details) FROM customers.t").fetchall()


def use_numpy(folder: Path, make: bool) -> None:
    """Draws batches of rows from one array while it scans another."""
    import numpy as np

    if make:
        for name, rows in ROWS.items():
            np.ones((rows, 256), np.float32).tofile(folder / name)
        return
    drawn, scanned = (np.memmap(folder / name, np.float32, "r").reshape(-1, 256) for name in ROWS)
    for part in np.array_split(scanned, 50):
        drawn[random.sample(range(len(drawn)), 32)].max()
        part.max()


if __name__ == "__main__":
    random.seed(1)
    use = {"lmdb": use_lmdb, "sqlite": use_sqlite, "numpy": use_numpy}[sys.argv[1]]
    use(Path(sys.argv[3]), sys.argv[2] == "make")
