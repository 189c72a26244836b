"""Spells out logs, and has faultmap make a page of them."""

import csv
import os
import subprocess

START = 1_700_000_000
MIB = 1 << 20
COLUMNS = """time kind pid process region path tag misses method resident loaded evicted address
    offset size file_mapped file_resident advice ended repeat_misses minor_faults fault_us stall_us
    stall_histogram touched written touch_method counter_misses task_misses read_bytes lost note
    cgroup"""


def write_log(name, intervals, notes=("command=db --serve",), unplaced=None, read=None, last=()):
    """`intervals` gives each second with its files' rows. The counters agree with them.

    `unplaced` and `read` have some seconds' misses without a region, and bytes read from storage.
    `last` are notes for the end.
    """
    with open(name, "w", newline="", encoding="utf-8") as file:
        log = csv.DictWriter(file, COLUMNS.split(), lineterminator="\n", quoting=csv.QUOTE_ALL)
        file.write(",".join(COLUMNS.split()) + "\n")

        def add(second, kind, **cells):
            log.writerow({"time": START + second, "kind": kind, "pid": 7, **cells})

        second = 0
        for place, (second, rows) in enumerate(intervals):
            for note in ["format=1", "interval=1", *notes] if place == 0 else []:
                add(second, "note", note=note)
            for row in rows:
                add(second, "file", **{"method": "exact", **row})
            lost = (unplaced or {}).get(second, 0)
            total = lost + sum(row["misses"] for row in rows)
            counters = {"counter_misses": total, "task_misses": total}
            counters["read_bytes"] = read and read.get(second, 0)
            add(second, "check", path="[unplaced]", misses=lost, method="exact", **counters)
        for note in [*last, "exit=0", "total=exact", "end=exit"]:
            add(second, "note", note=note)
    return name


def faultmap(*args, status=0):
    done = subprocess.run([os.environ["FAULTMAP"], *args], stdout=subprocess.PIPE, text=True)
    assert done.returncode == status, done
    return done.stdout


def report(*args):
    faultmap("report", "--html", "page.html", *args)
    return "page.html"


def database():
    """100 s. `data` misses 10 a second, and `index` 4 from 50 s on, of which 3 are tagged.

    `index` stalls for longer, and so comes first.
    """

    def rows(second):
        level = {"file_mapped": 100 * MIB, "file_resident": (second + 1) * MIB}
        yield {"path": "/db/data", "misses": 10, "loaded": MIB, "stall_us": 100, **level}
        if second >= 50:
            part = {"size": 4 * MIB, "resident": MIB, "loaded": 3 * MIB, "stall_us": 900}
            yield {"path": "/db/index", "tag": "keys", "misses": 3, **part}
            yield {"path": "/db/index", "misses": 1}
        if second == 0:
            yield {"path": "/db/a.wal", "misses": 9, "method": "estimated"}

    seconds = ((second, list(rows(second))) for second in range(100))
    return write_log("log.csv", seconds, unplaced={60: 5})
