"""Names, the search and the table, and what the page says in words."""

import unicodedata
from pathlib import Path

from logs import MIB, database, report, write_log
from page import same
from selenium.webdriver.common.keys import Keys

HOSTILE = (
    "</script><!--<script>document.title=1</script><img src=x onerror=\"a('b')\">&amp;\x1b\u202e"
)
HOSTILE_SHOWN = HOSTILE.replace("\x1b", r"\x1b").replace("\u202e", r"\xe2\x80\xae")


def one_second(paths, **options):
    rows = [{"path": path, "misses": 5000 - place} for place, path in enumerate(paths)]
    return report(write_log("log.csv", [(0, rows)], **options))


def table(page):
    page.open(report(database()))
    same(page.column("stalled"), ["45 ms", "10 ms", "-"])
    page.click("misses")
    same(page.column("misses"), ["1,000", "200", "~9"])
    assert "~ estimated" in page.text("#table-note")
    page.click("loaded")
    same(page.column("loaded"), ["≥150.0 MiB", "100.0 MiB", "-"])
    page.press(Keys.ENTER)
    same(page.column("loaded"), ["100.0 MiB", "≥150.0 MiB", "-"])
    page.click("file")
    same(page.column("file"), ["/db/a.wal", "/db/data", "/db/index"])
    page.search("IND")
    same(page.column("file"), ["/db/index"])
    same(page.pairs("#amounts-key"), {"index": "45 ms"})


def long_names(page):
    folder, name = "/srv/" + "tenant-data/" * 9, "segment-of-the-main-index-" * 4
    page.open(one_second(f"{folder}shard-{n:04}/{name}.bin" for n in range(2000)))
    names = list(page.pairs("#amounts-key"))[:8]
    same([f"{n:04}" in name for n, name in enumerate(names)], [True] * 8)
    script = "return [...document.querySelectorAll('.key span, #table th')]"
    assert page.run(f"{script}.every(e => e.scrollWidth <= e.clientWidth + 1)")

    # Typing moves nothing, although the table gets shorter.
    page.run("scrollTo(0, document.body.scrollHeight)")
    top = page.run("return scrollY")
    page.run("document.querySelector('#search').focus({preventScroll: true})")
    page.press("shard-")
    same(page.run("return scrollY"), top)
    page.press("1234")
    same(len(page.column("file")), 1)


def odd_names(page):
    decomposed = unicodedata.normalize("NFD", "/Café")
    paths = [decomposed, "/Straße", "/ΟΔΟΣ.db", "/İstanbul", "/ｗｉｄｅ", "/two  spaces"]
    page.open(one_second(paths, notes=["command=db  'a   b'"]))
    for query, path in zip(
        ["CAFÉ", "STRASSE", "οδος", "istanbul", "wide", "o  s"], paths, strict=True
    ):
        page.search(query)
        same(page.column("file"), [path])
    # What a selection holds is what gets copied.
    script = "getSelection().selectAllChildren(arguments[0]); return String(getSelection())"
    for selector, text in [("h1", "db  'a   b'"), ("tbody th", paths[-1]), (".key span", "two  s")]:
        assert text in page.run(script, page.find(selector)), selector


def hostile(page):
    row = {"path": f"/{HOSTILE}", "tag": HOSTILE, "misses": 500, "loaded": 8 * MIB}
    row |= {"file_mapped": 8 * MIB, "file_resident": 8 * MIB, "cgroup": HOSTILE}
    page.open(
        report(write_log("log.csv", [(0, [row])], [f"command={HOSTILE}", f"warning={HOSTILE}"]))
    )
    same(page.run("return document.title"), f"faultmap: {HOSTILE_SHOWN}")
    same(page.texts("#warnings li"), [HOSTILE_SHOWN])
    same(page.column("file"), [f"/{HOSTILE_SHOWN}"])
    assert "onerror" in page.text("#findings"), page.text("#findings")
    for noun in ["tag", "cgroup"]:
        page.click(f"By {noun}")
        same(page.column(noun), [HOSTILE_SHOWN])
        page.sweep("#amounts", 0.5)
        same(page.texts("#amounts .tip b"), ["500"])
    same((len(page.texts("script")), page.texts("img")), (2, []))


def cut_off(page):
    noted = [f"warning=trouble {n}" for n in range(6)]
    log = Path(write_log("log.csv", [(s, [{"path": "/a", "misses": 2}]) for s in range(9)], noted))
    log.write_bytes(log.read_bytes()[:-600])
    page.open(report(str(log)))
    assert page.texts("#warnings li")[0].startswith("the log is cut off"), page.text("#warnings")
    assert page.find("#warnings").location["y"] < page.find("#totals").location["y"] < 600
    same(page.text("#more-warnings summary"), "3 more")
    assert page.totals()["Misses"].startswith("≥"), page.totals()

    page.open(report(write_log("log.csv", [])))
    assert page.find("#no-intervals").is_displayed()
    assert not page.find("#recording").is_displayed()


def host(page):
    """A host's cgroups, the bytes that have a file, and the memory curve."""
    container = f"/machine.slice/libpod-{'ab' * 32}.scope"
    rows = [
        {"path": "/a", "cgroup": "/system.slice/db.service", "misses": 400, "loaded": 3 * MIB},
        {"path": "/a", "cgroup": container, "misses": 100, "loaded": 0},
    ]
    notes = ["scope=--all", "memory=on", "perf=all"]
    curve = "curve=0:1000:1000:1000;268435456:300:250:350;1073741824:20:10:30 none /a"
    read = {0: 4 * MIB, 1: 8 * MIB}
    page.open(report(write_log("log.csv", [(0, rows), (1, rows)], notes, read=read, last=[curve])))
    same(page.totals()["Bytes explained"], "50%")
    assert page.text("#memory-headline").startswith("192 MiB more would remove 48 to 57%")
    assert "256 MiB~30065 to 75%" in page.texts("#curve tr"), page.texts("#curve tr")
    page.click("By cgroup")
    same(page.pairs("#amounts-key"), {"db.service": "800", "container abababababab": "200"})
    page.sweep("#amounts", 0.1, 0.4)
    same(page.totals()["Bytes explained"], "~75%")
    same(page.column("misses"), ["400", "100"])


def themes(page):
    """Only Chromium can be given another screen while it runs."""
    page.open(report(database()))
    light = page.find("body").value_of_css_property("background-color")
    page.emulate(360, "dark")
    assert page.find("body").value_of_css_property("background-color") != light
    assert page.pixels("#amounts", "series-0") > 0, "the chart kept its light colours"
    assert page.run("return document.documentElement.scrollWidth") <= 360


def policy(page):
    """Even markup that got in could not apply a style of its own."""
    page.open(report(database()))
    page.run(
        "document.head.append(Object.assign(document.createElement('style'), arguments[0]))",
        {"textContent": "h1 {display: none}"},
    )
    assert page.find("h1").is_displayed()
    [refusal] = page.errors()
    assert "Content Security Policy" in refusal, refusal
