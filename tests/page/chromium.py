"""Drives the page in Chromium, and reads back what it draws on its canvas."""

import shutil
from typing import NamedTuple

from tests.support.rig import wait_until

QUIET_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-smooth-scrolling",
    "--disable-sync",
    "--no-first-run",
]
# Notes each text of the latest frame, with its place in the scene and on the screen.
RECORD_CANVAS = """
    window.drawn = [];
    const { fillText, reset } = CanvasRenderingContext2D.prototype;
    CanvasRenderingContext2D.prototype.reset = function () {
        window.drawn = [];
        reset.call(this);
    };
    CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
        window.drawn.push([text, x, y, this.getTransform(), this.globalAlpha < 1]);
        fillText.call(this, text, x, y);
    };
"""
_READ_CANVAS = """() => {
    const box = document.querySelector("canvas.scene")?.getBoundingClientRect();
    return box ? drawn.map(([text, x, y, { a, d, e, f }, dim]) => {
        const top = d * y + f;
        return top > 0 && top < box.height && [text, x, y, box.x + a * x + e, box.y + top, dim];
    }).filter(Boolean) : [];
}"""


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


def launch(playwright):
    return playwright.chromium.launch(executable_path=find_chromium(), args=QUIET_FLAGS)


class Drawn(NamedTuple):
    text: str
    x: float
    y: float
    screen_x: float
    screen_y: float
    dim: bool


class Canvas:
    def __init__(self, page):
        self.page = page

    def read(self):
        return [Drawn(*item) for item in self.page.evaluate(_READ_CANVAS)]

    def has(self, text):
        return next((item for item in self.read() if text in item.text), None)

    def find(self, text):
        return wait_until(lambda: self.has(text), f"{text!r} on the canvas", timeout=15)

    def loses(self, text):
        wait_until(lambda: not self.has(text), f"{text!r} to leave the canvas", timeout=15)

    def at_rest(self, text):
        """Once the camera has stopped gliding."""

        def still():
            before = self.find(text)
            self.page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
            return self.has(text) == before and before

        return wait_until(still, f"{text!r} to rest")

    def click(self, text, dx=4):
        found = self.at_rest(text)
        self.page.mouse.click(found.screen_x + dx, found.screen_y)
