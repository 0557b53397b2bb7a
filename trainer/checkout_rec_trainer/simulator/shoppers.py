"""Simulated shoppers, who scan their items one by one and may take what the screen shows.

Their responses are invented. They let tests and the demo show learning, and say nothing of what a
real shop would gain.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from checkout_rec.receipts import Line
from checkout_rec_trainer.simulator.shop import SyntheticShop

SCAN_MS, PAYING_MS = 2_000, 12_000  # how long an offer stays on the screen, on average
GLANCE_MS = 10_000  # the mean wait until a shopper looks at it
USUAL_INTEREST = 0.06  # the chance of taking a cheap item once it is seen
COMPLEMENT_INTEREST = 4.0  # times as much, for what goes with something scanned
SWAPPING = 0.5  # the chance that a taken item replaces one of its category that they had chosen

# Given the cart and the milliseconds since the first scan, the item that the screen shows.
Screen = Callable[[list[str], int], str | None]


class Trip(NamedTuple):
    lines: list[Line]
    duration_ms: int
    added_profit: float  # over what they would have bought with a blank screen


class Shoppers:
    """Each category has its own appeal to them, which no receipt without offers reveals."""

    def __init__(self, shop: SyntheticShop, seed: int = 0, *, keenness: float = 1.0) -> None:
        self._rng = rng = np.random.default_rng(seed)
        rows = shop.products.select("item_id", "price", "category", "name", "cost").rows()
        self._shelf = {item_id: Line(item_id, 1.0, *facts) for item_id, *facts in rows}
        usual_price = float(np.median(shop.products["price"].to_numpy()))
        by_category = {category: rng.lognormal(0, 1.0) for _, _, category, *_ in rows}
        self.interest = {
            item_id: keenness
            * USUAL_INTEREST
            * by_category[category]
            * rng.lognormal(0, 0.3)
            * math.exp(0.5 - price / usual_price / 2)
            for item_id, price, category, *_ in rows
        }
        self._leaders = {second: first for first, second in shop.complements}

    def stock(self, line: Line, interest: float) -> None:
        """Puts a new product on the shelf."""
        self._shelf[line.item_id], self.interest[line.item_id] = line, interest

    def shop(self, chosen: list[Line], screen: Screen) -> Trip:
        rng, waiting, elapsed_ms = self._rng, list(chosen), 0
        scanned: list[Line] = []
        while waiting:
            scanned.append(waiting.pop(0))
            cart = [line.item_id for line in scanned]
            offer = screen(cart, elapsed_ms)
            shown_ms = round(rng.uniform(0.5, 1.5) * (SCAN_MS if waiting else PAYING_MS))
            elapsed_ms += shown_ms
            if offer is None or any(line.item_id == offer for line in waiting):
                continue
            interest = self.interest[offer]
            interest *= COMPLEMENT_INTEREST if self._leaders.get(offer) in cart else 1
            if rng.random() < (1 - math.exp(-shown_ms / GLANCE_MS)) * interest:
                taken = self._shelf[offer]
                alike = [
                    line for line in waiting if line.category and line.category == taken.category
                ]
                if alike and rng.random() < SWAPPING:
                    waiting.remove(alike[0])
                waiting.insert(0, taken)
        return Trip(scanned, elapsed_ms, _profit(scanned) - _profit(chosen))


def _profit(lines: list[Line]) -> float:
    return sum(line.quantity * ((line.price or 0) - (line.cost or 0)) for line in lines)
