"""Price, trades and equity as one small picture.

Matplotlib would nearly double a training's time: see `benchmarks.tensorboard_libraries`.
"""

from itertools import pairwise

import numpy as np
from PIL import Image, ImageDraw

_WIDTH, _PRICE_ROWS, _EQUITY_ROWS = 900, (14, 230), (256, 350)
_PALETTE = [(255, 255, 255), (40, 40, 40), (190, 230, 195), (250, 200, 195), (30, 90, 200)]
_PAPER, _INK, _LONG, _SHORT, _EQUITY = range(5)


def plot_trajectory(steps: np.ndarray) -> Image.Image:
    picture = Image.new("P", (_WIDTH, _EQUITY_ROWS[1] + 6), _PAPER)
    picture.putpalette(np.ravel(_PALETTE).tolist())
    pen = ImageDraw.Draw(picture)
    edges = np.linspace(0, _WIDTH - 1, len(steps) + 1)
    sides = np.where(steps["entered"], steps["entered"], steps["next_position"])
    changes = np.flatnonzero(np.diff(sides, prepend=0, append=0))
    for start, stop in pairwise(changes):
        if sides[start]:
            box = edges[start], _PRICE_ROWS[0], edges[stop], _PRICE_ROWS[1]
            pen.rectangle(box, _LONG if sides[start] > 0 else _SHORT)

    def plot(values: np.ndarray, rows: tuple[int, int], colour: int, caption: str) -> None:
        heights = np.interp(values, (values.min(), values.max()), rows[::-1])
        pen.line(np.column_stack([edges[:-1], heights]).ravel().tolist(), colour)
        pen.text((4, rows[0] - 13), caption, _INK)

    prices, equity = steps["fill_price"], steps["wallet_gain"].cumsum()
    caption = f"price {prices.min():.6g} to {prices.max():.6g}; green is long, red is short"
    plot(prices, _PRICE_ROWS, _INK, caption)
    caption = f"equity after fees {equity[-1]:+.2%}; {np.count_nonzero(steps['entered'])} trades"
    plot(equity, _EQUITY_ROWS, _EQUITY, caption)
    return picture
