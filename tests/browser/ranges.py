"""Zooming, and the figures of the selected range."""

import os

from logs import MIB, database, report, write_log
from page import same
from selenium.webdriver.common.keys import Keys


def sums(page):
    page.open(report(database()))
    same(page.text("#verdict"), "Counters agree")
    same(page.text("#amounts-title"), "Time stalled, a second")
    same(page.pairs("#amounts-key"), {"index": "45 ms", "data": "10 ms"})
    page.click("Misses")
    whole = {"data": "1,000", "index": "200", "a.wal": "~9", "[unplaced]": "5"}
    same(page.pairs("#amounts-key"), whole)
    same((page.text("#range"), page.totals()["Misses"]), ("0 s – 100 s", "1,214"))
    # Each has kept the colour that it had by time.
    drawn = page.pixels("#amounts", "series-1") / page.pixels("#amounts", "series-0")
    assert 4.5 < drawn < 5.5, drawn

    page.sweep("#amounts", 0.605)
    same(page.text("#amounts .tip p"), "60 s – 61 s")
    same(page.pairs("#amounts .tip"), {"data": "10", "index": "4", "[unplaced]": "5"})
    page.sweep("#residency", 0.245)
    same(page.pairs("#residency .tip"), {"data": "25% of 100 MiB"})

    page.sweep("#amounts", 0.4, 0.2)
    same(page.text("#range"), "20 s – 40 s")
    same(page.totals(), {"Misses": "200", "Time stalled": "2.0 ms", "Loaded": "≥20.0 MiB"})
    same(page.rows("misses"), {"/db/data": "200", "/db/index": "0", "/db/a.wal": "~0"})
    same(page.column("resident"), ["40%", "-", "-"])
    same(page.pixels("#amounts", "series-0"), 0)
    same(page.pairs("#residency-key"), {"data": "40% of 100 MiB"})
    page.click("Bytes")
    same(page.pairs("#amounts-key"), {"data": "20.0 MiB"})
    page.click("Misses")

    page.find("#amounts").send_keys(Keys.ESCAPE)
    same(page.pairs("#amounts-key"), whole)
    page.sweep("#amounts", 0.25, 0.75)
    page.run("document.querySelector('#amounts canvas').dispatchEvent(new Event('pointerleave'))")
    page.press(Keys.RIGHT, Keys.RIGHT)
    same(page.text("#amounts .tip p"), "26 s – 27 s")
    page.press(Keys.SHIFT, Keys.RIGHT, Keys.RIGHT, Keys.RIGHT)
    same((page.text("#range"), page.totals()["Misses"]), ("50 s – 100 s", "705"))
    page.click("Reset")

    page.click("By tag")
    same(page.pairs("#amounts-key"), {"[untagged]": "~1,059", "keys": "150", "[unplaced]": "5"})
    same(page.rows("misses"), {"[untagged]": "~1,059", "keys": "150"})
    same(page.pairs("#residency-key"), {"keys": "25% of 4 MiB"})


def burst(page):
    """Twelve files miss all the time, and a lesser one only in the fourth second."""

    def rows(second):
        yield from ({"path": f"/db/steady{n}", "misses": 100 + n} for n in range(12))
        if second == 3:
            yield {"path": "/db/rare", "misses": 700}

    page.open(report(write_log("log.csv", ((s, list(rows(s))) for s in range(10)))))
    assert "rare" not in page.pairs("#amounts-key")

    def check_found():
        same(page.text("#range"), "3 s – 4 s")
        same(next(iter(page.pairs("#amounts-key").items())), ("rare", "700"))
        same(next(iter(page.rows("misses").items())), ("/db/rare", "700"))

    page.sweep("#amounts", 0.355, 0.385)
    check_found()
    page.click("Reset")
    for _ in range(5):
        page.click("+")
    check_found()

    # The key keeps to the place that was pointed at, although it is not the busiest.
    page.click("Reset")
    page.sweep("#amounts", 0.87)
    page.press("+++++")
    same(page.text("#range"), "8 s – 9 s")
    page.press("-")
    assert page.text("#range") in ["7 s – 9 s", "8 s – 10 s"], page.text("#range")


def peak(page):
    """The peak is in the half that has fewer misses."""
    rows = {second: [{"path": "/steady", "misses": 10}] for second in range(50)}
    rows[80] = [{"path": "/burst", "misses": 400}]
    page.open(report(write_log("log.csv", ((s, rows.get(s, [])) for s in range(100)))))
    page.press("+" * 7)
    same((page.text("#range"), page.pairs("#amounts-key")), ("80 s – 81 s", {"burst": "400"}))


def write_day():
    """A miss a second for a day, over 12,000 files, in two logs that are an hour apart."""

    def seconds(span):
        for s in span:
            burst = [{"path": "/db/burst", "misses": 6}] * (s == 71_234)
            yield s, [{"path": f"/db/{s % 12_000}.seg", "misses": 1}, *burst]

    halves = [write_log("0.csv", seconds(range(43_200)))]
    halves.insert(0, write_log("1.csv", seconds(range(46_800, 90_000))))
    os.rename(report(*halves), "day.html")
    os.rename(report(*halves, "--group", "*.seg"), "grouped.html")


def day(page):
    # The second browser gets the first one's pages.
    if not os.path.exists("day.html"):
        write_day()
    assert os.path.getsize("day.html") < 4 * MIB
    page.open("day.html")
    same(page.totals()["Misses"], "86,406")
    same(sum(int(n.replace(",", "")) for n in page.pairs("#amounts-key").values()), 86_406)
    assert "merged" not in page.text("#about")
    same(page.texts("tfoot th"), ["(2,001 more)", "[unplaced]"])
    page.sweep("#amounts", 0.5)
    same(page.pairs("#amounts .tip"), {"Not recorded": ""})
    page.click("Show more")
    same(len(page.column("file")), 212)

    page.open("grouped.html")
    same(page.pairs("#amounts-key"), {"*.seg": "86,400", "other files": "6"})
    page.sweep("#amounts", 71_234 / 90_000)
    page.press("+" * 17)
    same(page.text("#range"), "19:47:14 – 19:47:15")
    same(page.pairs("#amounts-key"), {"burst": "6", "*.seg": "1"})


def merged(page):
    log = write_log("log.csv", [(s, [{"path": "/a", "misses": 3}]) for s in [0, 1, 500_000]])
    page.open(report(log))
    assert "merged into buckets of 4 s" in page.text("#about"), page.text("#about")
    same(page.totals()["Misses"], "≥9")


def child_exit(page):
    """As with --changes-only: the parent's region has one row, and outlasts the child's."""
    level = {"path": "/a", "misses": 1, "file_mapped": 4 * MIB, "file_resident": MIB}
    rows = {
        0: [{**level, "region": 1}, {**level, "pid": 8, "region": 2}],
        2: [{**level, "pid": 8, "region": 2, "ended": 1}],
        7: [{**level, "region": 1, "ended": 1}],
    }
    page.open(report(write_log("log.csv", ((s, rows.get(s, [])) for s in range(10)))))
    page.sweep("#residency", 0.55)
    same(page.pairs("#residency .tip"), {"a": "25% of 4 MiB"})
    page.sweep("#residency", 0.95)
    same(page.pairs("#residency .tip"), {"Not mapped, or not measured": ""})
