"""Replays stored sales through the serving engine: ask about a receipt, then post it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from checkout_rec.engine.history.record import BASKET, LINE, basket_of, build_record, with_basket
from checkout_rec.engine.offline import OfflineEngine
from checkout_rec.engine.request import Request
from checkout_rec.models.saved import Model
from checkout_rec.receipts import Line, Receipt
from checkout_rec.same_sale import ABSENT
from checkout_rec_trainer.live_snapshot import live_snapshot
from checkout_rec_trainer.sales import Sales

TOP = 10


class Question(NamedTuple):
    """One item of a receipt is hidden, and the others are the cart."""

    request: Request
    record: bytes | None
    answer: str


class Replay:
    """Whatever is asked while a receipt is current knows only the receipts before it."""

    def __init__(self, sales: Sales, model: Model, start: int, *, seed: int = 0) -> None:
        self.sales, self.position = sales, start
        self.engine = OfflineEngine(model, live_snapshot(sales.head(start)))
        self.rivals: list[OfflineEngine] = []  # further engines that see the same receipts
        self.chance = np.random.default_rng(seed)
        self._records = _records_before(sales, start)

    def until(self, end: int) -> Iterator[Receipt]:
        while self.position < end:
            receipt, customer = self._receipt(), self.sales.customer[self.position]
            yield receipt
            for engine in (self.engine, *self.rivals):
                engine.see(receipt)
            if customer >= 0:
                basket = basket_of(receipt, str)._replace(sale=self.position)
                self._records[customer] = with_basket(self._records.get(customer), basket)
            self.position += 1

    def question(self, receipt: Receipt, hidden: int | None = None) -> Question:
        """About the current receipt."""
        cart = [line.item_id for line in receipt.lines]
        answer = cart.pop(self.chance.integers(len(cart)) if hidden is None else hidden)
        customer = self.sales.customer[self.position]
        key = int(self.sales.customer_keys[customer]) if customer >= 0 else None
        request = Request(key, receipt.store_id, cart, TOP, receipt.time_ms)
        return Question(request, self._records.get(customer), answer)

    def _receipt(self) -> Receipt:
        sales, at = self.sales, self.position
        span = slice(*sales.starts[at : at + 2])
        sold = (column[span].tolist() for column in (sales.items, sales.prices, sales.costs))
        ids, categories, names = sales.item_ids, sales.item_categories, sales.item_names
        lines = [
            Line(ids[row], 1.0, price, categories[row], names[row], cost)
            for row, price, cost in zip(*sold, strict=True)
        ]
        time_ms = int(sales.time_ms[at])
        return Receipt(
            str(at), sales.store_ids[sales.store[at]], None, None, time_ms, time_ms, lines
        )


def _records_before(sales: Sales, start: int) -> dict[int, bytes]:
    """The records, as of receipt `start`, of the customers who come again."""
    customers = sales.customer[:start]
    receipts = np.flatnonzero(np.isin(customers, sales.customer[start:]) & (customers >= 0))[::-1]
    receipts = receipts[np.argsort(customers[receipts], kind="stable")]
    sizes = np.diff(sales.starts)[receipts]
    baskets = np.empty(len(receipts), BASKET)
    baskets["time_ms"], baskets["sale"] = sales.time_ms[receipts], receipts
    baskets["lane"], baskets["size"] = ABSENT, sizes
    ends = np.append(0, sizes.cumsum())
    picked = np.arange(ends[-1]) + np.repeat(sales.starts[receipts] - ends[:-1], sizes)
    keys = sales.item_keys[sales.items[picked]]
    lines = np.ones(len(keys), LINE)
    lines["key"] = keys[np.lexsort((keys, np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)))]
    known, firsts = np.unique(customers[receipts], return_index=True)
    lasts = np.append(firsts[1:], len(receipts))[: len(firsts)]
    return {
        customer: build_record(baskets[first:last], lines[ends[first] : ends[last]])
        for customer, first, last in zip(known.tolist(), firsts, lasts, strict=True)
    }
