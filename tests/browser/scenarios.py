"""scenarios.py NAME: uses a report as a reader would. FAULTMAP names the command."""

import os
import sys

from logs import MIB, report, write_log
from page import opened, same
from selenium.webdriver.common.keys import Keys

HOSTILE = (
    "</script><!--<script>document.title=1</script><img src=x onerror=\"a('b')\">&amp;\x1b\u202e"
)
HOSTILE_SHOWN = HOSTILE.replace("\x1b", r"\x1b").replace("\u202e", r"\xe2\x80\xae")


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
    return report(write_log("log.csv", seconds, unplaced={60: 5}))


def zoom():
    with opened(database()) as page:
        same(page.text("#range"), "0 s – 100 s · 1,214 misses")
        whole = {"data": "1,000", "index": "200", "a.wal": "~9", "[unplaced]": "5"}
        same(page.pairs("#misses-key"), whole)
        same(page.text("#verdict"), "Counters agree")
        drawn = page.pixels("#misses", "series-1") / page.pixels("#misses", "series-0")
        assert 4.5 < drawn < 5.5, drawn

        page.sweep("#misses", 0.605)
        same(page.text("#misses .tip p"), "60 s – 61 s")
        same(page.pairs("#misses .tip"), {"data": "10", "index": "4", "[unplaced]": "5"})
        page.sweep("#residency", 0.245)
        same(page.pairs("#residency .tip"), {"data": "25% of 100 MiB"})

        page.sweep("#misses", 0.4, 0.2)
        same(page.text("#range"), "20 s – 40 s · 200 misses")
        same(page.pixels("#misses", "series-0"), 0)
        same(page.pairs("#residency-key"), {"data": "40% of 100 MiB"})
        page.click("Reset")
        same(page.pairs("#misses-key"), whole)

        page.find("#misses").send_keys("+")
        same(page.text("#range"), "25 s – 75 s · 605 misses")
        page.press(Keys.RIGHT, Keys.RIGHT)
        same(page.text("#misses .tip p"), "26 s – 27 s")
        page.press(Keys.SHIFT, Keys.RIGHT, Keys.RIGHT, Keys.RIGHT)
        same(page.text("#range"), "50 s – 100 s · 705 misses")
        page.press(Keys.ESCAPE)
        page.click("By tag")
        tags = {"keys": "150", "untagged, and other tags": "~1,059", "[unplaced]": "5"}
        same(page.pairs("#misses-key"), tags)
        same(page.pairs("#residency-key"), {"keys": "25% of 4 MiB"})


def table():
    with opened(database()) as page:
        same(page.column("stalled"), ["45 ms", "10 ms", "-"])
        page.click("misses")
        same(page.column("misses"), ["1,000", "200", "~9"])
        assert "~ estimated" in page.text("#table-note")
        page.click("loaded")
        same(page.column("loaded"), ["≥150.0 MiB", "100.0 MiB", "-"])
        page.press(Keys.ENTER)
        same(page.column("loaded"), ["100.0 MiB", "≥150.0 MiB", "-"])
        page.click("stalled")
        same(page.column("stalled"), ["45 ms", "10 ms", "-"])
        page.click("file")
        same(page.column("file"), ["/db/a.wal", "/db/data", "/db/index"])
        page.find("#search").send_keys("IND")
        same(page.column("file"), ["/db/index"])
        same(page.pairs("#misses-key"), {"index": "200"})

        light = page.find("body").value_of_css_property("background-color")
        page.emulate(360, "dark")
        assert page.find("body").value_of_css_property("background-color") != light
        assert page.pixels("#misses", "series-0") > 0, "the chart kept its light colours"
        assert page.run("return document.documentElement.scrollWidth") <= 360


def hostile():
    row = {"path": f"/{HOSTILE}", "tag": HOSTILE, "misses": 500, "loaded": 8 * MIB}
    row |= {"file_mapped": 8 * MIB, "file_resident": 8 * MIB}
    notes = [f"command={HOSTILE}", f"warning={HOSTILE}"]
    with opened(report(write_log("log.csv", [(0, [row])], notes))) as page:
        same(page.run("return document.title"), f"faultmap: {HOSTILE_SHOWN}")
        same(page.texts("#warnings li"), [HOSTILE_SHOWN])
        same(page.column("file"), [f"/{HOSTILE_SHOWN}"])
        assert "onerror" in page.text("#findings"), page.text("#findings")
        page.click("By tag")
        page.sweep("#misses", 0.5)
        same(page.pairs("#misses .tip"), {HOSTILE_SHOWN: "500"})
        same((len(page.texts("script")), page.texts("img")), (2, []))

        # Even markup that got in could not apply a style of its own.
        page.run(
            "document.head.append(Object.assign(document.createElement('style'), arguments[0]))",
            {"textContent": "h1 {display: none}"},
        )
        assert page.find("h1").is_displayed()
        [refusal] = page.errors()
        assert "Content Security Policy" in refusal, refusal


def day():
    """A miss a second for a day, over 5,000 files, in two logs that are an hour apart."""

    def seconds(span):
        return ((s, [{"path": f"/db/{s % 5000}.seg", "misses": 1}]) for s in span)

    halves = [write_log("0.csv", seconds(range(43_200)))]
    halves.insert(0, write_log("1.csv", seconds(range(46_800, 90_000))))
    assert os.path.getsize(report(*halves)) < 2 * MIB
    with opened("page.html") as page:
        assert page.text("#range").endswith(" 86,400 misses"), page.text("#range")
        same(sum(int(n.replace(",", "")) for n in page.pairs("#misses-key").values()), 86_400)
        assert "buckets of 32 s" in page.text("#merged")
        same(page.texts("tfoot th"), ["(3,000 more)", "[unplaced]"])
        # 1,400 files missed 18 times, and the others 17 times.
        same(page.texts("tfoot th + td"), ["51,000", "0"])
        page.sweep("#misses", 0.5)
        same(page.pairs("#misses .tip"), {"Not recorded": ""})
        page.click("Show more")
        same(len(page.column("file")), 212)
    with opened(report(*halves, "--group", "*.seg")) as page:
        same(page.pairs("#misses-key"), {"*.seg": "86,400"})


def empty():
    with opened(report(write_log("log.csv", []))) as page:
        same(page.texts("#totals dd"), ["0"])
        assert not page.find("#recording").is_displayed()


def traced():
    """The recording of tests/programs/callers.c, in which `miss_100` was given a hostile name."""
    with opened(report("log.csv", "--trace", "faults.trace")) as page:
        assert page.texts("#heat-file option")[0].endswith("/data<!--<script>")
        assert page.text("#heat-note").startswith("700 misses"), page.text("#heat-note")
        assert sum(page.pixels("#heat", f"heat-{shade}") for shade in range(5)) > 0

        def widths():
            script = """return [...document.querySelectorAll("#flame button")]
                .map(box => [box.textContent, box.offsetWidth / box.parentNode.offsetWidth])"""
            return {name: round(width, 2) for name, width in page.run(script)}

        page.click("left")
        assert page.text("#flame-status").startswith("left: 300 misses")
        zoomed = widths()
        same(
            [zoomed.get(n) for n in ["left", "miss_<img>", "miss_200", "right"]],
            [1, 0.33, 0.67, None],
        )
        page.press(Keys.DOWN, Keys.RIGHT, Keys.LEFT, Keys.ENTER)
        same(widths()["miss_200"], 1)
        page.press(Keys.ESCAPE)
        page.find("#flame-search").send_keys("miss_")
        same(sorted(page.texts("#flame .match")), ["miss_200", "miss_300", "miss_<img>"])
        assert "Matches: 600 misses" in page.text("#flame-note")
        page.click("Time stalled")
        assert page.text("#flame-status").endswith("s (100%)"), page.text("#flame-status")
        same(page.texts("img"), [])


if __name__ == "__main__":
    globals()[sys.argv[1]]()
