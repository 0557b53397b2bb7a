"""Makes other baskets out of a shop's receipts."""

from dataclasses import replace

import numpy as np

from checkout_rec.models.context import NO_CATEGORY
from checkout_rec_trainer.sales import Sales, lines_of, numbered_as_they_appear


def receipt_of_lines(sales: Sales) -> np.ndarray:
    return np.repeat(np.arange(len(sales)), np.diff(sales.starts))


def with_lines(sales: Sales, receipts: np.ndarray, items: np.ndarray) -> Sales:
    """The sales with these lines for their own, in receipt order. Emptied receipts are gone."""
    kept, starts = np.unique(receipts, return_index=True)
    return replace(
        sales,
        time_ms=sales.time_ms[kept],
        customer=sales.customer[kept],
        store=sales.store[kept],
        position=sales.positions[kept],
        starts=np.append(starts, len(items)),
        items=items.astype(np.int32),
        prices=np.full(len(items), np.nan, np.float32),
        costs=np.full(len(items), np.nan, np.float32),
        is_prompted=np.zeros(len(items), bool),
    )


def renumbered(sales: Sales) -> Sales:
    """With only the items and customers that its lines hold, in their order of appearing."""
    kept, items = numbered_as_they_appear(sales.items)
    is_known, customer = sales.customer >= 0, sales.customer.copy()
    customers, customer[is_known] = numbered_as_they_appear(customer[is_known])
    return replace(
        sales,
        items=items,
        item_ids=[sales.item_ids[row] for row in kept],
        item_names=[sales.item_names[row] for row in kept],
        item_categories=[sales.item_categories[row] for row in kept],
        customer=customer,
        position=None,
        customer_keys=sales.customer_keys[customers],
    )


def by_category(sales: Sales) -> Sales:
    """Each basket's distinct categories, standing in for its items."""
    categories, count = sales.categories, len(sales.categories.names)
    links = np.diff(categories.starts)[sales.items]
    rows = categories.rows[lines_of(categories.starts, sales.items)]
    pairs = np.sort((np.repeat(receipt_of_lines(sales), links) * count + rows)[rows != NO_CATEGORY])
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    return replace(
        with_lines(sales, pairs // count, pairs % count),
        item_ids=categories.names,
        item_names=[None] * count,
        item_categories=[str(row) for row in range(count)],  # each has a projection of its own
    )
