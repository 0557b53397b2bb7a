"""Replays stored sales through the serving engine: ask about a receipt, then post it."""

from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from checkout_rec.engine.history.record import BASKET, LINE, basket_of, build_record, with_basket
from checkout_rec.engine.live.sales import Snapshot, copied
from checkout_rec.engine.offline import OfflineEngine
from checkout_rec.engine.request import Request
from checkout_rec.models.saved import Model
from checkout_rec.receipts import Line, Receipt
from checkout_rec.same_sale import ABSENT
from checkout_rec_trainer import parallel
from checkout_rec_trainer.live_snapshot import count_between, live_before, live_snapshot
from checkout_rec_trainer.sales import Sales, SalesHistory, lines_of

TOP = 10


class Question(NamedTuple):
    """One item of a receipt is hidden, and the others are the cart."""

    request: Request
    record: bytes | None
    answer: str


class Past(NamedTuple):
    """What the service knew when some receipt was about to be made."""

    snapshot: Snapshot
    records: dict[int, bytes]  # by key, of the customers who will be replayed


class Timeline:
    """Cuts stretches out of a history, in time order, each of which can be replayed by itself."""

    def __init__(self, sales: SalesHistory) -> None:
        self._sales, self._live, self._counted = sales, live_before(sales), 0

    def stretch(self, first: int, end: int) -> tuple[Sales, Past]:
        count_between(self._live, self._sales, self._counted, first)
        self._counted, stretch = first, self._sales.between(first, end)
        records = records_before(self._sales, first, stretch)
        return stretch, Past(copied(self._live.snapshot()), records)


class Replay:
    """Whatever is asked while a receipt is current knows only the receipts before it."""

    def __init__(self, sales: Sales, model: Model, start: int | Past, *, seed: int = 0) -> None:
        """It starts at a position in the sales, or else at their first, with what came before."""
        self.sales, self.position = sales, 0
        if not isinstance(start, Past):
            self.position, later = start, sales.between(start, len(sales))
            start = Past(live_snapshot(sales.head(start)), records_before(sales, start, later))
        self.engine, self._records = OfflineEngine(model, start.snapshot), start.records
        self.rivals: list[OfflineEngine] = []  # further engines that see the same receipts
        self.chance = np.random.default_rng(seed)
        self._last_visits = dict(zip(sales.customer.tolist(), count(), strict=False))

    def until(self, end: int) -> Iterator[Receipt]:
        with parallel.one_blas_thread():
            while self.position < end:
                receipt, key = self._receipt(), self._customer_key()
                yield receipt
                for engine in (self.engine, *self.rivals):
                    engine.see(receipt)
                # Nobody asks for the record of a customer who does not come again.
                last_visit = self._last_visits[self.sales.customer.item(self.position)]
                if key is not None and self.position < last_visit:
                    sale = self.sales.positions.item(self.position)
                    basket = basket_of(receipt, str)._replace(sale=sale)
                    self._records[key] = with_basket(self._records.get(key), basket)
                self.position += 1

    def _customer_key(self) -> int | None:
        customer = self.sales.customer.item(self.position)
        return self.sales.customer_keys.item(customer) if customer >= 0 else None

    def question(self, receipt: Receipt, hidden: int | None = None) -> Question:
        """About the current receipt."""
        cart = [line.item_id for line in receipt.lines]
        answer = cart.pop(self.chance.integers(len(cart)) if hidden is None else hidden)
        key = self._customer_key()
        request = Request(key, receipt.store_id, cart, TOP, receipt.time_ms)
        return Question(request, None if key is None else self._records.get(key), answer)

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


def records_before(sales: SalesHistory, position: int, later: Sales) -> dict[int, bytes]:
    """The records, as of that position, of the customers who come again in `later`."""
    keys = later.customer_keys[np.unique(later.customer[later.customer >= 0])]
    found = parallel.mapped(partial(_records_in, position, keys), sales.partitions())
    return {key: record for records in found for key, record in records.items()}


def _records_in(position: int, customer_keys: np.ndarray, sales: Sales) -> dict[int, bytes]:
    customers = sales.customer[: sales.positions.searchsorted(position)]
    is_wanted = np.append(np.isin(sales.customer_keys, customer_keys), False)
    receipts = np.flatnonzero(is_wanted[customers])[::-1]
    receipts = receipts[np.argsort(customers[receipts], kind="stable")]
    sizes = np.diff(sales.starts)[receipts]
    baskets = np.empty(len(receipts), BASKET)
    baskets["time_ms"], baskets["sale"] = sales.time_ms[receipts], sales.positions[receipts]
    baskets["lane"], baskets["size"] = ABSENT, sizes
    ends = np.append(0, sizes.cumsum())
    keys = sales.item_keys[sales.items[lines_of(sales.starts, receipts)]]
    lines = np.ones(len(keys), LINE)
    lines["key"] = keys[np.lexsort((keys, np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)))]
    known, firsts = np.unique(customers[receipts], return_index=True)
    lasts = np.append(firsts[1:], len(receipts))[: len(firsts)]
    return {
        sales.customer_keys.item(customer): build_record(
            baskets[first:last], lines[ends[first] : ends[last]]
        )
        for customer, first, last in zip(known.tolist(), firsts, lasts, strict=True)
    }
