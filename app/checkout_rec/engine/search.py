"""Finds items by a part of their id, name or category."""

import numpy as np

from checkout_rec.engine.live import Live

_FIRST_ROWS = 2_000  # most searches end among the best sellers


def best_sellers_holding(live: Live, text: str, n: int) -> list[int]:
    items, wanted = live.items, text.casefold()
    every = np.arange(min(len(items), len(live.counts.items)))  # both may be growing
    for most in (_FIRST_ROWS, len(every)):
        rows = live.best_sellers(every, most).tolist()
        texts = zip(items.ids.take(rows), *items.texts.names_and_categories(rows), strict=True)
        described = zip(rows, map(str.casefold, map(" ".join, texts)), strict=True)
        if len(found := [row for row, words in described if wanted in words]) >= n:
            break
    return found[:n]
