"""Small Sales written out by hand."""

import numpy as np

from checkout_rec.receipts import DAY_MS
from checkout_rec_trainer.sales import Sales


def sales_from(baskets, customers=None, categories=None, days=None):
    """Baskets of item rows, a day apart unless `days` says otherwise; customer -1 is anonymous."""
    items = np.concatenate(baskets).astype(np.int32)
    count = items.max() + 1
    customer = np.array([-1] * len(baskets) if customers is None else customers, np.int32)
    days = np.arange(len(baskets)) if days is None else np.array(days)
    return Sales(
        time_ms=(days * DAY_MS).astype(np.int64),
        customer=customer,
        store=np.zeros(len(baskets), np.int32),
        starts=np.cumsum([0, *map(len, baskets)]),
        items=items,
        prices=np.ones(len(items), np.float32),
        costs=np.full(len(items), np.nan, np.float32),
        is_prompted=np.zeros(len(items), bool),
        item_ids=[f"item {row}" for row in range(count)],
        item_names=[None] * count,
        item_categories=categories or [None] * count,
        customer_keys=np.arange(customer.max() + 1),
        store_ids=[""],
    )


def random_sales(receipts, items, customers, seed=0):
    """Baskets of one to nine items, each in one category or two."""
    rng = np.random.default_rng(seed)
    baskets = [rng.permutation(items)[: rng.integers(1, 10)] for _ in range(receipts)]
    baskets[0] = np.arange(items)
    categories = [f"c{row % 4}" + "|organic" * (row % 3 == 0) for row in range(items)]
    days = np.cumsum(rng.exponential(1, receipts))
    return sales_from(baskets, rng.integers(-1, customers, receipts), categories, days)
