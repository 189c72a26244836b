"""The recording of tests/programs/callers.c, in which `miss_100` was given a hostile name."""

import csv
import re
from decimal import Decimal

from logs import database, faultmap, report
from page import same
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

TRACE = "faults.trace"
DATA = "data<!--<script>"


def open_traced(page):
    page.open(report("traced.csv", "--trace", TRACE))
    page.click("Misses")


def flame(page):
    open_traced(page)

    def widths():
        script = """return [...document.querySelectorAll("#flame button")]
            .map(box => [box.textContent, box.offsetWidth / box.parentNode.offsetWidth])"""
        return {name: round(width, 2) for name, width in page.run(script)}

    page.click("left")
    assert page.text("#flame-status").startswith("left: 300 misses")
    zoomed = widths()
    same(
        [zoomed.get(n) for n in ["left", "miss_<img>", "miss_200", "right"]], [1, 0.33, 0.67, None]
    )
    page.press(Keys.DOWN, Keys.RIGHT, Keys.LEFT, Keys.ENTER)
    same(widths()["miss_200"], 1)
    page.press(Keys.ESCAPE)
    page.find("#flame-search").send_keys("MISS_")
    same(sorted(page.texts("#flame .match")), ["miss_200", "miss_300", "miss_<img>"])
    assert "Matches: 600 misses" in page.text("#flame-note")
    page.click("Time lost")
    assert page.text("#flame-status").endswith("s (100%)"), page.text("#flame-status")
    same(page.texts("img"), [])


def finer(page):
    """At each zoom, every figure is that of the faults which `export` has in the range."""
    faults = csv.DictReader(faultmap("export", TRACE).splitlines())
    misses = [fault for fault in faults if fault["fault"] == "major"]
    with open("traced.csv") as log:
        start = Decimal(next(row for row in csv.DictReader(log) if row["kind"] == "check")["time"])
    open_traced(page)
    assert sum(page.pixels("#heat", f"heat-{shade}") for shade in range(5)) > 0
    spans = []
    for _ in range(9):
        first, end = (start + Decimal(time) for time in re.findall(r"[\d.]+", page.text("#range")))
        spans.append(end - first)
        inside = [
            miss["path"] for miss in misses if first <= Decimal(miss["time_ns"]) / 10**9 < end
        ]
        busiest, cell = next(iter(page.rows("misses").items()))
        assert inside.count(busiest) > 0, "the zoom has lost the misses"
        same(int(cell.lstrip("≥")), inside.count(busiest))
        same(page.number("#heat-note"), inside.count(busiest))
        same(page.number("#flame-status"), len(inside))
        page.click("+")
    assert spans[-1] < Decimal("0.1"), spans
    page.click("Bytes")
    assert page.totals()["Loaded"][0] in "≤~0", page.totals()
    assert "these are misses" in page.text("#heat-note")


def picker(page):
    open_traced(page)
    assert page.text("#heat-note").startswith("700 misses in"), page.text("#heat-note")
    assert page.texts("#heat-file option")[0].startswith(DATA)

    def check_agreement():
        page.settle()
        name = page.text("#heat-file option:checked").split()[0]
        assert f"/{name}. A cell" in page.text("#heat-note"), (name, page.text("#heat-note"))

    page.centre(page.find("#verdict")).click()
    Select(page.centre(page.find("#heat-file"))).select_by_index(1)
    assert DATA not in page.text("#heat-note")
    page.driver.back()
    check_agreement()
    Select(page.centre(page.find("#heat-file"))).select_by_index(1)
    page.driver.get("about:blank")
    page.driver.back()
    check_agreement()


def advice(page):
    open_traced(page)
    printed = re.findall(r"next: (.*)", faultmap("report", "traced.csv", "--trace", TRACE))
    same(page.texts("#findings code"), printed)

    page.open(report(database(), "--trace", TRACE))
    assert "of this recording?" in page.texts("#warnings li")[0], page.text("#warnings")
    assert not page.find("#flame-section").is_displayed()
