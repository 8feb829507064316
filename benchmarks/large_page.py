"""The report of a large portfolio: its size, and how it opens and scrolls in Chromium.

python -m benchmarks.large_page FOLDER [PAIRS [YEARS]] leaves the page and its screenshots there.
"""

import shutil
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.given_weights import run_of
from reinforge.data.generated_portfolio import CorrelatedMarket
from reinforge.report.page import write_page
from reinforge.report.verdict import Verdict

SCREENS = {
    "desktop": {"viewport": {"width": 1100, "height": 900}},
    "phone": {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True},
}
# Returns the milliseconds between frames while the page scrolls to its end.
SCROLL = """async () => {
    const gaps = [];
    for (let last = performance.now(); scrollY + innerHeight < document.body.scrollHeight - 2;) {
        scrollBy(0, 40);
        const now = await new Promise(requestAnimationFrame);
        gaps.push(now - last);
        last = now;
    }
    return gaps;
}"""


def large_run(n_pairs, n_rows):
    """A book on the planted signal. Each pair is resized about once a day."""
    start = datetime(2021, 1, 1, tzinfo=UTC)
    frames = CorrelatedMarket(n_pairs).planted(start, n_rows, seed=0, strength=0.005)
    signals = np.column_stack([np.log(frame["volume"].shift().bfill()) for frame in frames])
    weights = 2.2 * (signals - signals.mean(axis=1, keepdims=True) + 0.03) / n_pairs
    weights[np.random.default_rng(0).random(weights.shape) > 1 / 24] = np.nan
    return run_of(frames, weights, fee=0.0002, slippage=0.0001)


def look_at(path):
    """Print how the page behaves on each screen, and leave a screenshot beside it."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, screen in SCREENS.items():
            page, started = browser.new_page(**screen), time.perf_counter()
            page.on("pageerror", lambda error: print("Error:", error))
            page.goto(path.resolve().as_uri())
            opened, gaps = time.perf_counter() - started, page.evaluate(SCROLL) or [0]
            excess = (
                page.evaluate("document.documentElement.scrollWidth") - screen["viewport"]["width"]
            )
            print(
                f"| {name}: opens in {opened:.1f} s; a frame takes {np.median(gaps):.0f} ms, and "
                f"{np.quantile(gaps, 0.95):.0f} at the 95th percentile; {excess} px too wide |"
            )
            page.screenshot(path=path.with_name(f"{path.stem}-{name}.png"), full_page=True)
        browser.close()


def main(folder, n_pairs=100, years=4):
    run, path = large_run(int(n_pairs), int(float(years) * 8760)), Path(folder, "report.html")
    started = time.process_time()
    write_page(run, Verdict.of(run), path)
    size = path.stat().st_size / 1e6
    print(
        f"| {len(run.candles)} pairs, {len(run.fills):,} fills: {size:.1f} MB, "
        f"written in {time.process_time() - started:.0f} CPU seconds |"
    )
    look_at(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
