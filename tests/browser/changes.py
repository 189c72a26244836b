"""The page of `faultmap diff`."""

from logs import START, faultmap, write_log
from page import same


def before_and_after(page):
    def log(name, first, length, misses):
        rows = [{"path": path, "misses": count} for path, count in misses.items()]
        return write_log(name, ((first + second, rows) for second in range(length)))

    before = log("before.csv", 0, 10, {"/same": 50, "/better": 40, "/worse": 1, "/gone": 2})
    after = log("after.csv", START, 5, {"/same": 100, "/better": 8, "/worse": 22, "/new": 6})
    faultmap("diff", before, after, "--html", "page.html", "--fail-above", "10", status=1)
    page.open("page.html")
    assert "/worse" in page.text("#gate"), page.text("#gate")
    same(page.totals(), {"Misses": "930 → 680"})
    same(page.column("file"), ["/better", "/worse", "/new", "/gone", "/same"])
    same(page.column("change"), ["−360", "+100", "+30", "−20", "0"])
    same(page.column("%"), ["−90.0%", "+1000.0%", "new", "gone", "0.0%"])

    # Each run counts from its own start.
    page.sweep("#amounts", 0.4, 0.7)
    same((page.text("#range"), page.totals()), ("4 s – 7 s", {"Misses": "279 → 136"}))
    same(page.pairs("#amounts-key")["same"], "150 → 100")


def other_intervals(page):
    rows = [{"path": "/a", "misses": 10}]
    before = write_log("before.csv", ((second, rows) for second in range(3)))
    after = write_log("after.csv", ((half / 2, rows) for half in range(7)), ["interval=0.5"])
    faultmap("diff", before, after, "--html", "page.html")
    page.open("page.html")
    same((page.totals(), page.column("%")), ({"Misses": "30 → 70"}, ["+133.3%"]))
