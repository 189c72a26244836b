"""Opens reports in a headless browser, and fails if one logs an error or asks for anything."""

import contextlib
import json
import os
import re
import shutil
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.service import Service as ChromeService
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.firefox.service import Service as FirefoxService

# Where a chart's plot starts and ends, in pixels from its sides.
LEFT, RIGHT = 62, 14
GECKODRIVER = "/opt/faultmap-geckodriver/bin/geckodriver"
FLAGS = [
    "--headless=new",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
]


class Page:
    def __init__(self, driver):
        self.driver = driver
        self.opened = []

    def check_end(self):
        same(self.errors(), [])

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def run(self, script, *args):
        return self.driver.execute_script(script, *args)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.run(script, selector)

    def text(self, selector):
        [text] = self.texts(selector)
        return text

    def pairs(self, selector):
        """A legend's or a tooltip's names and values."""
        return dict(zip(self.texts(f"{selector} span"), self.texts(f"{selector} b"), strict=True))

    def column(self, title):
        place = self.texts("#table thead th").index(title) + 1
        return self.texts(f"#table tbody tr > :nth-child({place})")

    def centre(self, element):
        self.run("arguments[0].scrollIntoView({block: 'center'})", element)
        return element

    def click(self, label):
        self.centre(self.driver.find_element(By.XPATH, f"//button[.='{label}']")).click()

    def press(self, *keys):
        self.driver.switch_to.active_element.send_keys(*keys)

    def sweep(self, chart, start, end=None):
        """Points at a chart, or drags across it, by fractions of the time in view."""
        canvas = self.centre(self.find(f"{chart} canvas"))
        width = canvas.size["width"]
        actions = webdriver.ActionChains(self.driver, duration=0)

        def move(fraction):
            x = LEFT + fraction * (width - LEFT - RIGHT) - width / 2
            actions.move_to_element_with_offset(canvas, round(x), 0)

        move(start)
        if end is not None:
            actions.click_and_hold()
            move(end)
            actions.release()
        actions.perform()

    def pixels(self, chart, colour):
        """How many of a chart's pixels have this colour of the style sheet."""
        script = """
            const [canvas, name] = arguments;
            const hex = getComputedStyle(canvas).getPropertyValue(name).slice(1);
            const rgba = [...hex.match(/../g).map(byte => parseInt(byte, 16)), 255];
            const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            let found = 0;
            for (let i = 0; i < data.length; i += 4)
                found += rgba.every((v, c) => v == data[i + c]);
            return found;
        """
        return self.run(script, self.find(f"{chart} canvas"), f"--{colour}")

    def number(self, selector):
        """The first number in an element's text."""
        return int(re.search(r"\d[\d,]*", self.text(selector))[0].replace(",", ""))

    def totals(self):
        return dict(zip(self.texts("#totals dt"), self.texts("#totals dt + dd"), strict=True))

    def rows(self, title):
        """The table's names, each with its cell of one column."""
        return dict(zip(self.texts("#table tbody th"), self.column(title), strict=True))

    def search(self, text):
        self.find("#search").send_keys(Keys.CONTROL, "a")
        self.find("#search").send_keys(Keys.BACKSPACE, text)

    def settle(self):
        script = "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"
        self.driver.execute_async_script(script)

    def open(self, path):
        self.opened.append(Path(path).resolve().as_uri())
        self.driver.get(self.opened[-1])
        self.settle()
        same(self.errors(), [])


class Chromium(Page):
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        service = ChromeService(shutil.which("chromedriver"))
        super().__init__(webdriver.Chrome(service=service, options=options))

    def emulate(self, width, scheme, height=900, scale=1):
        size = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        theme = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", theme)
        self.settle()

    def errors(self):
        """What the console has shown since the last call."""
        return [e["message"] for e in self.driver.get_log("browser") if e["level"] == "SEVERE"]

    def check_end(self):
        super().check_end()
        events = [json.loads(e["message"])["message"] for e in self.driver.get_log("performance")]
        sent = [e["params"] for e in events if e["method"] == "Network.requestWillBeSent"]
        urls = {one["request"]["url"] for one in sent if one["documentURL"].startswith("file:")}
        same({url for url in urls if not url.startswith("data:")}, set(self.opened))


class Firefox(Page):
    def __init__(self):
        options = webdriver.FirefoxOptions()
        options.binary_location = shutil.which("firefox-esr")
        options.add_argument("-headless")
        options.set_preference("network.dns.disabled", True)
        service = FirefoxService(GECKODRIVER, log_path="firefox.log")
        super().__init__(webdriver.Firefox(service=service, options=options))

    def errors(self):
        """What a page's scripts have thrown. Firefox prints that among its own troubles."""
        lines = Path("firefox.log").read_text(errors="replace").splitlines()
        return [line for line in lines if line.startswith("JavaScript error: file:")]


@contextlib.contextmanager
def started(name):
    page = {"chromium": Chromium, "firefox": Firefox}[name]()
    with page.driver:
        page.driver.set_window_size(1240, 1000)
        yield page
        page.check_end()


def same(found, expected):
    assert found == expected, f"found {found!r}, expected {expected!r}"
