"""Films the tour's explorer for the README: `python -m scripts.animation`. It needs Chromium."""

import io
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from crewviz.cli import main as crewviz
from tests.support.driving import button, hold_at
from tests.support.lab import ROOT, chromium

PICTURE = ROOT / "docs/img/tour.gif"
FRAME_MS = 50
READING_MS = 1200
RESTING_MS = 2500
_MOTION_MS = """root => Math.max(0, ...root.querySelector(".cv-chart").getAnimations({ subtree: true })
    .map(({ effect }) => effect.getComputedTiming().endTime))"""


def film(explorer):
    """Yield each frame of the explorer's playback, with how many milliseconds it shows.

    The motion is held at each moment, so a slow machine makes the same film.
    """

    def frame():
        return Image.open(io.BytesIO(explorer.screenshot(animations="allow"))).convert("RGB")

    scrub = explorer.locator(".cv-scrub")
    tasks = int(scrub.get_attribute("max"))
    scrub.fill(str(tasks - 1))
    scrub.fill(str(tasks))
    scrub.blur()
    # The whole run comes first, for readers whose browser shows only one frame.
    yield frame(), RESTING_MS
    for task in range(tasks):
        button(explorer, "Next" if task else "Play").dispatch_event("click")
        hold_at(explorer, 0)
        for moment in range(0, round(explorer.evaluate(_MOTION_MS)), FRAME_MS):
            hold_at(explorer, moment)
            yield frame(), FRAME_MS
        hold_at(explorer, explorer.evaluate(_MOTION_MS))
        yield frame(), READING_MS


def to_shared_palette(frames):
    """Yield the frames in one shared palette, so that the GIF stores only what moves.

    Pillow's own colour matching is coarse, and would tint the paper and the pale slices.
    """
    sample = Image.fromarray(np.vstack(frames[:: len(frames) // 6]))
    palette = np.reshape(sample.quantize(255, kmeans=1).getpalette(), (-1, 3))
    for frame in frames:
        codes, places = np.unique(np.asarray(frame) @ (1 << 16, 1 << 8, 1), return_inverse=True)
        colours = codes[:, None] >> (16, 8, 0) & 255
        nearest = ((colours[:, None] - palette) ** 2).sum(axis=2).argmin(axis=1).astype("uint8")
        indexed = Image.fromarray(nearest[places].reshape(frame.height, frame.width))
        indexed.putpalette(palette.astype("uint8").tobytes())
        yield indexed


def main():
    with tempfile.TemporaryDirectory() as site:
        if code := crewviz(["site", "-o", site, str(ROOT / "notebooks/00_tour.ipynb")]):
            sys.exit(code)
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 1280, "height": 1100}, device_scale_factor=1.5)
            page.goto(Path(site, "index.html").as_uri())
            page.locator(".barlayer .point").first.wait_for(state="attached")
            frames, durations = zip(*film(page.locator(".cv")), strict=True)
    first, *rest = to_shared_palette(frames)
    first.save(PICTURE, save_all=True, append_images=rest, duration=durations, loop=0)
    print(f"{PICTURE.name}: {sum(durations) / 1000:.0f} s, {PICTURE.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
