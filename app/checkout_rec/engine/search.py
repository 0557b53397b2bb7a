"""Finds items by a part of their id, name or category."""

import numpy as np

from checkout_rec.engine.live import Live
from checkout_rec.models.context import SEASON

_FIRST_ROWS = 2_000  # most searches end among the best sellers


def best_sellers_holding(live: Live, text: str, n: int) -> list[int]:
    items, wanted = live.items, text.casefold()
    by_sales = np.argsort(-live.counts.items[: len(items), SEASON]).tolist()
    found: list[int] = []
    for rows in by_sales[:_FIRST_ROWS], by_sales[_FIRST_ROWS:]:
        if len(found) < n:
            texts = zip(items.ids.take(rows), *items.texts.names_and_categories(rows), strict=True)
            described = zip(rows, map(str.casefold, map(" ".join, texts)), strict=True)
            found += [row for row, words in described if wanted in words]
    return found[:n]
