"""Skewed lookups in a real store, the same in every run. It prints how often they missed.

lookups.py make lmdb|sqlite FILE BYTES
lookups.py CGROUP lmdb|sqlite random|normal 0 LOOKUPS FILE

Each store makes all lookups in one call, since Python is slow under emulation.
"""

import ctypes
import mmap
import os
import resource
import sys
from collections.abc import Callable

ROW_BYTES = 1024
VALUE_BYTES = 900
# Of a generator of random numbers. Squaring them makes low rows the hot ones.
FACTOR, MODULUS = 48271, 2147483647


def make(store: str, path: str, rows: int) -> None:
    if store == "lmdb":
        import lmdb

        with lmdb.open(path, 1 << 32, subdir=False) as file, file.begin(write=True) as writer:
            value = bytes(VALUE_BYTES)
            writer.cursor().putmulti(((b"%08d" % row, value) for row in range(rows)), append=True)
    else:
        import sqlite3

        sqlite3.connect(path, isolation_level=None).execute(
            "CREATE TABLE t AS WITH RECURSIVE n(i) AS "
            f"(SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows}) "
            f"SELECT zeroblob({VALUE_BYTES}) AS details FROM n"
        )


def prepare_lmdb(path: str, is_random: bool, lookups: int) -> Callable[[], int]:
    import lmdb

    file = lmdb.open(path, subdir=False, readonly=True, lock=False, readahead=not is_random)
    rows, state, keys = file.stat()["entries"], 1, []
    for _ in range(lookups):
        state = state * FACTOR % MODULUS
        keys.append(b"%08d" % int((state / MODULUS) ** 2 * rows))
    cursor = file.begin().cursor()
    return lambda: sum(map(cursor.set_key, keys))


def prepare_sqlite(path: str, is_random: bool, lookups: int) -> Callable[[], int]:
    import sqlite3

    connection = sqlite3.connect(path, isolation_level=None)
    connection.execute(f"PRAGMA mmap_size = {1 << 30}")
    connection.execute("BEGIN")
    (rows,) = connection.execute("SELECT max(rowid) FROM t").fetchone()
    # SQLite has no setting for advice.
    with open("/proc/self/maps") as maps:
        for line in maps:
            if is_random and line.endswith(path + "\n"):
                start, end = (int(address, 16) for address in line.split()[0].split("-"))
                span = ctypes.c_void_p(start), ctypes.c_size_t(end - start)
                assert ctypes.CDLL(None).madvise(*span, mmap.MADV_RANDOM) == 0
    query = (
        f"WITH RECURSIVE n(x) AS (SELECT {FACTOR} UNION ALL SELECT x * {FACTOR} % {MODULUS} "
        f"FROM n LIMIT {lookups}) SELECT count(*) FROM n CROSS JOIN t "
        f"ON t.rowid = 1 + x * x / {MODULUS} * {rows} / {MODULUS}"
    )
    return lambda: connection.execute(query).fetchone()[0]


def main() -> None:
    if sys.argv[1] == "make":
        return make(sys.argv[2], sys.argv[3], int(sys.argv[4]) // ROW_BYTES)
    cgroup, store, advice, _, lookups, path = sys.argv[1:]
    prepare = {"lmdb": prepare_lmdb, "sqlite": prepare_sqlite}[store]
    count_found = prepare(path, advice == "random", int(lookups))
    # Only now, so that the limit there is all for the file.
    os.write(os.open(f"{cgroup}/cgroup.procs", os.O_WRONLY), b"0")
    before = resource.getrusage(resource.RUSAGE_SELF).ru_majflt
    assert count_found() == int(lookups)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_majflt - before, flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
