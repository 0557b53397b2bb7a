"""The live counts that a worker would have after seeing all of a shop's sales."""

import numpy as np

from checkout_rec.engine.items import Items
from checkout_rec.engine.live import Live, Snapshot
from checkout_rec.engine.wording import Wording
from checkout_rec.models.key_table import MISSING
from checkout_rec_trainer.sales import Sales

_RECEIPTS_AT_ONCE = 5_000  # room is made for every line to be new to its store


def live_snapshot(sales: Sales) -> Snapshot:
    items = Items(sales.item_ids, sales.categories.names)
    items.describe_all(
        Wording.of(sales.item_names, _by_row(items, sales.other_names)),
        Wording.of(sales.item_categories, _by_row(items, sales.other_categories)),
    )
    live = Live(items)
    stores, prices = Items.keys_of(sales.store_ids)[sales.store], np.nan_to_num(sales.prices)
    for first in range(0, len(sales), _RECEIPTS_AT_ONCE):
        end = first + _RECEIPTS_AT_ONCE
        starts = sales.starts[first : end + 1]
        live.count(sales.time_ms[first:end], stores[first:end], starts, sales.items, prices)
    return live.snapshot()


def _by_row(items: Items, by_id: dict[str, list[str]]) -> dict[int, list[str]]:
    rows = items.find(list(by_id)).tolist()
    return {row: texts for row, texts in zip(rows, by_id.values(), strict=True) if row != MISSING}
