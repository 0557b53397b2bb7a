"""Which columns hold the quantity and the money.

Quantity x price = total identifies three columns in any language. A unit price stays the same for
an item, while a line's total grows with its quantity.
"""

from itertools import permutations
from typing import NamedTuple

import numpy as np

from checkout_rec_trainer.importing.roles.columns import (
    EMPTY,
    MOSTLY,
    Column,
    agreement,
    distinct,
    neighbours,
)
from checkout_rec_trainer.importing.roles.reading import Reading

TOTAL_OF = {"price": "total", "cost": "total_cost"}
_MOST_NUMERIC = 24  # columns that are multiplied with one another
_STEADY = 0.6  # prices change, and items go on offer


class Product(NamedTuple):
    quantity: Column
    price: Column
    total: Column


class Steadiness(NamedTuple):
    """How an amount compares between one sale of an item and the next."""

    is_steady: bool  # it mostly stays the same, as it is or by the unit
    # Of the times that the quantity differs: in how many it stays the same, and by the unit.
    votes_for_unit: int = 0
    votes_for_total: int = 0
    voters: int = 0

    @property
    def is_total(self) -> bool:
        return self.votes_for_total > max(2 * self.votes_for_unit, self.voters / 3)

    @property
    def is_unit(self) -> bool:
        return self.votes_for_unit > max(2 * self.votes_for_total, self.voters / 3)


def steadiness(items: np.ndarray, amount: Column, quantity: Column | None) -> Steadiness:
    values, counts = _sizes(amount), _counts(quantity, len(items))
    one, other = neighbours(items, (values > 0) & (counts > 0))
    if not len(one):
        return Steadiness(False)
    units = values / np.maximum(counts, 1e-9)
    is_same = np.isclose(values[one], values[other], rtol=1e-3)
    # A total is rounded, which shows in the price of a small weight.
    is_same_unit = np.isclose(units[one], units[other], rtol=0.012)
    differs = ~np.isclose(counts[one], counts[other], rtol=0.05)
    for_unit, for_total = (int((differs & each).sum()) for each in (is_same, is_same_unit))
    return Steadiness(
        bool(max(is_same.mean(), is_same_unit.mean()) >= _STEADY),
        for_unit,
        for_total,
        int(differs.sum()),
    )


def is_like_a_quantity(reading: Reading, column: Column) -> bool:
    """Most often 1, hardly ever 0, and not a line's place on its receipt."""
    if column.numbers is None or _is_the_receipts(reading, column):
        return False
    if column.has_units:
        return True
    sizes = _sizes(column)
    values, times = np.unique(sizes[~np.isnan(sizes)], return_counts=True)
    is_mostly_one = times[values == 1].sum() >= max(times.max() * 0.7, times.sum() / 5)
    return bool(is_mostly_one and np.mean(sizes == 0) < 1 - MOSTLY) and not is_place(
        reading, column
    )


def find_products(reading: Reading) -> list[Product]:
    """Each with both orders of its factors, unless one is clearly the quantity."""
    own = [reading.of(role) for role in ("quantity", "price", "total")]
    free = {*reading.free("quantity"), *reading.free("price")}
    numeric = [
        c for c in reading.columns.values() if c.numbers is not None and (c in free or c in own)
    ]
    sizes = {column: _sizes(column)[:2_000] for column in numeric[:_MOST_NUMERIC]}
    products = []
    for one, other, total in permutations(sizes, 3):
        is_telling = (sizes[one] != 1) & (sizes[other] != 1) & (sizes[total] > 0)
        is_right = np.abs(sizes[one] * sizes[other] - sizes[total]) <= 0.011 + sizes[total] / 500
        if is_telling.any() and min(is_right[is_telling].mean(), is_right.mean()) >= _STEADY:
            products.append(Product(one, other, total))
    return products


def is_money(reading: Reading, column: Column) -> bool:
    """Whole numbers are if they end as prices do, or if another column is a share of them."""
    is_round = column.share(column.values.str.contains("[059]$")) >= MOSTLY
    if is_round and len(column) > 7 and column.values.str.len_bytes().n_unique() > 1:
        return True
    counts, values = _counts(reading.of("quantity"), len(column.codes)), _sizes(column)
    for other in reading.columns.values():
        is_known = (values > 0) & (_sizes(other) > 0) & (counts > 0)
        if other is not column and min(len(other), len(column)) > 3 and is_known.mean() > 0.5:
            for whole in (values[is_known], (values * counts)[is_known]):
                shares = _sizes(other)[is_known] / whole
                is_fixed = np.isclose(shares, np.median(shares), rtol=0.02).mean() >= MOSTLY
                if is_fixed and np.median(shares) < 0.98 and whole.std() > 0.1 * whole.mean():
                    return True
    return False


def follows_receipts_sums(reading: Reading, column: Column) -> bool:
    """As a receipt's total, its tax or its number of items does."""
    is_known = (reading.receipts != EMPTY) & ~np.isnan(_sizes(column))
    if distinct(reading.receipts[is_known]) < 8:
        return False
    counts, receipts = _counts(reading.of("quantity"), len(is_known)), reading.receipts[is_known]
    money = [
        _sizes(c) * (counts if role == "price" else 1)
        for role in ("price", "total")
        if (c := reading.of(role))
    ]
    sums = (
        np.bincount(receipts, np.nan_to_num(each[is_known]))[receipts] for each in (counts, *money)
    )
    with np.errstate(all="ignore"):
        return any(np.corrcoef(each, _sizes(column)[is_known])[0, 1] > 0.8 for each in sums)


def find_quantity(reading: Reading) -> None:
    if not reading.is_open("quantity"):
        return None
    total, price = reading.of("total"), reading.of("price")
    if (
        total
        and not reading.is_named("total")
        and is_like_a_quantity(reading, total)
        and (total.has_units or (price and not is_like_a_quantity(reading, price)))
    ):
        reading.take("total")  # as with a column that is called Amount
        return reading.give("quantity", total)
    numeric = [c for c in reading.free("quantity") if np.mean(_sizes(c) > 0) > 0.5]
    varying = [c for c in numeric if len(c) > 1 and agreement(reading.items, c.codes) != 1]
    money = [c for c in reading.columns.values() if c.numbers is not None]
    factors = {product.quantity for product in find_products(reading)}
    likely = [c for c in numeric if is_like_a_quantity(reading, c)]
    explaining = [
        column
        for column in varying
        if (column in factors and not agreement(reading.items, column.codes) >= _STEADY)
        or any(_explains(reading, column, amount) for amount in money if amount is not column)
    ]
    ranked = (
        [c for c in likely if c in explaining or c in factors],
        [c for c in numeric if reading.hints(c, "quantity")],
        _smallest(explaining),
        [c for c in likely if c in varying],
    )
    if reading.choose("quantity", next(filter(None, ranked), []), _are_equal) is None:
        unexplained = [c for c in reading.free("quantity") if _could_be_a_quantity(reading, c)]
        reading.doubt_absence("quantity", unexplained)
    return None


def find_price(reading: Reading) -> None:
    quantity = reading.of("quantity")
    total = reading.of("total")
    if total and not reading.is_named("total") and _is_the_receipts(reading, total):
        reading.note(
            f"{total.header!r} is the same on all of a receipt's lines, so it is not read."
        )
        reading.take("total")
    if reading.is_open("price") and reading.is_open("total"):
        _choose_money(reading, quantity)
    for unit, whole in TOTAL_OF.items():
        role, other = (unit, whole) if reading.of(unit) else (whole, unit)
        if column := reading.of(role):
            found = steadiness(reading.items, column, quantity)
            if found.is_total if role == unit else found.is_unit:
                reading.take(role)
                reading.give(other, column)
            elif min(found.votes_for_unit, found.votes_for_total) > 2 and not (
                found.is_total or found.is_unit or reading.is_named(role)
            ):
                raise reading.doubt([(unit, column), (whole, column)])


def _choose_money(reading: Reading, quantity: Column | None) -> None:
    """Of a price, its tax, its cost and a discount, the price is the largest."""
    prices = {p.price for p in find_products(reading) if p.quantity is quantity}
    free = [
        c for c in reading.free("price") if c.numbers is not None and np.mean(_sizes(c) > 0) > 0.5
    ]
    found = {
        c: steadiness(reading.items, c, quantity) for c in free if not _is_the_receipts(reading, c)
    }
    steady = [c for c, s in found.items() if c in prices or s.is_total or s.is_steady]
    hinted = [c for c in found if reading.hints(c, "price")]
    # A whole number that never changes for an item may as well be its code.
    sure = [
        c
        for c in steady
        if c.has_decimals or c in prices or found[c].is_total or is_money(reading, c)
    ]
    pool = [c for c in hinted if c in sure] or sure or hinted
    if not pool:
        unsure = [c for c in steady if len(c) > 3] or [c for c in found if c.has_decimals]
        return reading.doubt_absence("price", unsure)

    counts = _counts(quantity, len(reading.items))

    def mean_price(column: Column) -> tuple[float, bool]:
        divisor = np.maximum(counts, 1e-9) if found[column].is_total else 1
        return round(float(np.nanmean(_sizes(column) / divisor)), 2), column in prices

    best = max([c for c in pool if c in prices] or pool, key=mean_price)
    rivals = [
        c
        for c in steady
        if c not in sure and len(c) > 8 and 1 < mean_price(c)[0] / mean_price(best)[0] < 1000
    ]
    if rivals and best not in prices and best not in hinted:
        raise reading.doubt(
            [("total" if found[best].is_total else "price", best), ("price", rivals[0])]
        )
    is_unit = best in prices or found[best].is_unit or bool((counts == 1).all())
    if not (is_unit or found[best].is_total):
        raise reading.doubt([("price", best), ("total", best)])
    return reading.give("price" if is_unit else "total", best)


def _explains(reading: Reading, quantity: Column, amount: Column) -> bool:
    """Whether the amount grows with it, at prices that differ. A tax is one share of them all."""
    found = steadiness(reading.items, amount, quantity)
    if not (found.is_total and found.is_steady):
        return False
    prices = _sizes(amount) / np.maximum(_sizes(quantity), 1e-9)
    is_one_price = np.isclose(prices, np.nanmedian(prices), rtol=0.05).mean() >= _STEADY
    return not (is_one_price and quantity.has_decimals)


def _smallest(columns: list[Column]) -> list[Column]:
    """A quantity and its totals explain one another, but only it has no item's price in it."""
    return [c for c in columns if len(c) == min(map(len, columns))]


def _could_be_a_quantity(reading: Reading, column: Column) -> bool:
    """People who keep a sheet by hand leave a 1 out."""
    if column.numbers is None or len(column) == 1:
        return False
    sizes = _counts(column, len(column.codes))
    is_small = np.nanmedian(_sizes(column)) <= 100 and np.mean(sizes > 0) >= MOSTLY
    is_other = agreement(reading.items, column.codes) >= _STEADY or _is_the_receipts(
        reading, column
    )
    return bool(is_small) and not (
        is_place(reading, column)
        or is_other
        or column.has_decimals
        or len(column) == len(column.codes)
    )


def is_place(reading: Reading, column: Column) -> bool:
    """It counts a receipt's lines."""
    (one, other), sizes = neighbours(reading.receipts), _sizes(column)
    return len(one) > 2 and np.mean(np.abs(sizes[other] - sizes[one]) == 1) >= MOSTLY


def _is_the_receipts(reading: Reading, column: Column) -> bool:
    """The same on all of a receipt's lines, though their items' prices differ."""
    is_shared = agreement(reading.receipts, column.codes) >= 0.97
    return (
        is_shared
        and len(neighbours(reading.receipts)[0]) > 2
        and agreement(reading.items, column.codes) < _STEADY
    )


def _are_equal(one: Column, other: Column) -> bool:
    return np.array_equal(_sizes(one), _sizes(other), equal_nan=True)


def _sizes(column: Column) -> np.ndarray:
    return np.full(len(column.codes), np.nan) if column.numbers is None else np.abs(column.numbers)


def _counts(quantity: Column | None, rows: int) -> np.ndarray:
    return np.ones(rows) if quantity is None else np.nan_to_num(_sizes(quantity), nan=1)
