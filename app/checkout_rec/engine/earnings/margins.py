"""An item's margin: its price less its cost, or an estimate where nobody has entered a cost."""

from typing import NamedTuple

import numpy as np

from checkout_rec.engine.catalogue.items import Items
from checkout_rec.engine.live.prices import cost_of, price_of
from checkout_rec.kernels import inline, threaded_kernel
from checkout_rec.models.context import SEASON

# Where a margin comes from, and how users are told.
BASES = {
    "cost": "its cost",
    "category": "its category's margin",
    "shop": "the shop's margin",
    "price": "its price, as the shop has no costs",
    "unit": "1 for each unit, as the shop has no prices",
}
BY_COST, BY_CATEGORY, BY_SHOP, BY_PRICE, BY_UNIT = range(len(BASES))


class Margins(NamedTuple):
    """A rate is margin over price, among the items that sell above a known cost. 0 if none does."""

    label_rates: np.ndarray  # (labels,) float32: the rate of each label's main category
    shop_rate: float
    usual_price: float  # of a sold line; 0 in a shop without prices
    # Where few costs are entered, one that equals the price is a placeholder too.
    believes_equal_costs: bool


@inline
def margin_of(margins: Margins, label: int, price: float, cost: float) -> tuple[float, int]:
    """A unit's margin, and its place in BASES. A price below 0 or a cost of 0 is not known."""
    if margins.usual_price == 0:
        return 1.0, BY_UNIT
    if price >= 0 and cost > 0 and (cost != price or margins.believes_equal_costs):
        return float(price - cost), BY_COST
    price = price if price >= 0 else margins.usual_price
    if label < len(margins.label_rates) and margins.label_rates[label] > 0:
        return float(price * margins.label_rates[label]), BY_CATEGORY
    if margins.shop_rate > 0:
        return float(price * margins.shop_rate), BY_SHOP
    return float(price), BY_PRICE


def survey(items: Items, facts: np.ndarray, counts: np.ndarray) -> Margins:
    """`facts` and `counts` have a row for each item."""
    price, cost = _prices_and_costs(facts, counts)
    sold = counts[:, SEASON].astype(float)
    sold += sold.mean() * 1e-6 + 1e-30 if len(sold) else 0  # so that a catalogue alone counts
    is_priced, is_gainful = price > 0, (cost > 0) & (price > cost)
    _, categories = np.unique([label.key for label in items.labels[:]], return_inverse=True)
    category, weights = categories[facts["label"]], sold * is_gainful
    margin, revenue = (
        np.bincount(category, weights * amount, len(categories)) for amount in (price - cost, price)
    )
    rates = (margin / np.maximum(revenue, 1e-300)).astype(np.float32)
    rates[categories[0]] = 0  # the first label is that of items without a category
    log_price = np.log(price[is_priced])
    return Margins(
        rates[categories],
        float(margin.sum() / max(revenue.sum(), 1e-300)),
        float(np.exp(np.average(log_price, weights=sold[is_priced]))) if len(log_price) else 0.0,
        bool(weights.sum() > sold.sum() / 2),
    )


def margins_sentence(shares: dict[str, float]) -> str:
    """`shares` are those of recent sales, by BASES."""
    used = {basis: share for basis, share in shares.items() if share >= 0.001}
    if len(used) == 1:
        return f"An item's margin comes from {BASES[next(iter(used))]}."
    parts = [f"{BASES[basis]} for {share:.1%}" for basis, share in used.items()]
    return f"An item's margin comes from {', '.join(parts)} of sales." if parts else ""


@threaded_kernel
def _prices_and_costs(facts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    prices, costs = np.empty(len(facts), np.float32), np.empty(len(facts), np.float32)
    for row in range(len(facts)):
        prices[row], costs[row] = price_of(facts, counts, row), cost_of(facts, counts, row)
    return prices, costs
