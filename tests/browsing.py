"""Headless Chromium with a screen the size of a phone, for the tests of the pages."""

import json
import shutil
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

PHONE = {"width": 360, "height": 700}
THUMB_PIXELS = 44
MARKUP = '<img src=x onerror="alert(1)"><b>&amp;'
_WIDTH_ONCE_SETTLED = """async () => {
    const deadline = performance.now() + 60_000;
    while (!document.querySelector("body:not([aria-busy=true]) #stage h2")) {
        if (performance.now() > deadline) throw new Error("The page did not settle.");
        await new Promise((resolve) => setTimeout(resolve, 5));
    }
    return document.documentElement.scrollWidth;
}"""


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), timeout=120_000)
        expect.set_options(timeout=60_000)
        yield browser
        browser.close()


def new_tab(browser):
    """A tab with its own storage, as on another phone."""
    context = browser.new_context(viewport=PHONE)
    context.set_default_timeout(20_000)
    return context.new_page()


@contextmanager
def watched(tab, address):
    """Fail on a script's error, a breach of the security policy, or a request to anywhere else."""
    troubles = []
    watchers = {
        "pageerror": lambda error: troubles.append(error),
        "request": lambda request: address in request.url or troubles.append(request.url),
        "console": lambda message: "Security Policy" in message.text and troubles.append(message.text),
    }
    for event, watcher in watchers.items():
        tab.on(event, watcher)
    yield Visitor(tab, address)
    tab.evaluate("sessionStorage.clear(), localStorage.clear()")
    for event, watcher in watchers.items():
        tab.remove_listener(event, watcher)
    assert not troubles


class Visitor:
    """A page as a user meets it."""

    def __init__(self, page, address):
        self.page, self.address = page, address

    def open(self, path):
        self.page.goto(f"{self.address}/{path}")
        self.settle()

    def settle(self):
        assert self.page.evaluate(_WIDTH_ONCE_SETTLED) <= PHONE["width"]

    def reload(self):
        self.page.reload()
        self.settle()

    def button(self, name):
        return self.page.get_by_role("button", name=name).first

    def press(self, name):
        """Without the mouse, which would have to wait out the guard against double taps."""
        self.button(name).dispatch_event("click")
        self.settle()

    def keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.settle()

    def answer(self, text):
        self.page.locator("#stage input[type=text]").first.fill(text)
        self.keys("Enter")

    def double_tap(self, name):
        """The second tap comes when the first has brought up the next question, however slow the machine."""
        self.button(name).hover()
        slow_motion = self.page.context.new_cdp_session(self.page)
        slow_motion.send("Animation.setPlaybackRate", {"playbackRate": 0.001})
        for _ in range(2):
            box = self.button(name).bounding_box()
            self.page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
            self.settle()
        slow_motion.send("Animation.setPlaybackRate", {"playbackRate": 1})

    def text(self, selector):
        return self.page.inner_text(selector)

    @property
    def question(self):
        return self.text("#stage h2")

    def record(self):
        with self.page.expect_download() as download:
            self.press("Download")
        return json.loads(download.value.path().read_text())

    def case(self):
        """The open case, as the tab keeps it."""
        return self.page.evaluate("JSON.parse(sessionStorage[`askwise open case ${location.pathname}`]).case")

    def group(self, title):
        return self.page.get_by_role("group", name=title)

    def tick(self, title, label):
        self.group(title).get_by_label(label, exact=True).dispatch_event("click")

    def check_accessibility(self):
        """axe-core finds nothing, and everything that can be pressed is large enough for a thumb."""
        results = Axe().run(self.page)
        assert results.violations_count == 0, results.generate_report()
        boxes = self.page.locator("button, summary, label:has(input)").evaluate_all(
            "all => all.filter(each => each.checkVisibility()).map(each => each.getBoundingClientRect())"
        )
        assert min((min(box["width"], box["height"]) for box in boxes), default=THUMB_PIXELS) >= THUMB_PIXELS
