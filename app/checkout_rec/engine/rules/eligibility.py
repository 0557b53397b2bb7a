"""The one check that every offer passes, whatever the strategy, before any list is cut."""

from typing import NamedTuple

import numpy as np

from checkout_rec.engine.catalogue import flags as f
from checkout_rec.engine.live import counts as c
from checkout_rec.engine.live.counts import Counts
from checkout_rec.engine.live.prices import is_below_cost, is_given_away, price_of, shop_has_prices
from checkout_rec.kernels import inline, loop
from checkout_rec.models.context import DEMAND_DAYS, SEASON

# The bits of ListFilter.labels. An item once in a blocked category stays out unless exempt.
ALLOWED, BLOCKED, ONCE_BLOCKED = 1, 2, 4

# An item has stopped selling after this long, if its old pace would have made that many sales.
IDLE_DAYS, MISSED_SALES = 14.0, 8.0
LONGEST_IDLE_DAYS = 180.0
# A store does not carry an item if it has sold none where the other stores' pace predicts this.
MISSED_IN_STORE = 10.0
NO_KEYS = np.zeros(0, np.int64)
_NONE_SOLD = 0.05
_SEASON_DAYS = DEMAND_DAYS[SEASON]


class ListFilter(NamedTuple):
    blocked: np.ndarray  # sorted item keys
    allowed: np.ndarray  # sorted item keys
    labels: np.ndarray  # (labels,) uint8
    has_allow_list: bool


class EligibilityFilter(NamedTuple):
    """One store's rules and stock."""

    chain: ListFilter
    own: ListFilter
    exempt: np.ndarray  # sorted item keys
    screened: int  # the flags that rule out an item unless it is exempt
    store: int
    max_price: float
    allow_unsold: bool
    keys: np.ndarray  # as in Items
    facts: np.ndarray
    # These are `earn`'s. The arrays hold sorted keys.
    refuses_losses: bool = False
    pinned: np.ndarray = NO_KEYS  # may be sold below cost
    cart_products: np.ndarray = NO_KEYS  # whose other sizes are ruled out


@loop
def first_eligible(
    eligibility: EligibilityFilter,
    counts: Counts,
    rows: np.ndarray,
    excluded: np.ndarray,
    marks: np.ndarray,
    kept: np.ndarray,
) -> int:
    """Fills `kept` with where in `rows` the first distinct eligible ones are. Gives how many.

    `excluded` are rows that this request alone rules out, such as the cart's. `marks` is scratch,
    one a row, all False before and after.
    """
    items, scale, state = counts.items, counts.scale[SEASON], counts.state[0]
    table, as_floats = counts.store_items, counts.store_items.view(np.float32)
    keys, facts = eligibility.keys, eligibility.facts
    store_lines = c.in_store(table, as_floats, eligibility.store, 0)[1]
    relative_size = store_lines / max(state["lines"] - store_lines, 1e-30)
    has_rivals = state["lines"] > 1.001 * store_lines
    has_prices = shop_has_prices(counts)

    for row in excluded:
        marks[row] = True
    found = 0
    for at, row in enumerate(rows):
        if found == len(kept):
            break
        flags, label = facts[row]["flags"], facts[row]["label"]
        if marks[row] or flags & (f.MERGED | f.UNCHECKED | f.INACTIVE):
            continue
        is_screened = (
            flags & eligibility.screened != 0
            or (eligibility.chain.labels[label] | eligibility.own.labels[label]) & ONCE_BLOCKED != 0
            or (has_prices and is_given_away(facts, items, row))
        )
        if is_screened and not _holds(eligibility.exempt, keys[row]):
            continue
        if (
            eligibility.max_price < np.inf
            and not 0 <= price_of(facts, items, row) <= eligibility.max_price
        ):
            continue
        if eligibility.refuses_losses and (
            _holds(eligibility.cart_products, facts[row]["product"])
            or (is_below_cost(facts, items, row) and not _holds(eligibility.pinned, keys[row]))
        ):
            continue
        if items[row, c.LAST_SOLD] == c.NEVER_SOLD:
            if not flags & f.IN_CATALOGUE:
                continue
        elif not eligibility.allow_unsold:
            sales = items[row, SEASON] * scale
            if _has_stopped(sales, state["clock"] - items[row, c.LAST_SOLD]):
                continue
            is_expected = has_rivals and sales * relative_size >= MISSED_IN_STORE
            if (
                is_expected
                and c.in_store(table, as_floats, eligibility.store, keys[row])[1] * scale
                < _NONE_SOLD
            ):
                continue
        if _passes(eligibility.chain, keys[row], label) and _passes(
            eligibility.own, keys[row], label
        ):
            marks[row], kept[found] = True, at
            found += 1
    for row in excluded:
        marks[row] = False
    for at in kept[:found]:
        marks[rows[at]] = False
    return found


@inline
def _has_stopped(season_sales: float, idle_days: float) -> bool:
    if idle_days < IDLE_DAYS or idle_days >= LONGEST_IDLE_DAYS:
        return idle_days >= LONGEST_IDLE_DAYS
    old_pace = (season_sales * np.exp(idle_days / _SEASON_DAYS) - 1) / _SEASON_DAYS
    return old_pace * idle_days >= MISSED_SALES


@loop
def _passes(rules: ListFilter, key: int, label: int) -> bool:
    if rules.labels[label] & BLOCKED or _holds(rules.blocked, key):
        return False
    return (
        not rules.has_allow_list or rules.labels[label] & ALLOWED > 0 or _holds(rules.allowed, key)
    )


@inline
def _holds(keys: np.ndarray, key: int) -> bool:
    low, high = 0, len(keys)
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if keys[middle] <= key else (low, middle)
    return high > low and keys[low] == key
