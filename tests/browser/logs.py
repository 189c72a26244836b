"""Spells out logs, and has faultmap make a page of them."""

import csv
import os
import subprocess

START = 1_700_000_000
MIB = 1 << 20
COLUMNS = """time kind pid process region path tag misses method resident loaded evicted address
    offset size file_mapped file_resident advice ended repeat_misses minor_faults fault_us stall_us
    stall_histogram touched written touch_method counter_misses task_misses read_bytes lost note"""


def write_log(name, intervals, notes=("command=db --serve",), unplaced=None):
    """`intervals` gives each second with its files' rows. The counters agree with them."""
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
            add(second, "check", path="[unplaced]", misses=lost, method="exact", **counters)
        for note in ["exit=0", "total=exact", "end=exit"]:
            add(second, "note", note=note)
    return name


def report(*args):
    subprocess.run([os.environ["FAULTMAP"], "report", "--html", "page.html", *args], check=True)
    return "page.html"
