"""New products, which no model would offer, are tried on a few sales that suit their category."""

import numpy as np

from checkout_rec.engine.catalogue import flags as f
from checkout_rec.engine.earnings.response import Estimates
from checkout_rec.engine.live import counts as c
from checkout_rec.engine.live.sales import LiveSales
from checkout_rec.ids import text_key
from checkout_rec.models.context import SEASON
from checkout_rec.models.key_table import rows_of
from checkout_rec.receipts import DAY_MS

SHARE = 0.05  # of the sales that suit any new product
MOST_AT_ONCE = 16
OFFERS = 100  # that one product gets
# A product is new until it has sold so often unasked, or has been on sale so long.
NEW_SALES, NEW_DAYS = 5, 14

# `share` is that of its category in the shop's sales.
TRIAL = np.dtype([("row", "i4"), ("share", "f4"), ("group", "i8")])


def trials_among(
    rows: np.ndarray, facts: np.ndarray, counts: np.ndarray, live: LiveSales, estimates: Estimates
) -> np.ndarray:
    """TRIAL: the newest of the rows whose trial is not over."""
    clock, scale = live.counts.state[0]["clock"], live.counts.scale[SEASON]
    is_unsold = counts[:, c.LAST_SOLD] == c.NEVER_SOLD
    is_young = (clock - counts[:, c.FIRST_SOLD] < NEW_DAYS) & (
        counts[:, SEASON] * scale < NEW_SALES
    )
    is_new = np.where(is_unsold, facts["flags"] & f.IN_CATALOGUE > 0, is_young)
    rows = rows[is_new[rows]]
    offers = estimates.learned["offers"][rows_of(estimates.table, live.items.keys[rows])]
    rows = rows[offers < OFFERS][-MOST_AT_ONCE:]
    trials = np.zeros(len(rows), TRIAL)
    trials["row"], trials["group"] = rows, facts["group"][rows]
    groups, sold = facts["group"].copy(), counts[:, c.USUAL].astype(float)
    sold[rows] = 0
    trials["share"] = [
        sold[groups == group].sum() / (sold.sum() + 1e-30) for group in trials["group"]
    ]
    return trials


def drawn(store_id: str, receipt_id: str, at_ms: int, count: int) -> int | None:
    """Which of so many products a sale tries. Each of its requests draws the same."""
    luck = text_key(f"{at_ms // DAY_MS}:{store_id}:{receipt_id}") % 2**32 / 2**32
    return int(luck / SHARE * count) if luck < SHARE else None
